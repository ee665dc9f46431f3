"""Tracks kept in the cache, with their marks, so that reopening tracks nothing again."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.marks import Queries
from cyctrack.data.tracks import read_arrays
from cyctrack.errors import InputError
from cyctrack.files import atomic_path

FORMAT_VERSION = 1
MAX_BYTES = 2**31
"""For all videos together. The tracks and models that were saved longest ago make way."""
FIELDS = "point", "frame", "xy", "hidden"
Arrays = Mapping[str, NDArray[Any]]


def save(path: Path, marks: Queries, snapshot: Arrays) -> None:
    """A failure is no fault: it only means tracking again."""
    own = {name: getattr(marks, name) for name in FIELDS}
    own |= {"ids": np.array(marks.ids), "format_version": FORMAT_VERSION}
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **own, **snapshot)
        used = 0
        for other in sorted(path.parent.iterdir(), key=lambda other: -other.stat().st_mtime):
            if (used := used + other.stat().st_size) > MAX_BYTES and other.suffix != ".json":
                other.unlink()


def load(path: Path) -> tuple[Queries, Arrays]:
    arrays = read_arrays(path)
    if arrays.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path}: is from another version of cyctrack")
    where = [str(path)] * len(arrays["frame"])
    marks = Queries(arrays["ids"].tolist(), where=where, **{name: arrays[name] for name in FIELDS})
    return marks, arrays
