"""The ways out of each mark: forward to its point's next mark, and back to the one before."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cyctrack.data.marks import Queries
from cyctrack.tracking.points.belief import Belief
from cyctrack.tracking.points.rows import Rows

FORWARD, BACKWARD = 1, -1


@dataclass
class Legs(Rows):
    """L legs, and how far each has come. A leg's track depends on nothing but its own row."""

    point: Tensor
    """(L,) indices into the marks' ids."""
    way: Tensor
    """(L,): `FORWARD` or `BACKWARD`."""
    frame: Tensor
    """(L,) of the mark."""
    xy: Tensor
    """(L, 2) source pixels."""
    last: Tensor
    """(L,): the last frame to reach."""
    reached: Tensor
    """(L,): the last frame reached so far."""
    begun: Tensor
    """(L,): whether a sweep has taken it up."""
    settled: Belief
    """After the last return trip."""
    belief: Belief
    """On the frame reached."""

    @classmethod
    def of(cls, marks: Queries, frames: range) -> Self:
        """The legs that have any of `frames` to cover."""
        first, at = marks.is_first, marks.frame
        ends = [
            np.where(np.roll(first, -1), frames.stop, np.roll(at, -1)) - 1,
            np.where(first, frames.start - 1, np.roll(at, 1)) + 1,
        ]
        ways = np.repeat([FORWARD, BACKWARD], len(at))
        point, frame, xy = (
            torch.tensor(np.concatenate([x, x])) for x in (marks.point, at, marks.xy)
        )
        last = torch.tensor(np.concatenate(ends)).clamp(max=frames.stop - 1)
        begun, beliefs = (
            torch.zeros(len(ways), dtype=torch.bool),
            map(Belief.start, [len(ways)] * 2),
        )
        legs = cls(point, torch.tensor(ways), frame, xy, last, frame.clone(), begun, *beliefs)
        return legs[(frame != last) & (frame < frames.stop)]

    def signatures(self, marks: Queries) -> list[Hashable]:
        """For each leg, all that its track depends on."""
        hidden = defaultdict(list)
        for point, frame in marks.hidden.tolist():
            hidden[point].append(frame)
        columns = (column.tolist() for column in (self.point, self.frame, self.last, self.xy))
        return [
            (
                frame,
                last,
                *xy,
                *(at for at in hidden[point] if (at - frame) * (last - at) >= 0),
            )
            for point, frame, last, xy in zip(*columns, strict=True)
        ]

    def frames_left(self, way: int) -> int:
        """The frames that one sweep in that direction still has to cover."""
        rows = (self.way == way) & (self.reached != self.last)
        starts, order = (self.reached[rows] * way).sort()
        ends = (self.last[rows] * way)[order].cummax(0).values
        return int((ends - starts.maximum(torch.cat([starts[:1], ends[:-1]]))).sum())
