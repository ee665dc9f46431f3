"""What the legs have found so far, and the one track that the two ways between marks make."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from cyctrack.data.marks import Queries
from cyctrack.data.tracks import VISIBLE_ABOVE
from cyctrack.tracking.legs import BACKWARD, FORWARD

Floats = NDArray[np.float32]
AGREE_WITHIN = 4.0
"""Working pixels between the two ways at which they start to disagree; at twice that, fully."""
COINCIDENCE = 0.1
"""The chance that two ways that are both wrong agree all the same."""


def merge(forward: Floats, backward: Floats, share: Floats, scale: Floats) -> Floats:
    """One from (M, 3) samples of each way, an (M,) `share` of the way from one mark to the next.

    Together they are a cycle. Where they agree, each confirms the other, and their blend cancels
    their drift. Where they do not, one at most is right, and the surer one is doubted for it.
    """
    ahead, behind = (each[:, 2].clip(0, 1 - 1e-4) for each in (forward, backward))
    apart = np.hypot(*((forward[:, :2] - backward[:, :2]) / scale).T)
    agreement = (2 - apart / AGREE_WITHIN).clip(0, 1)
    odds = ahead / (1 - ahead) * (1 - share), behind / (1 - behind) * share
    wins = odds[1] > odds[0]
    surer, other = np.where(wins, behind, ahead), np.where(wins, ahead, behind)
    alone = surer * (1 - other) / (1 - surer * other)
    together = surer * other / (surer * other + COINCIDENCE * (1 - surer) * (1 - other))
    both_seen = np.minimum(ahead, behind) > VISIBLE_ABOVE
    together = np.where(both_seen, together, np.maximum(ahead, behind))
    blend = wins + (share - wins) * agreement * both_seen
    xy = forward[:, :2] + (backward[:, :2] - forward[:, :2]) * blend[:, None]
    return np.column_stack([xy, alone + (together - alone) * agreement])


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

    def copy(self, old: Samples, way: int, frames: range, source: int, target: int) -> None:
        """Take over point `source`'s samples on some `frames`, as point `target`'s."""
        rows = slice(frames.start - self.frames.start, frames.stop - self.frames.start)
        self.values[way][rows, target] = old.values[way][rows, source]
        self.known[way][rows, target] = old.known[way][rows, source]

    def merged(self, frames: range, marks: Queries, scale: Floats) -> Floats:
        """(N, T, 3) on some of the frames, NaN and hidden where no leg has come yet.

        A working pixel is (2,) `scale` source pixels.
        """
        rows = slice(frames.start - self.frames.start, frames.stop - self.frames.start)
        forward, backward = (self.values[way][rows].swapaxes(0, 1) for way in (FORWARD, BACKWARD))
        ahead, behind = (self.known[way][rows].T for way in (FORWARD, BACKWARD))
        merged = forward.copy()
        merged[~ahead] = np.nan, np.nan, 0
        merged[behind] = backward[behind]
        marked = np.split(marks.frame, np.flatnonzero(marks.is_first)[1:])
        for point in np.flatnonzero((ahead & behind).any(1)):
            at = point, np.flatnonzero(ahead[point] & behind[point])
            share = np.interp(at[1] + frames.start, marked[point], range(len(marked[point]))) % 1
            merged[at] = merge(forward[at], backward[at], share.astype(np.float32), scale)
        return merged

    def reached(self) -> range:
        """The frames up to the last one that any leg has come to."""
        known = np.flatnonzero(self.known[FORWARD].any(1) | self.known[BACKWARD].any(1))
        return self.frames[: known.max(initial=0) + 1]

    def arrays(self, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
        for way, known in self.known.items():
            yield f"{prefix}.{way}.known", known
            yield f"{prefix}.{way}", self.values[way][known]

    def restore(self, arrays: Mapping[str, NDArray[Any]], prefix: str) -> None:
        for way, known in self.known.items():
            known[:] = arrays[f"{prefix}.{way}.known"]
            self.values[way][known] = arrays[f"{prefix}.{way}"]
