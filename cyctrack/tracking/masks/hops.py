"""How one working picture follows from another, judged by their pixels alone."""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels

Floats = NDArray[np.float32]

MIN_SIDE = 64
"""Smaller pictures are padded, since DIS needs room for its pyramid."""
EXPLAINED_WITHIN, RESIDUAL_WINDOW = 12, 5
"""Flow explains a pixel if the pictures differ by fewer grey levels over a window of this side."""
RELIT_ABOVE = 6.0
"""A change of this many grey levels in the whole picture is a change of light."""
MAX_GAIN = 4.0
"""Or else a blank picture would explain any other."""
CHANGE_QUANTILE = 0.8
"""High enough to see past plain borders, and low enough to overlook a small, fast object."""


@lru_cache(maxsize=2)
def _indices(height: int, width: int) -> Floats:
    return np.stack(list(np.indices((height, width), np.float32)[::-1]), axis=-1)


def warp(field: NDArray[Any], origins: Floats) -> NDArray[Any]:
    """Read an (H, W) or (H, W, C) field at (H, W, 2) columns and rows."""
    return cv2.remap(field, origins, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def read_at(field: NDArray[Any], xy: Floats) -> NDArray[Any]:
    """The pixels of an (H, W, ...) field under (N, 2) positions, or nearest to them."""
    columns, rows = xy.astype(np.intp).T
    places = np.ravel_multi_index((rows, columns), field.shape[:2], mode="clip")
    return field.reshape(-1, *field.shape[2:]).take(places, axis=0)


def _flow(source: Pixels, target: Pixels) -> Floats:
    """By DIS at half size. It takes a tenth of the network's time."""
    height, width = source.shape[:2]
    padding = 0, max(MIN_SIDE - height, 0), 0, max(MIN_SIDE - width, 0)
    first, second = (
        cv2.copyMakeBorder(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), *padding, cv2.BORDER_REPLICATE)
        for rgb in (source, target)
    )
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    solver.setFinestScale(1)
    solver.setPatchStride(4)
    solver.setGradientDescentIterations(12)
    solver.setVariationalRefinementIterations(2)
    return np.asarray(solver.calc(first, second, None)[:height, :width])  # type: ignore[call-overload]


class Hop(NamedTuple):
    """From an earlier picture to a later one, on the later one's grid."""

    origins: Floats
    """(H, W, 2): the column and row that each pixel came from."""
    residual: Pixels
    """(H, W): grey levels that neither the motion nor the light accounts for."""
    light: tuple[float, float] | None
    """The gain and offset of the grey levels, if the light changed."""

    @classmethod
    def between(cls, before: Pixels, after: Pixels) -> Self:
        return cls.along(_indices(*after.shape[:2]) + _flow(after, before), before, after)

    @classmethod
    def along(cls, origins: Floats, before: Pixels, after: Pixels) -> Self:
        expected, light = warp(before, origins), None
        old, new = (rgb[::4, ::4].astype(np.float32) for rgb in (expected, after))
        if abs(new.mean() - old.mean()) > RELIT_ABOVE:
            gain = float(np.clip((new.std() + 1) / (old.std() + 1), 1 / MAX_GAIN, MAX_GAIN))
            light = gain, float(new.mean() - gain * old.mean())
            expected = cv2.addWeighted(expected, gain, expected, 0, light[1])
        difference = cv2.cvtColor(cv2.absdiff(expected, after), cv2.COLOR_RGB2GRAY)
        return cls(origins, np.asarray(cv2.blur(difference, (RESIDUAL_WINDOW,) * 2)), light)

    @property
    def explained(self) -> NDArray[np.bool_]:
        return self.residual < EXPLAINED_WITHIN

    @property
    def change(self) -> float:
        """The residual that most of the picture stays under."""
        return float(np.quantile(self.residual[::4, ::4], CHANGE_QUANTILE))

    def moves(self, xy: Floats) -> Floats:
        """(N, 2): how far what is now at (N, 2) positions has come."""
        return read_at(_indices(*self.residual.shape), xy) - read_at(self.origins, xy)
