"""Following points from one encoded frame to the next, in the working frame's pixels.

A point is matched from several remembered frames. Each match closes a cycle with the others, so
those that agree are fused by inverse variance, and their agreement says whether it is visible.
No point's result depends on any other point.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cyctrack.model.dense_head import flow_at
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
SAME_START = 2.0
"""Pixels. Starts closer than this lead to the same match, so only one is tried."""


class Motion(NamedTuple):
    """The dense head's account of how the previous frame became this one."""

    flow: Tensor
    """(1, 2, h, w) pixels, on the previous frame's stride-8 cells."""
    camera: Tensor
    """(2,): its median."""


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
    """(N, 2) pixels per frame, less the camera's."""
    hidden_for: Tensor
    """(N,) frames."""
    departed: Tensor
    """(N,): whether it was lost by leaving the picture."""


class Estimate(NamedTuple):
    xy: Tensor
    """(N, 2) pixels."""
    confidence: Tensor
    """(N,) in 0..1; the point counts as visible above one half."""
    variance: Tensor
    """(N,) pixels²."""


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
        self.network, self.head, self.preset = network, network.point_head, preset
        self.periods = torch.tensor([torch.inf, *preset.refresh_periods], device=network.device)

    def motion(self, previous: Encoded, frame: Encoded) -> Motion | None:
        """Starts from zero flow, so the answer does not depend on where tracking began."""
        if not self.preset.flow_iterations:
            return None
        iterations, spacing = self.preset.flow_iterations, self.preset.flow_spacing
        flow = self.network.dense_head(previous, frame, iterations, spacing=spacing)[0][-1].flow
        return Motion(flow.contiguous(), flow[0].flatten(1).median(-1).values)

    def start(self, frame: Encoded, xy: Tensor) -> Memory:
        """Remember the points at (N, 2) positions of a frame."""
        with mixed_precision(xy.device):
            templates = self.head.remember(frame, xy[None])[0]
        shape = len(xy), len(self.periods)
        return Memory(
            templates=templates[:, None].repeat(1, len(self.periods), 1),
            variances=xy.new_zeros(shape),
            trust=xy.new_full(shape, torch.inf),
            ages=xy.new_zeros(shape),
            xy=xy.clone(),
            velocity=torch.zeros_like(xy),
            hidden_for=xy.new_zeros(len(xy), dtype=torch.long),
            departed=xy.new_zeros(len(xy), dtype=torch.bool),
        )

    def _match(self, templates: Tensor, frame: Encoded, xy: Tensor) -> Match:
        return Match(*(part[0] for part in self.head(templates[None], frame, xy[None])))

    def _surprise(self, distance: Tensor, hidden_for: Tensor) -> Tensor:
        return (distance / (hidden_for + self.preset.jump_scale)).log1p() * self.preset.jump_penalty

    def _search(self, memory: Memory, frame: Encoded, lost: Tensor) -> tuple[Tensor, Tensor]:
        """Look for the `lost` rows in the whole frame, with each of their templates in turn.

        Returns the templates used, and their best positions.
        """
        sought = memory.templates[lost, (LATEST - memory.hidden_for[lost]) % len(self.periods)]
        return sought, self.head.search(sought[None], frame)[0][0]

    def _locate(self, memory: Memory, frame: Encoded, expected: Tensor, coasted: Tensor) -> Tensor:
        """The (N, 2) matches of the latest templates. Only the hard ones get more than one step."""
        preset, latest = self.preset, memory.templates[:, LATEST]
        if not preset.locating_steps and len(lost := (memory.hidden_for % 2).nonzero()[:, 0]):
            expected = expected.index_put((lost,), self._search(memory, frame, lost)[1])
        xy, _, logit = self._match(latest, frame, expected)
        if not preset.locating_steps:
            return xy
        unsure = (logit < preset.search_below) | (memory.hidden_for > 0)
        hard = (unsure | (length(xy - expected) > SAME_START)).nonzero()[:, 0]
        if not len(hard):
            return xy
        # The dense head misses small, fast things, which their own velocity may still predict.
        torn = hard[length(expected - coasted)[hard] > SAME_START]
        lost = unsure.nonzero()[:, 0]
        sought, spots = self._search(memory, frame, lost)
        templates = torch.cat([latest[hard], latest[torn], sought])
        tries = torch.cat([xy[hard], coasted[torn], spots])
        for _ in range(preset.locating_steps):
            tries, log_error, logit = self._match(templates, frame, tries)
        owners = torch.cat([hard, torn, lost])
        surprise = self._surprise(length(tries - expected[owners]), memory.hidden_for[owners])
        merits, best = logit - log_error - surprise, torch.full_like(xy[:, 0], -torch.inf)
        counts = len(hard), len(torn), len(lost)
        for rows, merit, found in zip(
            *(part.split(counts) for part in (owners, merits, tries)), strict=True
        ):
            xy[rows] = found.where((merit > best[rows])[:, None], xy[rows])
            best[rows] = merit.maximum(best[rows])
        return xy

    def _fuse(self, memory: Memory, frame: Encoded, xy: Tensor) -> _Verdict:
        """Match every template from (N, 2) `xy`, and weigh their answers."""
        preset, (count, slots) = self.preset, memory.variances.shape
        templates = memory.templates.flatten(0, 1)
        for _ in range(preset.fusing_steps):
            match = self._match(templates, frame, xy.repeat_interleave(slots, 0))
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

    def step(
        self, memory: Memory, frame: Encoded, motion: Motion | None, previous: Encoded
    ) -> Estimate:
        """Move the points on from `previous` to `frame`, updating `memory` in place."""
        preset, was_visible = self.preset, memory.hidden_for == 0
        carried = memory.xy if motion is None else memory.xy + motion.camera
        expected = coasted = carried + memory.velocity
        if motion is not None:  # under a hidden point, the flow is its occluder's
            flow = flow_at(motion.flow, memory.xy[None], preset.flow_spacing)[0]
            expected = (memory.xy + flow).where(was_visible[:, None], coasted)

        with mixed_precision(memory.xy.device):
            located = self._locate(memory, frame, expected, coasted)
            xy, variance, score, trust = self._fuse(memory, frame, located)
            fresh = self.head.remember(frame, xy[None])[0]
            # The round trip is a second opinion, which a sure match does not need.
            unsure = (was_visible & (score < preset.return_below)).nonzero()[:, 0]
            if len(unsure):
                home = self._match(fresh[unsure], previous, memory.xy[unsure]).xy
                score[unsure] -= preset.return_penalty * length(home - memory.xy[unsure])
        surprise = self._surprise(length(xy - expected), memory.hidden_for)
        # A point that has left the picture comes back at its edge, not in its middle.
        surprise = surprise * (1 + preset.absence_factor * memory.departed)
        doubt = (preset.refind_margin + surprise) * ~was_visible
        # A template is no surer than the match it came from, so one lucky guess cannot snowball.
        score, trust = score.minimum(trust - preset.caution) - doubt, trust - doubt
        xy = xy.where((score > preset.follow_above)[:, None], coasted)
        score = score.where(inside(xy, frame.size), -torch.inf)

        visible = score > 0
        moving = torch.lerp(memory.velocity, xy - carried, preset.velocity_gain)
        slowing = memory.velocity * preset.coasting
        memory.velocity[:] = moving.where((visible & was_visible)[:, None], slowing)
        memory.xy[:] = xy
        memory.hidden_for.add_(1).mul_(~visible)
        leaving = ~inside(xy, frame.size) & (memory.hidden_for <= LEAVING_FRAMES)
        memory.departed[:] = (memory.departed | leaving) & ~visible
        renew = (memory.ages.add_(1) >= self.periods) & (score > preset.renew_above)[:, None]
        points, slots = renew.nonzero().unbind(1)
        memory.templates[points, slots] = fresh[points]
        memory.variances[points, slots] = variance[points]
        memory.trust[points, slots] = trust[points] + preset.recovery
        memory.ages.mul_(~renew)
        return Estimate(xy, (score * CALIBRATION).sigmoid(), variance)
