"""The network's stage: matching each point from several remembered frames.

Each match closes a cycle with the others, so their agreement says whether the point is visible.
Lengths are working pixels, and scores are log odds. Positions come and go on the CPU. A `frame` is
one that all points share, or one for each.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.model.config import DENSE_LEVEL, STRIDES
from cyctrack.model.frames import Encoded
from cyctrack.model.network import Network
from cyctrack.model.point_head import Match
from cyctrack.model.sampling import length, pixel_centres, size_of
from cyctrack.tracking.points.course import Course, Forecast
from cyctrack.tracking.points.estimate import Estimate, fuse
from cyctrack.tracking.points.rows import OnDevice
from cyctrack.tracking.presets import Matching

MARK, LATEST = 0, 1
"""The first two of a point's K templates."""
SETTLED = 2.0
"""A step shorter than this has arrived: another would change little."""
SEARCH_BELOW = 1.0
"""A first step that scores below this starts a search of the whole frame."""
NEARNESS = 1.0
"""Of a search's logits, lost per e-fold of distance, so that the nearest look-alike is tried."""
HOPELESS_BELOW = -2.0
"""A hidden point whose best match scores below this stays hidden without more ado."""
RENEW_ABOVE = 1.5
"""Below this score no template is renewed, so an occluder is not learned."""
ERROR_CORRELATION = 0.15
"""Between successive matches. Above 0, drift is taken to build up faster than by chance."""
MARK_LEADS_ABOVE = 2.0
"""With this score the mark's template leads, however precise the others think they are."""
MARK_MARGIN = 1.0
"""A point scores at least what the mark's template does, less this."""
RECOVERY = 0.2
"""Trust regained with each renewal, as a doubtful find keeps being confirmed."""


def _seen_by(frame: Encoded, rows: Tensor) -> Encoded:
    return frame if len(frame) == 1 else frame[rows]


def _by_frame(frame: Encoded, values: Tensor) -> Tensor:
    """(N, ...) values as (B, N / B, ...), for B frames, on their device."""
    return values.unflatten(0, (len(frame), -1)).to(frame.pixels.device)


@dataclass
class Looks(OnDevice):
    values: Tensor
    """(N, ..., D) templates of the point head."""


@dataclass
class Templates(Course):
    """What the network remembers of N points, with their course. It never grows."""

    looks: Looks
    """(N, K, D)."""
    variances: Tensor
    """(N, K) pixels²: how far each template may have drifted from the mark."""
    trust: Tensor
    """(N, K): log odds that each shows the right point at all."""
    ages: Tensor
    """(N, K) frames since each was renewed."""


class Matched(NamedTuple):
    """What the templates of N points say together."""

    estimate: Estimate
    trust: Tensor
    """(N,): the best single template's score, limited by the trust in that template."""
    mark_score: Tensor
    """(N,) of the mark's template alone; NaN if only the latest one was needed."""


class Turned(NamedTuple):
    """The marks of the points that have turned, as they would look now."""

    looks: Tensor
    """(N, D)."""
    rows: Tensor
    """(N,): whether each has turned."""


