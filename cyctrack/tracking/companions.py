"""Following a point in company: its neighbours drift in other directions, so their mean is surer.

Companions are made for each point alone, so its result still depends on no other query.
"""

from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor

from cyctrack.model.frames import Encoded
from cyctrack.model.sampling import inside, length, ring
from cyctrack.tracking.follower import Follower, Memory

OFFSETS = torch.cat([ring(radius, 6, radius / 2) for radius in (2, 5, 10)])
"""(M, 2) working pixels from a point to its companions. Opposite ones cancel a turn or a zoom."""
AGREEMENT = 12.0
"""Working pixels: the scale of disagreement at which a vote fades, and a companion has parted."""
SURE_AGREEMENT = 80.0
"""That scale is at most this many times the point's own doubt, so a sure point is hardly moved."""
LENIENCE = 0.75
"""Added to a full company's score: near an edge, some of it is covered though the point is not."""
QUORUM = 0.01
"""The summed weight below which a vote is ignored, as nobody has seen anything."""


@dataclass
class Companions(Memory):
    """The M companions of N points: each field of `Memory`, as (N, M, ...)."""

    kin: Tensor
    """(N, M): whether each may be on the same surface as its point."""

    @classmethod
    def start(cls, follower: Follower, frame: Encoded, xy: Tensor, alone: Tensor) -> Self:
        """Surround (N, 2) working positions. Those that are (N,) `alone` will heed no companion."""
        around = xy[:, None] + OFFSETS.to(xy.device)
        memory = follower.start(frame, around.flatten(0, 1))
        parts = {name: part.unflatten(0, around.shape[:2]) for name, part in vars(memory).items()}
        return cls(**parts, kin=inside(around, frame.size) & ~alone[:, None].to(xy.device))

    def step(self, follower: Follower, frame: Encoded, points: Memory) -> None:
        """Move on to `frame`, and then amend the positions and scores that `points` have there."""
        flat = {field.name: getattr(self, field.name).flatten(0, 1) for field in fields(Memory)}
        follower.step(Memory(**flat), frame)
        own, seen = points.confidence[:, None], points.score > 0
        votes = torch.cat([points.xy[:, None], self.xy - OFFSETS.to(self.xy.device)], dim=1)
        apart = length(votes[:, :, None] - votes[:, None])
        self.kin &= ~(seen[:, None] & (self.score > 0) & (apart[:, 0, 1:] > AGREEMENT))
        confidence = torch.cat([own, self.confidence * self.kin], dim=1)
        weights = confidence.square()
        # A point that is seen leads. Otherwise the largest party does.
        support = (_fading(apart / AGREEMENT) * weights[:, None]).sum(2)
        leader = support.argmax(1).masked_fill(seen, 0)
        scale = (SURE_AGREEMENT * (1 - own)).clamp(1e-3, AGREEMENT)
        weights = weights * _fading(apart[torch.arange(len(self)), leader] / scale)
        total = weights.sum(1, keepdim=True)
        mean = (weights[..., None] * votes).sum(1) / total
        points.xy[:] = mean.where(total > QUORUM, points.xy)
        kin = self.kin.sum(1)
        score = self.score_for(confidence.sum(1) / (kin + 1))
        score = score + LENIENCE * kin / len(OFFSETS)
        points.score[:] = score.where(inside(points.xy, frame.size), -torch.inf)


def _fading(distance: Tensor) -> Tensor:
    return (-distance.square()).exp()
