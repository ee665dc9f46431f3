"""Confidence: the chance that a point is visible, and is still the thing that was marked.

One frame's match says little about the second part: a point that slid onto the floor matches the
floor perfectly. So trouble is remembered, until something independent confirms the point. Return
trips say whether there was any, and the mark's own template confirms a point that it can tell from
its look-alikes.

Lengths are working pixels, and terms are log odds.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from cyctrack.model.sampling import length
from cyctrack.tracking.points.estimate import CALIBRATION
from cyctrack.tracking.points.memory import Sighting
from cyctrack.tracking.points.return_trip import Retraced
from cyctrack.tracking.points.rows import Rows

FRESH = 5.0
"""That a point is still itself, just after its mark."""
AGEING, UNCHECKED_AGEING, YOUNG = 0.2, 0.7, 8.0
"""Lost per e-fold of frames beyond `YOUNG`: with return trips, and without."""
CLOSES_WITHIN, OPEN_CYCLE = 1.6, 1.0
"""The unit of a cycle's miss, and what is lost per e-fold of its square."""
TROUBLE = 1.2
"""Lost per e-fold of failed trips and of finds after a loss."""
SLIPS_BELOW, UNIQUE_ABOVE, SLIDING = 4.3, 0.1, 2.0
"""A point can slide, along an edge or to a twin, and a trip would retrace that. It takes a match
below this score and a lead over its rivals below this; this is lost per e-fold of such frames."""
MEMORY = 0.2
"""Weight of the latest frame in the running means of what the mark's template says."""
KNOWN_ABOVE, LEADS_ABOVE = 2.0, 0.06
"""The mark's score, and the lead over its rivals, from which it starts to confirm a point."""
HEALING = 0.15
"""Share of the remembered trouble that a frame of full confirmation clears."""
STRANGE = 0.7
"""Lost per unit of the mark's score below 0."""
LEAST = 0.55
"""However doubtful its past, a point that has been seen throughout is more often right than not."""
IMPOSTOR = -0.7
"""After a loss or a failed trip it may be an impostor: even odds at this score of its mark."""
LEAD_WEIGHT = 5.0
"""From a point's lead over its rivals to its score on that frame."""
FALL_WEIGHT = 0.3
"""From a sudden fall of the mark's score, as when an occluder starts to push the point."""
CHECKED_WEIGHT = 1.0
"""Of a frame's score, in place of `CALIBRATION`, where return trips vouch for the point itself."""


@dataclass
class Belief(Rows):
    """What is remembered of the way that N points have come, since each was last confirmed."""

    age: Tensor
    """(N,) frames."""
    miss: Tensor
    """(N, 2): by how much the chain of return trips would miss."""
    failed: Tensor
    """(N,) trips."""
    refound: Tensor
    """(N,) finds after a loss."""
    slippery: Tensor
    """(N,) frames on which each could have slid."""
    mark_score: Tensor
    """(N,): a running mean."""
    lead: Tensor
    """(N,): a running mean."""

    @classmethod
    def start(cls, count: int) -> Self:
        age, failed, refound, slippery, lead = (torch.zeros(count) for _ in range(5))
        mark_score = torch.full((count,), KNOWN_ABOVE)
        return cls(age, torch.zeros(count, 2), failed, refound, slippery, mark_score, lead)

    def _remember(self, sighting: Sighting, trip: Retraced | None) -> None:
        seen = sighting.score > 0
        refound = sighting.refound * seen
        # What the mark's template said before a loss is no evidence for what is found after it.
        heeded = (seen * MEMORY).maximum(refound) * ~sighting.mark_score.isnan()
        self.mark_score.lerp_(sighting.mark_score.nan_to_num().clamp(-6, 8), heeded)
        self.lead.lerp_(sighting.lead, seen * MEMORY)
        self.age += 1
        self.refound += refound
        ambiguous = (1 - sighting.lead / UNIQUE_ABOVE).clamp(0, 1) * seen
        self.slippery += ambiguous * (SLIPS_BELOW - sighting.score).clamp(0, 1)
        if trip:
            self.miss += trip.miss
            self.failed += trip.failed
        confirmed = ((self.mark_score - KNOWN_ABOVE) / 2).clamp(0, 1) * seen
        kept = 1 - HEALING * confirmed * (self.lead / LEADS_ABOVE - 1).clamp(0, 1)
        for remembered in (self.age, self.miss.T, self.failed, self.refound, self.slippery):
            remembered *= kept

    def update(self, sighting: Sighting, trip: Retraced | None = None) -> Tensor:
        """Take in a frame, and give its (N,) confidence.

        `trip` is this frame's share of what return trips found, if any are made.
        """
        sighting = replace(sighting, lead=sighting.lead.where(~sighting.lead.isnan(), self.lead))
        fall = (self.mark_score - sighting.mark_score).nan_to_num().clamp(min=0)
        score = sighting.score + (LEAD_WEIGHT * sighting.lead - FALL_WEIGHT * fall) * (
            1 - sighting.refound
        )
        self._remember(sighting, trip)
        weight, ageing = (CHECKED_WEIGHT, AGEING) if trip else (CALIBRATION, UNCHECKED_AGEING)
        itself = (
            FRESH
            - ageing * (self.age / YOUNG).log1p()
            - OPEN_CYCLE * (length(self.miss) / CLOSES_WITHIN).square().log1p()
            - TROUBLE * (self.failed + self.refound).log1p()
            - SLIDING * self.slippery.log1p()
            + STRANGE * self.mark_score.clamp(max=0)
        )
        impostor = (IMPOSTOR - self.mark_score).sigmoid() * (self.refound + self.failed).clamp(
            max=1
        )
        chances = itself.sigmoid().clamp(min=LEAST), 1 - impostor, (score * weight).sigmoid()
        return torch.stack(chances).amin(0)
