"""What is kept of each point, what a step may be told, and what it gives."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cyctrack.tracking.points.close_up import CloseUps
from cyctrack.tracking.points.movers import Movers
from cyctrack.tracking.points.neighbours import Neighbours
from cyctrack.tracking.points.rivals import Rivals
from cyctrack.tracking.points.rows import Rows
from cyctrack.tracking.points.subpixel import Patches
from cyctrack.tracking.points.templates import Templates
from cyctrack.tracking.points.turning import Turning


@dataclass
class Memory(Rows):
    """All that is kept of N points, stage by stage. It does not grow with the video."""

    templates: Templates
    turning: Turning
    movers: Movers
    blank: Tensor
    """(N,): whether the mark is on nothing at all."""
    rivals: Rivals | None
    neighbours: Neighbours | None
    patches: Patches | None
    close_ups: CloseUps | None


@dataclass
class Sighting(Rows):
    """N points on one frame, with the evidence that their confidence is made from."""

    source_xy: Tensor
    """(N, 2) source pixels."""
    xy: Tensor
    """(N, 2) working pixels."""
    score: Tensor
    """(N,) of being visible, by this frame alone."""
    mark_score: Tensor
    """(N,) of the mark's template; NaN if it was not needed."""
    lead: Tensor
    """(N,): how much more each resembles its mark than its rivals; NaN if it glided."""
    refound: Tensor
    """(N,) in 0..1: how far each was lost and found again."""
    angle: Tensor
    """(N,) radians that each has turned since its mark."""

    @classmethod
    def of_marks(cls, source_xy: Tensor, xy: Tensor) -> Self:
        sure, none = torch.full((len(xy),), torch.inf), torch.zeros(len(xy))
        return cls(source_xy, xy, sure, sure, none, none, none)


@dataclass
class Guide(Rows):
    """What is known beforehand of N points' step, in place of their own course and the camera's."""

    xy: Tensor
    """(N, 2) working pixels."""
    turn: Tensor
    """(N,) radians."""
