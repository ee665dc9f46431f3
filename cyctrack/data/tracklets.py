"""Tracks that each last for only a part of the video, stored without the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.marks import MAX_SAMPLES
from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.files import atomic_path, check_outputs

GRIDS = ("tracks", "visible", "confidence")
MAX_SAVED_GRID = 10_000_000
"""Points times frames, 130 MB, beyond which a file has no grids, as they grow quadratically."""


@dataclass(frozen=True, eq=False)
class Tracklets(TrackResult):
    """Each point is visible from its query's frame for `lengths` frames, and NaN on all others.

    The (N, T) grids of a `TrackResult` are only made if they are read.
    """

    tracks: NDArray[np.float32] = field(init=False, repr=False)
    visible: NDArray[np.bool_] = field(init=False, repr=False)
    confidence: NDArray[np.float32] = field(init=False, repr=False)
    lengths: NDArray[np.int64] = field(kw_only=True)
    """(N,)."""
    samples: NDArray[np.float32] = field(kw_only=True)
    """(sum of lengths, 3): x, y and confidence, point after point."""

    def __getattr__(self, name: str) -> Any:
        if name not in GRIDS:
            raise AttributeError(name)
        return self._whole[GRIDS.index(name)]

    @cached_property
    def _whole(self) -> tuple[NDArray[Any], ...]:
        if len(self.ids) * len(self.frames) > MAX_SAMPLES:
            raise InputError(
                f"{len(self.ids):,} points that come and go over {len(self.frames):,} frames are "
                f"past the limit of {MAX_SAMPLES:,} for a value of each on every frame; "
                "write them as .csv, .npz, .nk, .txt or .py, which hold only those alive"
            )
        return self.grids(np.arange(len(self.ids)), slice(None))

    @cached_property
    def _firsts(self) -> NDArray[np.int64]:
        """(N,) indices into `frames`."""
        return np.asarray(self.queries[:, 0].astype(np.int64) - self.frames[0])

    @cached_property
    def _offsets(self) -> NDArray[np.int64]:
        return self.lengths.cumsum() - self.lengths

    def life(self, point: int) -> slice:
        """The indices into `frames` on which a point exists."""
        return slice(first := int(self._firsts[point]), first + int(self.lengths[point]))

    def alive(self, index: int) -> NDArray[np.int64]:
        """The points that exist on the frame of that index."""
        return np.flatnonzero((self._firsts <= index) & (index < self._firsts + self.lengths))

    def grids(self, points: Any, frames: slice) -> tuple[NDArray[Any], ...]:
        """`tracks`, `visible` and `confidence` of an array of points, on some frames."""
        first, stop, _ = frames.indices(len(self.frames))
        values = np.full((len(points), stop - first, 3), [np.nan, np.nan, 0], np.float32)
        time, born = np.arange(first, stop), self._firsts[points, None]
        visible = (time >= born) & (time < born + self.lengths[points, None])
        point, at = np.nonzero(visible)
        values[point, at] = self.samples[self._offsets[points][point] + time[at] - born[point, 0]]
        return values[..., :2].copy(), visible, values[..., 2].copy()

    def save(self, path: str | Path, extra: Mapping[str, NDArray[Any]] | None = None) -> None:
        """Write an NPZ, which is also an ordinary track file unless that would be huge."""
        check_outputs([Path(path)], self.inputs)
        values = {item.name: getattr(self, item.name) for item in fields(self) if item.init}
        values["inputs"] = None
        if len(self.ids) * len(self.frames) <= MAX_SAVED_GRID:
            values |= {name: getattr(self, name) for name in GRIDS}
        arrays = {name: value for name, value in values.items() if value is not None}
        with atomic_path(Path(path)) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays, **(extra or {}))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], name: str) -> Self:
        shape = np.size(arrays.get("ids", ())), np.size(arrays.get("frames", ()))
        blanks = (np.float32(0), (*shape, 2)), (np.False_, shape), (np.float32(0), shape)
        hollow = {key: np.broadcast_to(*blank) for key, blank in zip(GRIDS, blanks, strict=True)}
        shared = vars(TrackResult.from_arrays({**arrays, **hollow}, name))
        lengths, samples = (np.asarray(arrays.get(key, ())) for key in ("lengths", "samples"))
        if (lengths.dtype.kind, lengths.shape, samples.dtype.kind) == ("i", shape[:1], "f"):
            kept = {key: value for key, value in shared.items() if key not in GRIDS}
            result = cls(**kept, lengths=lengths, samples=samples)
            if shape[1] and samples.shape == (lengths.sum(), 3):
                firsts = result._firsts
                if ((lengths > 0) & (firsts >= 0) & (firsts + lengths <= shape[1])).all():
                    return result
        raise InputError(f"{name}: not a cyctrack track file: 'lengths' or 'samples' is malformed")
