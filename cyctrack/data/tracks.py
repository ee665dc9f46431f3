"""The result of tracking, and its NPZ file."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.advice import Advice, advise
from cyctrack.errors import InputError
from cyctrack.files import atomic_path, check_outputs

VISIBLE_ABOVE = 0.5
SURE_ABOVE = 0.9
"""The confidence above which a point is reported visible, and the user need not look."""
FORMAT_VERSION = 2
"""Version 1 has no `hidden_marks` or `first_number`."""


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Every array of an NPZ file. Pickled ones are refused unrun."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not an NPZ file of plain arrays ({error})") from None


@dataclass(frozen=True, eq=False)
class TrackResult:
    """N points over T frames, in source pixels with (0, 0) at the top-left corner."""

    tracks: NDArray[np.float32]
    """(N, T, 2) x and y. Where a point is hidden, this is a guess."""
    visible: NDArray[np.bool_]
    """(N, T)."""
    confidence: NDArray[np.float32]
    """(N, T): the chance that the point is visible, and is still the thing that was marked."""
    ids: NDArray[np.str_]
    """(N,) names."""
    queries: NDArray[np.float32]
    """(N, 3): frame, x and y of each point's earliest mark."""
    frames: NDArray[np.int64]
    """(T,), as the source numbers them."""
    times: NDArray[np.float64]
    """(T,) seconds from the source's first frame; NaN if it has no timestamps."""
    size: tuple[int, int]
    """The source's width and height."""
    corrections: NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    """(K, 4): point index, frame, x and y of each later mark."""
    pixel_aspect: float = 1.0
    """A source pixel's width over its height."""
    format_version: int = FORMAT_VERSION
    hidden_marks: NDArray[np.int64] = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    """(H, 2): point index and frame of each mark that says that a point is hidden."""
    first_number: int | None = None
    """The number in the name of frame 0, if the source is a numbered sequence of images."""
    inputs: tuple[Path, ...] = field(default=(), repr=False)
    """The files that it was tracked from, which writing it never replaces. They are not saved."""

    def save(self, path: str | Path, extra: Mapping[str, NDArray[Any]] | None = None) -> None:
        """Write an NPZ that loads without pickle, with `extra` arrays beside the result's."""
        check_outputs([Path(path)], self.inputs)
        values = {item.name: getattr(self, item.name) for item in fields(self)} | {"inputs": None}
        arrays = {name: value for name, value in values.items() if value is not None}
        with atomic_path(Path(path)) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays, **(extra or {}))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a file written by `save`."""
        from cyctrack.data.tracklets import Tracklets

        arrays = read_arrays(Path(path))
        kind = Tracklets if cls is TrackResult and "lengths" in arrays else cls
        return cast(Self, kind.from_arrays(arrays, str(path)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], name: str) -> Self:
        if np.any(arrays.get("format_version", 0) > np.int64(FORMAT_VERSION)):
            raise InputError(f"{name}: is from a newer cyctrack; upgrade to read it")
        if np.array_equal(arrays.get("format_version", 0), 1):
            added = np.zeros((0, 2), np.int64), np.array(FORMAT_VERSION)
            arrays = {**arrays, "hidden_marks": added[0], "format_version": added[1]}
        points, length = (np.size(arrays.get(key, ())) for key in ("ids", "frames"))
        layout = {
            "tracks": ("f", (points, length, 2)),
            "visible": ("b", (points, length)),
            "confidence": ("f", (points, length)),
            "ids": ("U", (points,)),
            "queries": ("f", (points, 3)),
            "frames": ("i", (length,)),
            "times": ("f", (length,)),
            "size": ("i", (2,)),
            "corrections": ("f", (np.size(arrays.get("corrections", ())) // 4, 4)),
            "hidden_marks": ("i", (np.size(arrays.get("hidden_marks", ())) // 2, 2)),
            "pixel_aspect": ("f", ()),
            "format_version": ("i", ()),
        }
        if "first_number" in arrays:
            layout["first_number"] = "i", ()
        values: dict[str, Any] = {}
        for key, (kind, shape) in layout.items():
            if key not in arrays or (arrays[key].dtype.kind, arrays[key].shape) != (kind, shape):
                raise InputError(
                    f"{name}: not a cyctrack track file: '{key}' is missing or malformed"
                )
            values[key] = arrays[key] if shape else arrays[key].item()
        values["size"] = tuple(values["size"].tolist())
        return cls(**values)

    def life(self, point: int) -> slice:
        """The indices into `frames` on which a point exists. All, except in `Tracklets`."""
        return slice(0, len(self.frames))

    def alive(self, index: int) -> NDArray[np.int64]:
        """The points that exist on the frame of that index."""
        return np.arange(len(self.ids))

    def grids(self, points: Any, frames: slice) -> tuple[NDArray[Any], ...]:
        """`tracks`, `visible` and `confidence` of an array of points, on some frames."""
        return tuple(each[points, frames] for each in (self.tracks, self.visible, self.confidence))

    def lives(self) -> Iterator[tuple[slice, NDArray[Any], NDArray[Any], NDArray[Any]]]:
        """Each point's `life`, with its track, visibility and confidence during it."""
        for point in range(len(self.ids)):
            track, visible, confidence = self.grids([point], life := self.life(point))
            yield life, track[0], visible[0], confidence[0]

    def made_from(self, *inputs: object) -> Self:
        """A copy that protects those of `inputs` that are paths."""
        paths = (Path(given) for given in inputs if isinstance(given, str | os.PathLike))
        return replace(self, inputs=(*self.inputs, *(path.absolute() for path in paths)))

    def frames_to_check(self, count: int = 3) -> list[Advice]:
        """Up to `count` frames on which one more mark would help most, best first."""
        return advise(self, count, SURE_ABOVE)

    @property
    def frame_rate(self) -> float:
        """Mean frames per second; NaN without timestamps."""
        span = self.times[-1] - self.times[0]
        return float((len(self.times) - 1) / span) if span > 0 else float("nan")
