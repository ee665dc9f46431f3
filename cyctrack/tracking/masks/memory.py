"""What the objects and their background have looked like, and which of them a place is like."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.model.devices import mixed_precision
from cyctrack.model.frames import Encoded
from cyctrack.tracking.masks.hops import Floats, Hop, read_at

MAX_GIVEN, RECENT = 4, 3
"""The memory holds this many given masks, and this many of its own."""
PURITY, MIN_SHARE = 0.7, 0.05
"""A cell speaks for a label that fills it this much, relative to the fullest, and at least so."""
COLOUR_WEIGHT = 12.0
"""Of squared colour difference against feature similarity. Tracking features ignore colour."""
COLOUR_AXES = np.array([[0.299, 0.587, 0.114], [1.402, -1.174, -0.228], [-0.598, -1.174, 1.772]])
"""RGB to luma, and to twice red and blue less luma: hue changes less with shade."""
REACH = 200.0
"""Working pixels from where a cell should be by now, at which its similarity is lowered by 0.1."""
TYPICAL_BEST = 0.8
"""Taken off inside the product, so that the best similarities lie where bfloat16 is precise."""
CELLS_AT_ONCE = 256
"""Their similarities stay in the processor's cache."""
PROBES = 64
"""Of an object's cells, that are looked for when it is lost."""
FOUND_SHARE, FOUND_ABOVE, FOUND_LEAD = 0.2, 0.55, 0.05
"""It is found if this share of them land together on places that are this like the object, and by
this much more than like anything else."""
LEAD_SHARE = 0.25
"""Of that lead, which counts as likeness: on other ground, an object's features change."""


def grid(corner: tuple[int, int], size: Size, spacing: float) -> Floats:
    """The (h, w, 2) centres of cells that tile a box, at most `spacing` pixels apart."""
    counts = [math.ceil(side / spacing) for side in size]
    axes = (
        start + (np.arange(count) + 0.5) * side / count
        for start, side, count in zip(corner, size, counts, strict=True)
    )
    return np.stack(np.meshgrid(*axes), axis=-1).astype(np.float32)


