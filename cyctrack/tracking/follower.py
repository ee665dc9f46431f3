"""Following points from one encoded frame to the next, in the working frame's pixels.

A point is matched from several remembered frames. Each match closes a cycle with the others, so
those that agree are fused by inverse variance, and their agreement says whether it is visible.
No point's result depends on any other point. A `frame` is one that all share, or one for each.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cyctrack.model.devices import mixed_precision
from cyctrack.model.frames import Encoded
from cyctrack.model.network import Network
from cyctrack.model.point_head import Match
from cyctrack.model.sampling import inside, length
from cyctrack.tracking.presets import Preset
from cyctrack.tracking.rows import Rows

QUERY, LATEST = 0, 1
"""The first two of a point's K templates."""
CALIBRATION = 0.42
"""From scores, which were learned on warps and flatter real video, to honest log odds."""
LEAVING_FRAMES = 2
"""A point that crosses the edge later than this after being lost was covered, and is guessed."""
PLACED_SCORE = 4.0
"""Of a point that `place` has moved."""
START_GROUP = 1000
"""Points remembered at a time, which bounds the working memory."""
SETTLED = 2.0
"""Pixels. A step shorter than this has arrived: another would change little."""
ROW_BLOCK = 8
"""Batches are whole blocks, because oneDNN compiles and keeps a kernel for each size it meets."""


def _in_blocks(rows: Tensor, others: int = 0) -> Tensor:
    """Repeat the last of (M,) indices until, with `others` more, they fill whole blocks."""
    return torch.cat([rows, rows[-1:].expand(-(len(rows) + others) % ROW_BLOCK)])


def _seen_by(frame: Encoded, rows: Tensor) -> Encoded:
    return frame if len(frame) == 1 else frame[rows]


def _by_frame(frame: Encoded, values: Tensor) -> Tensor:
    """(N, ...) values as (B, N / B, ...), for B frames."""
    return values.unflatten(0, (len(frame), -1))


@dataclass
class Memory(Rows):
    """All that is kept of N points. Its size does not depend on the video's length."""

    templates: Tensor
    """(N, K, D)."""
    variances: Tensor
    """(N, K) pixels²: how far each template may have drifted from the query."""
    trust: Tensor
    """(N, K): log odds that each shows the right point at all."""
    ages: Tensor
    """(N, K) frames since each was renewed."""
    xy: Tensor
    """(N, 2)."""
    velocity: Tensor
    """(N, 2) pixels per frame."""
    score: Tensor
    """(N,): log odds of being visible."""
    hidden_for: Tensor
    """(N,) frames."""
    departed: Tensor
    """(N,): whether it was lost by leaving the picture."""

    @property
    def expected(self) -> Tensor:
        """(N, 2): where each point's velocity leads."""
        return self.xy + self.velocity

    @property
    def confidence(self) -> Tensor:
        """(N,) in 0..1; a point counts as visible above one half."""
        return (self.score * CALIBRATION).sigmoid()

    @staticmethod
    def score_for(confidence: Tensor) -> Tensor:
        return confidence.logit() / CALIBRATION


class _Verdict(NamedTuple):
    """What the templates of N points say together."""

    xy: Tensor
    variance: Tensor
    score: Tensor
    """Log odds of being visible at `xy`."""
    trust: Tensor
    """The best single template's log odds, limited by the trust in that template."""


