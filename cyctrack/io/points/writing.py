"""Keeping marks in a plain CSV."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from cyctrack.data.marks import Mark, checked_frame
from cyctrack.errors import InputError
from cyctrack.files import atomic_path, check_outputs
from cyctrack.io.points.cells import OWN_HEADER
from cyctrack.io.points.reading import TABLE, kind_of
from cyctrack.io.points.tables import holds_only_marks
from cyctrack.io.text import csv_line


def _digits(value: float) -> str:
    """The fewest that give the same number again, in its own type: float or numpy's float32."""
    return np.format_float_positional(value, trim="-")


def _line(mark: Mark) -> str:
    if mark.frame is None:
        raise InputError(f"{mark.where}: a mark needs its frame to be saved")
    frame, xy = checked_frame(mark, 0), (mark.x, mark.y)
    placed = mark.visible or (any(xy) and np.isfinite(xy).all())
    position = map(_digits, xy) if placed else ("", "")
    return csv_line([mark.name or "", str(frame), *position, "1" if mark.visible else "0"])


def write_marks(path: Path, marks: Iterable[Mark], inputs: Iterable[Path | None] = ()) -> None:
    """Replace `path` in one step, unless it is among `inputs`. `read_marks` gives them back."""
    check_outputs([path], inputs)
    try:
        content = "".join([f"{OWN_HEADER}x,y,visible\n", *map(_line, marks)]).encode()
    except UnicodeEncodeError:
        raise InputError(f"{path}: a name is not valid Unicode text") from None
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def is_rewritable(path: Path) -> bool:
    """Whether `write_marks` can replace this file by its marks and lose nothing.

    So it is a plain CSV that can be read, with no other columns or text, or is not there yet.
    """
    try:
        return not path.exists() or (kind_of(path) == TABLE and holds_only_marks(path))
    except InputError:
        return False
