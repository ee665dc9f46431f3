"""Confidence: the chance that a point is visible, and is still the thing that was marked.

One frame's match says little about the second part: a point that slid onto the floor matches the
floor perfectly. So trouble is remembered, until something independent confirms the point. That is a
return trip that retraces its way, or the mark's own template, which knows it from its look-alikes.

Lengths are working pixels, and terms are log odds.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cyctrack.model.sampling import length
from cyctrack.tracking.points.estimate import CALIBRATION
from cyctrack.tracking.points.follower import Sighting
from cyctrack.tracking.points.return_trip import Retraced
from cyctrack.tracking.points.rows import Rows

FRESH = 5.0
"""That a point is still itself, just after its mark."""
AGEING, UNCHECKED_AGEING, YOUNG = 0.35, 0.9, 8.0
"""Lost per e-fold of frames beyond `YOUNG`: with return trips, and without."""
CLOSES_WITHIN, OPEN_CYCLE = 4.0, 1.3
"""Lost per e-fold of the square of a cycle's miss, in units of the first."""
TROUBLE = 2.0
"""Lost per e-fold of failed trips and of finds after a loss."""
MEMORY = 0.2
"""Weight of the latest frame in the running means of what the mark's template says."""
KNOWN_ABOVE, LEADS_ABOVE = 2.0, 0.05
"""The mark's score, and the lead over its rivals, from which it starts to confirm a point."""
HEALING = 0.15
"""Share of the remembered trouble that a frame of full confirmation clears."""
STRANGE = 0.25
"""Lost per unit of the mark's score below 0."""
CHECKED_WEIGHT = 1.0
"""Of a frame's score, in place of `CALIBRATION`, where return trips vouch for the point itself."""


@dataclass
class Belief(Rows):
    """What is remembered of the way that N points have come."""

    age: Tensor
    """(N,) frames since each was marked or confirmed."""
    miss: Tensor
    """(N, 2): by how much the chain of return trips would miss the mark."""
    trouble: Tensor
    """(N,): failed trips, and finds after a loss."""
    mark_score: Tensor
    """(N,): a running mean."""
    lead: Tensor
    """(N,): a running mean."""

    @classmethod
    def start(cls, count: int) -> Self:
        age, trouble, lead = (torch.zeros(count) for _ in range(3))
        return cls(age, torch.zeros(count, 2), trouble, torch.full((count,), KNOWN_ABOVE), lead)

    def update(self, sighting: Sighting, trip: Retraced | None = None) -> Tensor:
        """Take in a frame, and give its (N,) confidence.

        `trip` is this frame's share of what return trips found, if any are made.
        """
        seen = sighting.score > 0
        examined = seen & ~sighting.mark_score.isnan()
        self.mark_score.lerp_(sighting.mark_score.nan_to_num().clamp(-6, 8), examined * MEMORY)
        self.lead.lerp_(sighting.lead, seen * MEMORY)
        self.age += 1
        self.trouble += sighting.refound * seen
        weight, ageing = CALIBRATION, UNCHECKED_AGEING
        if trip:
            weight, ageing = CHECKED_WEIGHT, AGEING
            self.miss += trip.miss
            self.trouble += trip.failed
        confirmed = ((self.mark_score - KNOWN_ABOVE) / 2).clamp(0, 1)
        confirmed *= (self.lead / LEADS_ABOVE - 1).clamp(0, 1) * seen
        for remembered in (self.age, self.trouble, self.miss.T):
            remembered *= 1 - HEALING * confirmed
        itself = (
            FRESH
            - ageing * (self.age / YOUNG).log1p()
            - OPEN_CYCLE * (length(self.miss) / CLOSES_WITHIN).square().log1p()
            - TROUBLE * self.trouble.log1p()
            + STRANGE * self.mark_score.clamp(max=0)
        )
        return itself.minimum(sighting.score * weight).sigmoid()