class Matcher:
    def __init__(self, network: Network, settings: Matching) -> None:
        self.head, self.settings, self.device = network.point_head, settings, network.device
        self.periods = torch.tensor([torch.inf, *settings.refresh_periods])

    def remember(self, frame: Encoded, xy: Tensor) -> Tensor:
        """(N, D) templates of (N, 2) positions."""
        return self.head.remember(frame, _by_frame(frame, xy)).flatten(0, 1)

    def match(self, looks: Tensor, frame: Encoded, xy: Tensor) -> Match:
        """One step of (N K, D) templates, each K of them from one of (N, 2) positions."""
        match = self.head(_by_frame(frame, looks), frame, _by_frame(frame, xy))
        return Match(*(part.flatten(0, 1).cpu() for part in match))

    def search(self, looks: Tensor, frame: Encoded) -> tuple[Tensor, Tensor]:
        """The (N, M) logits of (N, D) templates at each of the frame's (M, 2) cell centres.

        Both stay on the device: the logits are too many to copy.
        """
        logits = self.head.search(_by_frame(frame, looks), frame)[1].flatten(0, 1)
        cells = pixel_centres(size_of(logits), self.device, STRIDES[DENSE_LEVEL])
        return logits.flatten(1), cells.flatten(0, 1)

    def start(self, frame: Encoded, xy: Tensor) -> Templates:
        """Remember the points at (N, 2) positions of a frame."""
        shape = len(xy), len(self.periods)
        return Templates(
            **vars(Course.start(xy)),
            looks=Looks(self.remember(frame, xy)[:, None].repeat(1, shape[1], 1)),
            variances=torch.zeros(shape),
            trust=torch.full(shape, torch.inf),
            ages=torch.zeros(shape),
        )

    def _seek(
        self,
        memory: Templates,
        frame: Encoded,
        ahead: Forecast,
        lost: Tensor,
        turned: Turned | None,
        bonus: tuple[Tensor, Tensor] | None,
    ) -> tuple[Tensor, Tensor]:
        """Look for the `lost` rows in the whole frame, with each of their templates in turn.

        Returns the templates used, and their best positions.
        """
        turn = LATEST - memory.hidden_for[lost]
        sought = memory.looks.values[lost, turn % len(self.periods)]
        if not len(lost):
            return sought, memory.xy[lost]
        if turned:
            swapped = turned.rows[lost] & (turn % (2 * len(self.periods)) == MARK)
            sought = turned.looks[lost].where(swapped[:, None].to(self.device), sought)
        logits, cells = self.search(sought, _seen_by(frame, lost))
        reach = memory.hidden_for[lost, None].to(self.device) + 16
        logits -= (torch.cdist(ahead.xy[lost].to(self.device), cells) / reach).log1p_() * NEARNESS
        if bonus:
            rows, field = bonus
            stride = STRIDES[DENSE_LEVEL]
            width, height = frame.pyramid.size
            padded = functional.pad(
                field, [0, width - field.shape[-1], 0, height - field.shape[-2]]
            )
            pooled = functional.max_pool2d(padded, stride).flatten().to(self.device)
            logits += rows[lost, None].to(self.device) * pooled
        return sought, cells[logits.argmax(1)].cpu()

    def _locate(
        self,
        memory: Templates,
        frame: Encoded,
        ahead: Forecast,
        turned: Turned | None,
        bonus: tuple[Tensor, Tensor] | None,
    ) -> Match:
        """Match the latest templates. Only the hard points get more than one step."""
        settings, latest = self.settings, memory.looks.values[:, LATEST]
        match = self.match(latest, frame, ahead.xy)
        unsure = (match.logit < SEARCH_BELOW) | (memory.hidden_for > 0)
        hard = (unsure | (length(match.xy - ahead.xy) > SETTLED)).nonzero()[:, 0]
        if not len(hard):
            return match
        lost = unsure.nonzero()[:, 0]
        sought, spots = self._seek(memory, frame, ahead, lost, turned, bonus)
        looks, owners = torch.cat([latest[hard], sought]), torch.cat([hard, lost])
        tries, frame = (
            match._replace(xy=torch.cat([match.xy[hard], spots])),
            _seen_by(frame, owners),
        )
        for _ in range(settings.locating_steps):
            tries = self.match(looks, frame, tries.xy)
        merits, count = tries.logit - tries.log_error - ahead.surprise(tries.xy, owners), len(hard)
        wins = (merits[count:] > merits[torch.searchsorted(hard, lost)]).nonzero()[:, 0]
        for values, tried in zip(match, tries, strict=True):
            values[hard] = tried[:count]
            values[lost[wins]] = tried[count + wins]
        return match

    def _examine(
        self, memory: Templates, rows: Tensor, frame: Encoded, xy: Tensor, turned: Turned | None
    ) -> Matched:
        """Match every template of the points in `rows` from (M, 2) `xy`, and fuse the answers."""
        looks, drifts, slots = memory.looks.values[rows], memory.variances[rows], len(self.periods)
        if turned and not turned.rows[rows].any():
            turned = None
        if turned:
            looks = torch.cat([looks, turned.looks[rows, None]], dim=1)
        match = self.match(looks.flatten(0, 1), _seen_by(frame, rows), xy)
        answers, log_error, logits = (part.unflatten(0, looks.shape[:2]) for part in match)
        if turned:
            better = turned.rows[rows] & (logits[:, -1] > logits[:, MARK])
            for values in (answers, log_error, logits):
                values[better, MARK] = values[better, -1]
        error, logits = log_error[:, :slots].clamp(-4, 4).exp(), logits[:, :slots]
        variances = drifts + error * (error + 2 * ERROR_CORRELATION * drifts.sqrt())
        estimate, scores = fuse(
            Estimate(answers[:, :slots], variances, logits),
            logits[:, : MARK + 1] > MARK_LEADS_ABOVE,
            self.settings.agreement,
            self.settings.consensus,
        )
        # Templates that have slid onto an occluder must not outvote the mark's own.
        score = estimate.score.maximum(scores[:, MARK] - MARK_MARGIN)
        trust = scores.minimum(memory.trust[rows]).amax(1)
        return Matched(estimate._replace(score=score), trust, scores[:, MARK])

    def find(
        self,
        memory: Templates,
        frame: Encoded,
        ahead: Forecast,
        turned: Turned | None = None,
        bonus: tuple[Tensor, Tensor] | None = None,
    ) -> Matched:
        """One template is enough for a point that is plainly in place, or plainly still hidden.

        A search by the (N,) points of `bonus` adds its (1, 1, H, W) logits.
        """
        settings = self.settings
        xy, log_error, logit = self._locate(memory, frame, ahead, turned, bonus)
        score = logit.minimum(memory.score)
        easy = (score > settings.easy_above) & (memory.ages[:, LATEST] < settings.easy_frames)
        hopeless = (logit < HOPELESS_BELOW) & (memory.hidden_for > 0)
        doubtful = ~(hopeless | (easy & (length(xy - ahead.xy) < SETTLED)))
        if turned:
            doubtful |= turned.rows
        variance = memory.variances[:, LATEST] + (2 * log_error).exp()
        trust, mark_score = score + settings.caution, torch.full_like(score, torch.nan)
        if len(rows := doubtful.nonzero()[:, 0]):
            fused = self._examine(memory, rows, frame, xy[rows], turned)
            xy[rows], variance[rows], score[rows] = fused.estimate
            trust[rows], mark_score[rows] = fused.trust, fused.mark_score
        # A template is no surer than the match it came from, so one lucky guess cannot snowball.
        score = score.minimum(trust - settings.caution)
        return Matched(Estimate(xy, variance, score), trust, mark_score)

    def renew(self, memory: Templates, frame: Encoded, matched: Matched, moved: Tensor) -> None:
        """Age every template, and take anew those that are due, of the points that are sure.

        Of the (N,) points that another stage `moved`, all are taken anew but the mark's.
        """
        (xy, variance, score), trust, mark_score = matched
        sure = ~mark_score.isnan() & (score > RENEW_ABOVE)
        due = (memory.ages.add_(1) >= self.periods) & sure[:, None]
        due[:, LATEST:] |= moved[:, None]
        if len(renewed := due.any(1).nonzero()[:, 0]):
            rows, slots = due[renewed].nonzero().unbind(1)
            points = renewed[rows]
            fresh = self.remember(_seen_by(frame, renewed), xy[renewed])
            memory.looks.values[points, slots] = fresh[rows]
            memory.variances[points, slots] = variance[points]
            memory.trust[points, slots] = trust[points] + RECOVERY
            memory.ages.mul_(~due)
