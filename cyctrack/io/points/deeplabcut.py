"""DeepLabCut's labels and predictions, as CSV or as the pandas table of an `.h5` file."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from cyctrack.data.marks import Mark, join_name
from cyctrack.errors import InputError
from cyctrack.io.points.cells import Row, Table, heading
from cyctrack.io.points.poses import Keypoint, likely_marks

if TYPE_CHECKING:
    from cyctrack.io.points.pandas_files import DataFrame

MISSING = ("", "nan", "na")
Parts = dict[str, tuple[int, int, int | None]]
"""For each id, its columns of x, y and likelihood."""


def is_header(row: Row) -> bool:
    return heading(row.cells[0]) == "scorer" and len(row.cells) > 2


def _parts(levels: Mapping[str, Sequence[str]], where: object) -> Parts:
    """`levels` has each header row's cells, all of one length."""
    if "bodyparts" not in levels or "coords" not in levels:
        raise InputError(f"{where}: a DeepLabCut table needs bodyparts and coords rows")
    found: dict[str, dict[str, int]] = {}
    for column, coord in enumerate(map(str.casefold, levels["coords"])):
        if coord == "z":
            raise InputError(f"{where}: holds 3D positions, not pixels; give one camera's file")
        if coord in ("x", "y", "likelihood"):
            individual = levels["individuals"][column] if "individuals" in levels else None
            name = join_name(individual, levels["bodyparts"][column])
            if found.setdefault(name, {}).setdefault(coord, column) != column:
                raise InputError(f"{where}: has more than one {coord} column for '{name}'")
    for name, columns in found.items():
        if not {"x", "y"} <= columns.keys():
            raise InputError(f"{where}: '{name}' needs both an x and a y column")
    return {name: (at["x"], at["y"], at.get("likelihood")) for name, at in found.items()}


def _frame_reader() -> Callable[[Iterable[str], str], int]:
    """Reads the frame from the labels of rows, such as `labeled-data/video/img020.png`."""
    folders = set()

    def frame_of(label: Iterable[str], where: str) -> int:
        *folder, image = re.split(r"[/\\]", "/".join(label))
        folders.add(tuple(folder))
        if len(folders) > 1:
            raise InputError(f"{where}: labels another video; keep one video's rows")
        if not (digits := re.search(r"(\d{1,18})(\.\w+)?$", image)):
            raise InputError(f"{where}: no frame number in '{image}'")
        return int(digits[1])

    return frame_of


def read_csv(table: Table, tell: Callable[[str], None]) -> Iterator[Mark]:
    top = {heading(row.cells[0]): row for row in islice(table.rows(), 3)}
    width = len(top["coords"].cells) if "coords" in top else 0
    levels = {
        level: [row.name(column) for column in range(width)]
        for level, row in top.items()
        if level in ("individuals", "bodyparts", "coords")
    }
    parts, frame_of = _parts(levels, table.path), _frame_reader()
    columns = [column for at in parts.values() for column in at if column is not None]
    number, first = table.numbers(columns), min(columns, default=1)
    headers = [row.cells for row in top.values() if heading(row.cells[0]) in levels]

    def value(row: Row, column: int | None, meaning: str) -> float:
        return math.nan if row.cell(column).casefold() in MISSING else number(row, column, meaning)

    def keypoints(row: Row) -> Iterator[Keypoint]:
        if len(row.cells) > width:
            raise InputError(f"{row.where}: has {len(row.cells)} cells but the header has {width}")
        pictured = first > 1 or re.search(r"\.[A-Za-z]|[A-Za-z]\d", row.cells[0])
        frame = frame_of(row.cells[:first], row.where) if pictured else number(row, 0, "frame")
        for name, (x, y, likelihood) in parts.items():
            xy = value(row, x, "x"), value(row, y, "y")
            yield Keypoint(row.where, *xy, frame, name, value(row, likelihood, "likelihood"))

    rows = (row for row in table.rows() if row.cells not in headers)
    return likely_marks((point for row in rows for point in keypoints(row)), tell)


def read_data_frame(data: DataFrame, name: str, tell: Callable[[str], None]) -> Iterator[Mark]:
    parts, frame_of = _parts(data.levels, name), _frame_reader()

    def keypoints() -> Iterator[Keypoint]:
        for label, values in zip(data.rows, data.values, strict=True):
            where, row = f"{name} row {label[-1]}", values.tolist()
            frame = frame_of(label, where)
            for part, (x, y, likelihood) in parts.items():
                score = math.nan if likelihood is None else row[likelihood]
                yield Keypoint(where, row[x], row[y], frame, part, score)

    return likely_marks(keypoints(), tell)
