"""What the legs have found so far, and the one track that the two ways between marks make."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from cyctrack.tracking.legs import BACKWARD, FORWARD

Floats = NDArray[np.float32]


def merge(forward: Floats, backward: Floats, scale: Floats) -> Floats:
    """placeholder"""
    return np.where((forward[..., 2] >= backward[..., 2])[..., None], forward, backward)


class Samples:
    """x, y and confidence of N points on `frames`, as each way saw them.

    Memory is only used for what is written, so a way that no leg takes costs nothing.
    """

    def __init__(self, frames: range, points: int) -> None:
        self.frames, shape = frames, (len(frames), points)
        self.values = {way: np.zeros((*shape, 3), np.float32) for way in (FORWARD, BACKWARD)}
        self.known = {way: np.zeros(shape, bool) for way in (FORWARD, BACKWARD)}

    def write(self, way: int, frame: int, points: Tensor, xy: Tensor, confidence: Tensor) -> None:
        at = frame - self.frames.start, points.numpy()
        self.values[way][at] = np.column_stack([xy, confidence])
        self.known[way][at] = True

    def copy(self, old: "Samples", way: int, frames: range, source: int, target: int) -> None:
        """Take over point `source`'s samples on some `frames`, as point `target`'s."""
        rows = slice(frames.start - self.frames.start, frames.stop - self.frames.start)
        self.values[way][rows, target] = old.values[way][rows, source]
        self.known[way][rows, target] = old.known[way][rows, source]

    def merged(self, frames: range, scale: Floats) -> Floats:
        """(N, T, 3) on some of the frames, NaN and hidden where no leg has come yet.

        A working pixel is (2,) `scale` source pixels.
        """
        rows = slice(frames.start - self.frames.start, frames.stop - self.frames.start)
        (forward, backward), (ahead, behind) = (
            [each[way][rows].swapaxes(0, 1) for way in (FORWARD, BACKWARD)]
            for each in (self.values, self.known)
        )
        merged = forward.copy()
        merged[~ahead] = np.nan, np.nan, 0
        merged[behind] = backward[behind]
        both = ahead & behind
        merged[both] = merge(forward[both], backward[both], scale)
        return merged

    def arrays(self, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
        for way, known in self.known.items():
            yield f"{prefix}.{way}.known", known
            yield f"{prefix}.{way}", self.values[way][known]

    def restore(self, arrays: Mapping[str, NDArray[Any]], prefix: str) -> None:
        for way, known in self.known.items():
            known[:] = arrays[f"{prefix}.{way}.known"]
            self.values[way][known] = arrays[f"{prefix}.{way}"]
