"""What a still camera sees when nothing is in the way, and what stands out from that."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cyctrack.data.coordinates import Pixels
from cyctrack.io.video.source import DamagedVideoError, Frame, Video
from cyctrack.model.sampling import ring, sample

SAMPLES = 15
"""Frames whose median is the backdrop."""
SPAN = 1024
"""Frames that share a backdrop, so that it keeps up with the light and the furniture."""
KEPT = 16
"""Backdrops in memory, of 0.6 MB each. The editor works in several spans by turns."""
MOVED = 12
STILL_SHARE = 0.7
"""The camera is where it was if this share of the picture changed by under `MOVED` levels."""
SPECK_SIZES = 1.0, 2.8
"""Working pixels: the spreads of the blurs at which small things are looked for."""
SPECK_RADII = 2.5, 7.0
FILLS = 0.5
"""A speck is of the larger size if it keeps this share of its strength under the larger blur."""
MIN_SPECK, ALONE = 14.0, 0.5
"""A speck stands out by this many levels, and a ring round it by under this share of that."""
MAX_SPECKS = 96


def pixels_at(picture: NDArray[Any], xy: Tensor) -> Tensor:
    """The pixels of an (H, W, ...) picture that hold (..., 2) positions, or lie nearest to them."""
    x, y = (part.long().numpy() for part in xy.unbind(-1))
    return torch.tensor(picture[y.clip(0, len(picture) - 1), x.clip(0, picture.shape[1] - 1)])


def _change(picture: Pixels, other: Pixels) -> Pixels:
    """(H, W) levels between two pictures, in the colour that differs most."""
    red, green, blue = cv2.split(cv2.absdiff(picture, other))
    return np.maximum(np.maximum(red, green), blue)


def median_of(pictures: Sequence[Pixels]) -> Pixels:
    """Each pixel's median. Sorting whole pictures is 30 times as fast as `numpy.median`."""
    order = list(pictures)
    for done in range(len(order) // 2 + 1):
        for at in range(len(order) - 1 - done):
            pair = order[at : at + 2]
            order[at : at + 2] = np.minimum(*pair), np.maximum(*pair)
    return order[len(order) // 2]


class Backdrop(NamedTuple):
    picture: Pixels
    known: NDArray[np.bool_]
    """(H, W): false where something lingers for so long that the median may show it."""

    @classmethod
    def of(cls, pictures: Sequence[Pixels]) -> Self:
        median = median_of(pictures)
        alike = sum((_change(picture, median) < 2 * MOVED).astype(np.uint8) for picture in pictures)
        return cls(median, np.asarray(alike >= STILL_SHARE * len(pictures)))


class Backdrops:
    """The backdrop of each of a video's `frames`, made when it is first needed."""

    def __init__(self, video: Video, frames: range, picture_of: Callable[[Frame], Pixels]) -> None:
        self.video, self.frames, self.picture_of = video, frames, picture_of
        self.spans = -(-len(frames) // SPAN)
        self._of_span = lru_cache(KEPT)(self._make)

    def _make(self, span: int) -> Backdrop | None:
        shares = (span + (np.arange(SAMPLES) + 0.5) / SAMPLES) / self.spans
        pictures = []
        with suppress(DamagedVideoError):  # tracking reports it, on getting there
            for at in np.unique((shares * len(self.frames)).astype(int)).tolist():
                pictures.append(self.picture_of(self.video.frame(self.frames[at])))
        return Backdrop.of(pictures) if pictures else None

    def at(self, frame: int) -> Backdrop | None:
        return self._of_span((frame - self.frames.start) * self.spans // len(self.frames))


class Specks(NamedTuple):
    """M small things that move on their own."""

    xy: Tensor
    """(M, 2) working pixels."""
    strength: Tensor
    """(M,) levels."""
    radius: Tensor
    """(M,) working pixels."""


def _peaks(field: NDArray[Any], radius: float) -> tuple[Tensor, Tensor]:
    """The (M, 2) positions and (M,) heights of the peaks of an (H, W) field that stand alone."""
    tops = (field == cv2.dilate(field, np.ones((5, 5)))) & (field > MIN_SPECK)
    y, x = np.unravel_index(np.flatnonzero(tops), tops.shape)
    xy, heights = torch.tensor(np.column_stack([x, y]) + 0.5).float(), torch.tensor(field[y, x])
    plane = torch.from_numpy(field)[None, None]
    around = sample(plane, xy[None, :, None] + ring(2 * radius, 12))[0, 0].topk(2).values[:, 1]
    alone = (heights - around).where(around < ALONE * heights, 0)
    rows = alone.argsort(descending=True, stable=True)[
        : min(int(alone.count_nonzero()), MAX_SPECKS)
    ]
    near = torch.cat([ring(radius / 3, 6), ring(radius * 2 / 3, 12)])
    weights = (sample(plane, xy[None, rows, None] + near)[0, 0] - around[rows, None]).clamp(
        min=1e-3
    )
    return xy[rows] + weights @ near / weights.sum(1, keepdim=True), heights[rows]


@dataclass(frozen=True)
class Foreground:
    """One working frame against the backdrop. Levels are of 255."""

    picture: Pixels
    backdrop: Backdrop
    standout: Tensor
    """(1, 1, H, W): levels between the two, in the colour that differs most."""

    @classmethod
    def of(cls, picture: Pixels, backdrop: Backdrop) -> Self | None:
        """None if the camera has moved, or the light has changed."""
        change = _change(picture, backdrop.picture)
        if (change[::4, ::4] < MOVED).mean() < STILL_SHARE:
            return None
        smooth = cv2.GaussianBlur(change.astype(np.float32), (0, 0), SPECK_SIZES[0])
        return cls(picture, backdrop, torch.from_numpy(smooth)[None, None])

    @cached_property
    def specks(self) -> Specks:
        fine = self.standout[0, 0].numpy()
        coarse, found = cv2.GaussianBlur(fine, (13, 13), SPECK_SIZES[1]), []
        both = torch.from_numpy(np.stack([fine, coarse]))[None]
        for field, radius in zip((fine, coarse), SPECK_RADII, strict=True):
            xy, strength = _peaks(field, radius)
            sharp, blurred = sample(both, xy[None])[0]
            kept = (blurred > FILLS * sharp) == (field is coarse)
            found.append((xy[kept], sharp[kept], torch.full_like(strength[kept], radius)))
        return Specks(*map(torch.cat, zip(*found, strict=True)))
