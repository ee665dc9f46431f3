"""Point files of every supported kind, recognised by their content."""

import codecs
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from cyctrack.data.coordinates import Size
from cyctrack.data.marks import MAX_POINTS, Mark, check_mark_count
from cyctrack.errors import InputError
from cyctrack.io.points import deeplabcut
from cyctrack.io.points.annotations import read_cvat, read_labelme
from cyctrack.io.points.cells import NOT_UTF8
from cyctrack.io.points.tables import read_table

MAX_FILE_BYTES = 256 * 2**20
"""Of text. A SLEAP project may be larger, since it can hold pictures, which are not read."""
TABLE, LABELME, CVAT, HDF5 = "CSV", "labelme JSON", "CVAT XML", "SLEAP or DeepLabCut HDF5"
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RuntimeError, SyntaxError, OSError)
"""What parsers raise when a file is not laid out as they expect."""


def kind_of(path: Path) -> str:
    """Which reader a file needs. A file that is past a limit is refused unparsed."""
    if not path.is_file():
        raise InputError(f"{path}: no such points file")
    with path.open("rb") as file:
        start = file.read(2**12)
        if start.startswith(b"\x89HDF"):
            return HDF5
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: a points file may have {MAX_FILE_BYTES >> 20} MB at most")
        if b"\0" in start.partition(b"\n")[0] or start[:2] in (b"\xff\xfe", b"\xfe\xff"):
            raise InputError(f"{path}: {NOT_UTF8}")
        kind = {b"{": LABELME, b"<": CVAT}.get(start.removeprefix(codecs.BOM_UTF8).lstrip()[:1])
        if kind is None:
            blocks = iter(partial(file.read, 2**20), b"")
            check_mark_count(sum(max(map(block.count, b"\r\n")) for block in blocks), path)
    return kind or TABLE


def _read_hdf5(path: Path, size: Size, video: str, tell: Callable[[str], None]) -> Iterator[Mark]:
    import h5py

    from cyctrack.io.points import pandas_files, sleap

    with h5py.File(path, "r") as file:
        if "pred_points" in file:
            yield from sleap.read_project(file, size, video, tell)
        elif "node_names" in file:
            yield from sleap.read_analysis(file, tell)
        else:
            tables = [group for group in file.values() if "pandas_type" in group.attrs]
            if len(tables) != 1:
                raise InputError(f"{path}: is neither SLEAP's file nor one DeepLabCut table")
            data = pandas_files.read_data_frame(tables[0])
            yield from deeplabcut.read_data_frame(data, str(path), tell)


def read_marks(
    path: Path,
    size: Size,
    frame_given: bool = False,
    *,
    video: str = "",
    tell: Callable[[str], None] = lambda _: None,
    may_be_empty: bool = False,
) -> list[Mark]:
    """Read a point file meant for frames of `size`.

    Args:
        frame_given: The user has named the frame of marks that state none.
        video: The video's path, which chooses among those of a SLEAP project.
        tell: Hears a line for each choice that the user should know of.
        may_be_empty: A file without marks is no mistake.
    """
    kind = kind_of(path)
    readers = {
        TABLE: partial(read_table, path, tell),
        LABELME: partial(read_labelme, path, size, frame_given),
        CVAT: partial(read_cvat, path, size),
        HDF5: partial(_read_hdf5, path, size, video, tell),
    }
    marks: list[Mark] = []
    unnamed = 0
    try:
        for mark in readers[kind]():
            marks.append(mark)
            check_mark_count(len(marks), path)
            unnamed += mark.visible and not mark.name
            if unnamed > MAX_POINTS:
                raise InputError(f"{path}: is past the limit of {MAX_POINTS:,} points")
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path}: its text encoding is not UTF-8") from None
    except MALFORMED as error:
        raise InputError(f"{path}: not valid {kind} ({type(error).__name__}: {error})") from None
    if not (marks or may_be_empty):
        raise InputError(f"{path}: has no points")
    return marks
