"""The stage of the best preset: neighbours drift in other directions, so their mean is surer.

Neighbours are made for each point alone, so its result still depends on no other point.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cyctrack.model.frames import Encoded
from cyctrack.model.sampling import inside, length, ring
from cyctrack.tracking.camera import Camera
from cyctrack.tracking.points.close_up import is_small
from cyctrack.tracking.points.estimate import CALIBRATION, Estimate, chance
from cyctrack.tracking.points.plain import step_plainly
from cyctrack.tracking.points.rows import Rows
from cyctrack.tracking.points.templates import Matcher, Templates
from cyctrack.tracking.views import View

OFFSETS = torch.cat([ring(radius, 6, radius / 2) for radius in (2, 5, 10)])
"""(M, 2) working pixels from a point to its neighbours. Opposite ones cancel a turn or a zoom."""
AGREEMENT = 12.0
"""Working pixels: the scale of disagreement at which a vote fades, and a neighbour has parted."""
SURE_AGREEMENT = 80.0
"""That scale is at most this many times the point's own doubt, so a sure point is hardly moved."""
LENIENCE = 0.75
"""Added to a full company's score: near an edge, some of it is covered though the point is not."""
QUORUM = 0.01
"""The summed weight below which a vote is ignored, as nobody has seen anything."""


@dataclass
class Neighbours(Rows):
    """The M neighbours of N points."""

    kin: Tensor
    """(N, M): whether each may be on the same surface as its point."""
    templates: Templates
    """Each field as (N, M, ...)."""

    @classmethod
    def start(cls, matcher: Matcher, view: View, xy: Tensor) -> Self:
        """Surround (N, 2) positions. Those on a small thing will heed no neighbour."""
        around = xy[:, None] + OFFSETS
        templates = matcher.start(view.encoded, around.flatten(0, 1))
        kin = inside(around, view.encoded.size) & ~is_small(view.picture, xy, 1)[:, None]
        return cls(kin, templates.apply(lambda part: part.unflatten(0, around.shape[:2])))

    def vote(self, matcher: Matcher, frame: Encoded, camera: Camera, own: Estimate) -> Estimate:
        """Move on to `frame`, and give the verdict of the neighbours and the points themselves."""
        others = self.templates
        step_plainly(matcher, others.apply(lambda part: part.flatten(0, 1)), frame, camera)
        sure, seen = chance(own.score)[:, None], own.score > 0
        votes = torch.cat([own.xy[:, None], others.xy - OFFSETS], dim=1)
        apart = length(votes[:, :, None] - votes[:, None])
        self.kin &= ~(seen[:, None] & (others.score > 0) & (apart[:, 0, 1:] > AGREEMENT))
        chances = torch.cat([sure, chance(others.score) * self.kin], dim=1)
        weights = chances.square()
        # A point that is seen leads. Otherwise the largest party does.
        support = (_fading(apart / AGREEMENT) * weights[:, None]).sum(2)
        leader = support.argmax(1).masked_fill(seen, 0)
        scale = (SURE_AGREEMENT * (1 - sure)).clamp(1e-3, AGREEMENT)
        weights = weights * _fading(apart[torch.arange(len(self)), leader] / scale)
        total, kin = weights.sum(1, keepdim=True), self.kin.sum(1)
        xy = ((weights[..., None] * votes).sum(1) / total).where(total > QUORUM, own.xy)
        score = (chances.sum(1) / (kin + 1)).logit(1e-6) / CALIBRATION
        score = score + LENIENCE * kin / len(OFFSETS)
        return Estimate(xy, own.variance, score.where(inside(xy, frame.size), -torch.inf))


def _fading(distance: Tensor) -> Tensor:
    return (-distance.square()).exp()
