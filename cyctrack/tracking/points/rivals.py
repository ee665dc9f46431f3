"""Telling a point from its look-alikes: the other places that matched it on its mark's frame."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cyctrack.model.frames import Encoded
from cyctrack.tracking.points.rows import OnDevice
from cyctrack.tracking.points.templates import MARK, Matcher, Templates

COUNT = 3
APART = 14.0
"""Working pixels between a point and its rivals, and between those."""
FIRST_LEVEL = 1
"""The finest level of features changes too much from frame to frame to tell things apart."""


@dataclass
class Rivals(OnDevice):
    """The features of N marks, and then of each one's `COUNT` rivals."""

    features: Tensor
    """(N, 1 + COUNT, L C), of unit length."""

    @classmethod
    def start(cls, matcher: Matcher, frame: Encoded, memory: Templates) -> Self:
        looks, spots = memory.looks.values[:, MARK], [memory.xy.to(matcher.device)]
        logits, cells = matcher.search(looks, frame)
        for _ in range(COUNT):
            logits.masked_fill_(torch.cdist(spots[-1], cells) < APART, -torch.inf)
            spots.append(cells[logits.argmax(1)])
        rough = torch.stack(spots[1:], dim=1).cpu()
        found = matcher.match(looks.repeat_interleave(COUNT, 0), frame, rough.flatten(0, 1)).xy
        # A step that is long has slid back towards the mark itself.
        found = found.view_as(rough).clamp(rough - APART / 3, rough + APART / 3)
        return cls(_describe(frame, torch.cat([memory.xy[:, None], found], dim=1)))

    def lead(self, frame: Encoded, xy: Tensor) -> Tensor:
        """(N,): how much more (N, 2) positions resemble their marks than any rival, in cosine."""
        alike = (self.features * _describe(frame, xy[:, None])).sum(-1).cpu()
        return alike[:, 0] - alike[:, 1:].amax(1)


def _describe(frame: Encoded, xy: Tensor) -> Tensor:
    features = frame.pyramid.describe(xy.view(1, -1, 2).to(frame.pixels.device), FIRST_LEVEL)[0]
    return features.flatten(1).unflatten(0, xy.shape[:2]) / features.shape[1] ** 0.5