class Follower:
    def __init__(self, network: Network, preset: Preset) -> None:
        self.head, self.preset = network.point_head, preset
        self.periods = torch.tensor([torch.inf, *preset.refresh_periods], device=network.device)

    def start(self, frame: Encoded, xy: Tensor) -> Memory:
        """Remember the points at (N, 2) positions of a frame."""
        groups = torch.arange(len(xy)).split(START_GROUP)
        parts = [self._remember(_seen_by(frame, rows), xy[rows]) for rows in groups]
        shape = len(xy), len(self.periods)
        return Memory(
            templates=torch.cat(parts)[:, None].repeat(1, len(self.periods), 1),
            variances=xy.new_zeros(shape),
            trust=xy.new_full(shape, torch.inf),
            ages=xy.new_zeros(shape),
            xy=xy.clone(),
            velocity=torch.zeros_like(xy),
            score=xy.new_full(shape[:1], torch.inf),
            hidden_for=xy.new_zeros(len(xy), dtype=torch.long),
            departed=xy.new_zeros(len(xy), dtype=torch.bool),
        )

    def place(self, memory: Memory, frame: Encoded, xy: Tensor, velocity: Tensor) -> Memory:
        """Overrule the last step: the points were found at (N, 2) `xy` by other means."""
        placed = self.start(frame, xy)
        placed.templates[:, QUERY], placed.velocity = memory.templates[:, QUERY], velocity
        placed.score[:] = placed.trust[:, LATEST:] = PLACED_SCORE
        placed.variances[:, LATEST:] = memory.variances[:, LATEST:]
        return placed

    def _remember(self, frame: Encoded, xy: Tensor) -> Tensor:
        with mixed_precision(xy.device):
            return self.head.remember(frame, _by_frame(frame, xy)).flatten(0, 1)

    def _match(self, templates: Tensor, frame: Encoded, xy: Tensor) -> Match:
        match = self.head(_by_frame(frame, templates), frame, _by_frame(frame, xy))
        return Match(*(part.flatten(0, 1) for part in match))

    def _surprise(self, distance: Tensor, hidden_for: Tensor) -> Tensor:
        return (distance / (hidden_for + self.preset.jump_scale)).log1p() * self.preset.jump_penalty

    def _search(self, memory: Memory, frame: Encoded, lost: Tensor) -> tuple[Tensor, Tensor]:
        """Look for the `lost` rows in the whole frame, with each of their templates in turn.

        Returns the templates used, and their best positions.
        """
        sought = memory.templates[lost, (LATEST - memory.hidden_for[lost]) % len(self.periods)]
        if not len(lost):
            return sought, memory.xy[lost]
        frame = _seen_by(frame, lost)
        return sought, self.head.search(_by_frame(frame, sought), frame)[0].flatten(0, 1)

    def _locate(self, memory: Memory, frame: Encoded, expected: Tensor) -> Match:
        """Match the latest templates. Only the hard points get more than one step."""
        preset, latest = self.preset, memory.templates[:, LATEST]
        if not preset.locating_steps:
            due = memory.ages[:, QUERY] % (2 * preset.examine_every) == 0
            lost = (due & (memory.hidden_for > 0)).nonzero()[:, 0]
            starts = expected.index_put((lost,), self._search(memory, frame, lost)[1])
            return self._match(latest, frame, starts)
        match = self._match(latest, frame, expected)
        unsure = (match.logit < preset.search_below) | (memory.hidden_for > 0)
        hard = (unsure | (length(match.xy - expected) > SETTLED)).nonzero()[:, 0]
        if not len(hard):
            return match
        lost = unsure.nonzero()[:, 0]
        hard = _in_blocks(hard, len(lost))
        sought, spots = self._search(memory, frame, lost)
        templates, owners = torch.cat([latest[hard], sought]), torch.cat([hard, lost])
        tries, frame = (
            match._replace(xy=torch.cat([match.xy[hard], spots])),
            _seen_by(frame, owners),
        )
        for _ in range(preset.locating_steps):
            tries = self._match(templates, frame, tries.xy)
        surprise = self._surprise(length(tries.xy - expected[owners]), memory.hidden_for[owners])
        merits, count = tries.logit - tries.log_error - surprise, len(hard)
        wins = (merits[count:] > merits[torch.searchsorted(hard, lost)]).nonzero()[:, 0]
        for values, tried in zip(match, tries, strict=True):
            values[hard] = tried[:count]
            values[lost[wins]] = tried[count + wins]
        return match

    def _fuse(self, memory: Memory, frame: Encoded, xy: Tensor) -> _Verdict:
        """Match every template from (N, 2) `xy`, and weigh their answers."""
        preset, (count, slots) = self.preset, memory.variances.shape
        templates = memory.templates.flatten(0, 1)
        for _ in range(preset.fusing_steps):
            match = self._match(templates, frame, xy)
            answers, logits = match.xy.view(count, slots, 2), match.logit.view(count, slots)
            error = match.log_error.view(count, slots).clamp(-4, 4).exp()
            shared = 2 * preset.error_correlation * memory.variances.sqrt()
            variances, chances = (
                memory.variances + error * (error + shared),
                logits.sigmoid() + 1e-6,
            )
            leader = (chances**3 / variances).argmax(1)
            leader = leader.masked_fill(logits[:, QUERY] > preset.query_leads_above, QUERY)
            leading = answers.gather(1, leader.view(-1, 1, 1).expand(-1, 1, 2))
            agrees = length(answers - leading) < preset.agreement
            weights = agrees * chances / variances
            weights = weights / weights.sum(1, keepdim=True)
            xy = (weights[..., None] * answers).sum(1)
        logits = logits.where(agrees, logits.clamp(max=-1))
        score = torch.lerp(logits.amax(1), logits.mean(1), preset.consensus)
        # Templates that have slid onto an occluder must not outvote the query's own.
        score = score.maximum(logits[:, QUERY] - preset.query_margin)
        return _Verdict(
            xy, (weights * variances).sum(1), score, logits.minimum(memory.trust).amax(1)
        )

    def _examine(self, memory: Memory, frame: Encoded, expected: Tensor) -> tuple[_Verdict, Tensor]:
        """The verdict on every point, and (N,) whether it took all of the point's templates.

        One is enough for a point that is plainly where it should be, or plainly still hidden.
        """
        preset = self.preset
        xy, log_error, logit = self._locate(memory, frame, expected)
        score = logit.minimum(memory.score)
        easy = (score > preset.easy_above) & (memory.ages[:, LATEST] < preset.easy_frames)
        hopeless = (logit < preset.hopeless_below) & (memory.hidden_for > 0)
        doubtful = ~(hopeless | (easy & (length(xy - expected) < SETTLED)))
        if preset.examine_every > 1:
            doubtful &= memory.ages[:, QUERY] % preset.examine_every == 0
        variance = memory.variances[:, LATEST] + (2 * log_error).exp()
        verdict = _Verdict(xy, variance, score, score + preset.caution)
        if len(rows := doubtful.nonzero()[:, 0]):
            rows = _in_blocks(rows)
            fused = self._fuse(memory[rows], _seen_by(frame, rows), xy[rows])
            for values, better in zip(verdict, fused, strict=True):
                values[rows] = better
        return verdict, doubtful

    def step(self, memory: Memory, frame: Encoded) -> Tensor:
        """Move the points on to `frame`, in `memory`. Returns their (N,) variances in pixels²."""
        preset, was_visible = self.preset, memory.hidden_for == 0
        expected = memory.expected
        with mixed_precision(expected.device):
            (xy, variance, score, trust), examined = self._examine(memory, frame, expected)
        jump = length(xy - expected)
        surprise = self._surprise(jump, memory.hidden_for)
        # A point that has left the picture comes back at its edge, not in its middle.
        surprise = surprise * (1 + preset.absence_factor * memory.departed)
        # A point that leaps was lost and found within one frame, and is doubted as such.
        refound = (jump / preset.leap - 1).clamp(0, 1).where(was_visible, 1)
        doubt = (preset.refind_margin + surprise) * refound
        # A template is no surer than the match it came from, so one lucky guess cannot snowball.
        score, trust = score.minimum(trust - preset.caution) - doubt, trust - doubt
        xy = xy.where((score > preset.follow_above)[:, None], expected)
        in_frame = inside(xy, frame.size)
        score = score.where(in_frame, -torch.inf)

        visible = score > 0
        moving = torch.lerp(memory.velocity, xy - memory.xy, preset.velocity_gain)
        slowing = memory.velocity * preset.coasting
        memory.velocity[:] = moving.where((visible & was_visible)[:, None], slowing)
        memory.xy[:], memory.score[:] = xy, score
        memory.hidden_for.add_(1).mul_(~visible)
        leaving = ~in_frame & (memory.hidden_for <= LEAVING_FRAMES)
        memory.departed[:] = (memory.departed | leaving) & ~visible
        self._renew(memory, frame, examined & (score > preset.renew_above), variance, trust)
        return variance

    def _renew(
        self, memory: Memory, frame: Encoded, sure: Tensor, variance: Tensor, trust: Tensor
    ) -> None:
        """Age every template, and take anew those of the (N,) `sure` points that are due."""
        renew = (memory.ages.add_(1) >= self.periods) & sure[:, None]
        if len(renewed := renew.any(1).nonzero()[:, 0]):
            rows, slots = renew[renewed].nonzero().unbind(1)
            points, block = renewed[rows], _in_blocks(renewed)
            fresh = self._remember(_seen_by(frame, block), memory.xy[block])
            memory.templates[points, slots] = fresh[rows]
            memory.variances[points, slots] = variance[points]
            memory.trust[points, slots] = trust[points] + self.preset.recovery
            memory.ages.mul_(~renew)
