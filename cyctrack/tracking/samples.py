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
Rows = NDArray[np.int64]
AGREE_WITHIN = 4.0
"""Working pixels between the two ways at which they start to disagree; at twice that, fully."""
COINCIDENCE = 0.1
"""The chance that two ways that are both wrong agree all the same."""
ARRIVAL_ODDS = 10.0
"""A leg that arrives on the next mark is this much likelier to be right since it was last lost."""
INSISTS_ABOVE, REFUTED = 0.7, 0.8
"""One that is this confident of another place there went astray unawares, and so is never trusted
beyond the second figure."""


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
            between, own = at[1] + rows.start, marked[point] - self.frames.start
            share = np.interp(between, own, range(len(own))) % 1
            out, back = (self._judged(way, point, between, own, scale) for way in self.values)
            merged[at] = merge(out, back, share.astype(np.float32), scale)
        return merged

    def _judged(self, way: int, point: np.intp, rows: Rows, marked: Rows, scale: Floats) -> Floats:
        """One way's (M, 3) samples on `rows`, judged by how it meets the next `marked` row."""
        own, other = self.values[way][:, point], self.values[-way][:, point]
        ends = marked[marked.searchsorted(rows) - (way == BACKWARD)] - way
        ends = ends.clip(max=len(own) - 1)
        apart = np.hypot(*((own[ends, :2] - other[ends, :2]) / scale).T)
        seen, samples = own[:, 2] > VISIBLE_ABOVE, own[rows]
        losses, chance = np.cumsum(~seen), samples[:, 2]
        arrives = (apart < AGREE_WITHIN) & seen[rows] & seen[ends] & (losses[rows] == losses[ends])
        chance[arrives] /= chance[arrives] + (1 - chance[arrives]) / ARRIVAL_ODDS
        insists = (own[ends, 2] > INSISTS_ABOVE) & (other[ends, 2] > VISIBLE_ABOVE)
        np.minimum(chance, REFUTED, out=chance, where=insists & (apart > 2 * AGREE_WITHIN))
        return samples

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