class Cells(NamedTuple):
    """N places on one frame."""

    features: Tensor
    """(N, C), of unit length."""
    colours: Floats
    """(N, 3) RGB in 0..255."""
    xy: Floats
    """(N, 2) working pixels."""

    @classmethod
    def at(cls, xy: Floats, encoded: Encoded, picture: Pixels) -> Self:
        places = torch.from_numpy(xy).to(encoded.pixels.device)
        levels = encoded.pyramid.describe(places[None], first_level=1)[0]
        colours = read_at(cv2.blur(picture, (3, 3)), xy).astype(np.float32)
        return cls(levels.flatten(1) / levels.shape[1] ** 0.5, colours, xy)

    def only(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(self.features[torch.from_numpy(rows)], self.colours[rows], self.xy[rows])

    def vectors(self, centre: Floats, reach: float, *, remembered: bool) -> Tensor:
        """(N, C + 9). A remembered cell's product with a current one's is their similarity.

        That is the features' dot product less squared distances in colour and position, which one
        product gives once each side carries its own squared length.
        """
        colours = (self.colours - 128) @ COLOUR_AXES.T * ((2 * COLOUR_WEIGHT) ** 0.5 / 255)
        plain = torch.from_numpy(np.hstack([colours, (self.xy - centre) * 0.2**0.5 / reach]))
        # Lengths are taken after rounding to bfloat16, or they would not cancel the product.
        plain = plain.bfloat16().float().to(self.features.device)
        own = -(plain.square().sum(1, keepdim=True) + TYPICAL_BEST) / 2
        whole, ones = own.bfloat16().float(), torch.ones_like(own)
        ends = [whole, own - whole, ones, ones] if remembered else [ones, ones, whole, own - whole]
        return torch.cat([self.features, plain, *ends], dim=1)


@dataclass
class _Remembered:
    cells: Cells
    """With their positions and colours kept up with the motion and the light."""
    labels: NDArray[np.intp]
    """(N,)."""

    @classmethod
    def of(cls, cells: Cells, shares: Floats) -> Self:
        purity = shares / shares.max(axis=1, keepdims=True).clip(MIN_SHARE / PURITY)
        rows = np.flatnonzero(purity.max(axis=0) >= PURITY)
        return cls(cells.only(rows), purity.argmax(axis=0)[rows])


class Memory:
    """Cells of `count` labels, of which 0 is the background."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.given: list[_Remembered] = []
        self.recent: deque[_Remembered] = deque(maxlen=RECENT)

    def tell(self, cells: Cells, shares: Floats) -> None:
        """Keep cells whose (K, N) shares of each label are known to be true."""
        kept = *self.given[:1], *self.given[1:][2 - MAX_GIVEN :]
        self.given = [*kept, _Remembered.of(cells, shares)]
        self.recent.clear()

    def add(self, cells: Cells, shares: Floats) -> None:
        self.recent.append(_Remembered.of(cells, shares))

    def follow(self, hop: Hop) -> None:
        for each in (*self.given, *self.recent):
            _, colours, xy = each.cells
            xy += hop.moves(xy + hop.moves(xy))
            if hop.light:
                colours[:] = colours * hop.light[0] + hop.light[1]

    def affinity(self, cells: Cells, reach: float = REACH) -> Floats:
        """(K, N): each cell's similarity to the nearest remembered cell of each label."""
        frames, centre = (*self.given, *self.recent), cells.xy.mean(axis=0)
        known = torch.cat([each.cells.vectors(centre, reach, remembered=True) for each in frames])
        labels = np.concatenate([each.labels for each in frames])
        keys = cells.vectors(centre, reach, remembered=False).T.contiguous()
        scores = keys.new_full((self.count, len(cells.xy)), -10)
        with mixed_precision(keys.device):
            for label in np.unique(labels):
                rows = torch.from_numpy(np.flatnonzero(labels == label))
                for part in known[rows].split(CELLS_AT_ONCE):
                    scores[label].clamp_(min=(part @ keys).amax(0))
        return scores.cpu().numpy() + np.float32(TYPICAL_BEST)

    def find(self, label: int, everywhere: Cells) -> Floats:
        """(M, 2) places that show a lost object, if any do. It is then expected there."""
        owners = [each for each in (*self.given, *self.recent) if label in each.labels]
        if not owners:
            return everywhere.xy[:0]
        rows = np.flatnonzero(owners[-1].labels == label)
        probes = owners[-1].cells.only(rows[:: math.ceil(len(rows) / PROBES)])
        centre = probes.xy.mean(axis=0)
        # Distance counts for little here: it only settles a tie between look-alikes.
        similarity = probes.vectors(centre, 3 * REACH, remembered=True) @ (
            everywhere.vectors(centre, 3 * REACH, remembered=False).T
        )
        matches = everywhere.only(similarity.argmax(1).cpu().numpy())
        scores = self.affinity(matches, math.inf)
        lead = scores[label] - np.delete(scores, label, axis=0).max(axis=0)
        alike = scores[label] + LEAD_SHARE * lead.clip(0, 1)
        places = matches.xy[(lead > FOUND_LEAD) & (alike > FOUND_ABOVE)]
        radius = np.linalg.norm(probes.xy - centre, axis=1).max() + 8
        together = np.linalg.norm(places[:, None] - places, axis=-1) < radius
        if together.sum(axis=1).max(initial=0) < FOUND_SHARE * len(probes.xy):
            return places[:0]
        places = places[together[together.sum(axis=1).argmax()]]
        for each in owners:
            xy, own = each.cells.xy, each.labels == label
            xy[own] += places.mean(axis=0) - xy[own].mean(axis=0)
        return places
