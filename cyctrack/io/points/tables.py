"""Point tables: plain CSV as people save it, and the tables of Fiji, napari and DeepLabCut."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cyctrack.data.marks import Mark
from cyctrack.errors import InputError
from cyctrack.io.text import from_cell

DELIMITERS = "\t;,| "
"""In order of trust: a comma may be a decimal mark, and a space may be anything."""
HEADER_SEARCH = 50
"""Rows in which the header is looked for."""
PIXEL_CENTRE = 0.5
"""napari and DeepLabCut put pixel centres on whole numbers."""
COLUMNS = {
    "x": [r"((pos(ition)?|coord(inate)?|pixel) ?)?x( ?(px|pixels?|pos(ition)?|coord(inate)?))?"],
    "y": [r"((pos(ition)?|coord(inate)?|pixel) ?)?y( ?(px|pixels?|pos(ition)?|coord(inate)?))?"],
    "frame": [
        r"frame",
        r"(query |start )?frames?( ?(n[or]?|num(ber)?|index|idx|id))?",
        "t",
        "slice",
    ],
    "id": ["id", "name", "label", r"(point|track|marker|object)( ?(id|name))?", "bodypart"],
    "visible": ["visible", "occluded"],
}
"""The headings of each column, best first."""
FIJI_SUMMARY = {"Mean", "SD", "Min", "Max"}
"""The labels of the rows that Fiji's Summarize adds."""
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
"""A number that has, or may have, thousands separators."""


class Row(NamedTuple):
    where: str
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def _rows(text: str, delimiter: str, name: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(f"{name} row {reader.line_num}", cells)
    except csv.Error as error:
        raise InputError(f"{name} row {reader.line_num}: {error}") from None


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]+", " ", cell.casefold()).strip()


def _column(header: Row, kind: str) -> int | None:
    for pattern in COLUMNS[kind]:
        found = [i for i, cell in enumerate(header.cells) if re.fullmatch(pattern, _heading(cell))]
        if len(found) > 1:
            raise InputError(f"{header.where}: more than one column could be {kind}")
        if found:
            return found[0]
    return None


def _tidy(cell: str) -> str:
    """Full-width digits and typographic signs, spaces and apostrophes, as plain ones."""
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").replace("’", "'")


class Numbers:
    """Reads the numbers of one table, whose other cells settle what `1,234` means."""

    def __init__(self, cells: Sequence[str], delimiter: str) -> None:
        plain = [cell for cell in cells if NUMBER.fullmatch(cell) and not GROUPED.fullmatch(cell)]
        marks = {mark for mark in ".," if any(mark in cell for cell in plain)}
        self.marks = marks or ({".", ","} if delimiter == ";" else {"."})

    def __call__(self, row: Row, column: int | None, meaning: str) -> float:
        cell = _tidy(row.cell(column))
        if grouped := GROUPED.fullmatch(cell):
            if not NUMBER.fullmatch(cell):
                cell = cell.replace(grouped[1], "")
            elif grouped[1] not in self.marks or meaning == "frame":
                raise InputError(
                    f"{row.where}: {meaning} '{cell}' is ambiguous, since '{grouped[1]}' may mark "
                    "decimals or thousands; save it without thousands separators"
                )
        if not NUMBER.fullmatch(cell):
            problem = f"'{row.cell(column)}' is not a number" if cell else "is empty"
            raise InputError(f"{row.where}: {meaning} {problem}")
        return float(cell.replace(",", "."))


def _is_header(row: Row) -> bool:
    headings = [_heading(cell) for cell in row.cells]
    if "axis 1" in headings or (headings[0] == "scorer" and len(headings) > 2):
        return True
    return all(any(re.fullmatch(COLUMNS[axis][0], name) for name in headings) for axis in "xy")


def _truth(row: Row, column: int) -> bool:
    cell = re.sub(r"[.,]0*$", "", row.cell(column).casefold())
    if cell not in ("1", "true", "yes", "0", "false", "no"):
        raise InputError(f"{row.where}: expected 1 or 0 for visibility, not '{row.cell(column)}'")
    return cell in ("1", "true", "yes")


def _with_header(header: Row, rows: list[Row], delimiter: str) -> Iterator[Mark]:
    headings = [_heading(cell) for cell in header.cells]
    x, y, frame, name, seen = (_column(header, kind) for kind in COLUMNS)
    shift, first_frame = 0.0, 0
    if axes := [
        index for index, heading in enumerate(headings) if re.fullmatch(r"axis \d", heading)
    ]:
        if len(axes) not in (2, 3):
            raise InputError(f"{header.where}: expected napari axes (y, x) or (t, y, x)")
        *times, y, x = sorted(axes, key=headings.__getitem__)
        frame, shift = times[0] if times else None, PIXEL_CENTRE
    elif (
        not headings[0] and "X" in header.cells and rows and rows[0].cell(0) not in ("", "0")
    ) or ("slice" in headings):
        # Fiji numbers its rows and frames from 1, and its Label is the image's name.
        first_frame, name = 1, name if headings[0] else 0
        rows = [row for row in rows if not FIJI_SUMMARY.intersection(row.cells[:2])]
    elif frame is None and (timed := [h for h in headings if re.match(r"time|sec|t |.*frame", h)]):
        raise InputError(f"{header.where}: cannot use '{timed[0]}'; give a column named frame")
    number = Numbers([row.cell(column) for row in rows for column in (x, y)], delimiter)
    for row in rows:
        if row.cells == header.cells or (row.cells[0].startswith("#") and len(row.cells) == 1):
            continue
        if len(row.cells) > len(header.cells):
            raise InputError(
                f"{row.where}: has {len(row.cells)} cells but the header has {len(header.cells)}; "
                "decimal commas need quotes, or semicolons between the columns"
            )
        visible = seen is None or _truth(row, seen) == (headings[seen] == "visible")
        xy = (number(row, x, "x") + shift, number(row, y, "y") + shift) if visible else (0, 0)
        index = None if frame is None else number(row, frame, "frame") - first_frame
        yield Mark(row.where, xy[0], xy[1], index, from_cell(row.cell(name)) or None, visible)


def _deeplabcut(header: Row, rows: list[Row], delimiter: str) -> Iterator[Mark]:
    levels = {_heading(row.cells[0]): row for row in rows[:3]}
    if "bodyparts" not in levels or "coords" not in levels:
        raise InputError(f"{header.where}: a DeepLabCut table needs bodyparts and coords rows")
    coords, parts = levels["coords"], [levels.get("individuals"), levels["bodyparts"]]
    columns = [index for index, cell in enumerate(coords.cells) if cell.casefold() == "x"]
    rows = rows[rows.index(coords) + 1 :]
    number = Numbers([row.cell(column) for row in rows for column in columns], delimiter)
    folders = set()
    for row in rows if columns else []:
        *folder, image = re.split(r"[/\\]", "/".join(row.cells[: columns[0]]))
        folders.add(tuple(folder))
        digits = re.search(r"(\d+)(\.\w+)?$", image)
        if len(folders) > 1:
            raise InputError(f"{row.where}: labels another video; keep one video's rows")
        if not digits:
            raise InputError(f"{row.where}: no frame number in '{image}'")
        for x in columns:
            if row.cell(x).casefold() not in ("", "nan"):
                name = "/".join(from_cell(part.cell(x)) for part in parts if part)
                xy = number(row, x, "x") + PIXEL_CENTRE, number(row, x + 1, "y") + PIXEL_CENTRE
                yield Mark(row.where, *xy, int(digits[1]), name)


def _without_header(rows: list[Row], delimiter: str) -> Iterator[Mark]:
    number = Numbers([cell for row in rows for cell in row.cells], delimiter)
    for row in rows:
        if len(row.cells) != 2:
            raise InputError(
                f"{row.where}: {len(row.cells)} columns without a header are ambiguous; "
                "add a header row that names them, such as frame,x,y or x,y,id"
            )
        yield Mark(row.where, number(row, 0, "x"), number(row, 1, "y"))


def read_table(text: str, name: str) -> list[Mark]:
    """The marks in a delimited text table; `name` is its file's, for messages."""
    for delimiter in DELIMITERS:
        rows = _rows(text, delimiter, name)
        for _, row in zip(range(HEADER_SEARCH), rows, strict=False):
            # A title such as "points in x and y" is no header of a table that has delimiters.
            if _is_header(row) and (delimiter != " " or len(row.cells) <= len(COLUMNS)):
                reader = _deeplabcut if _heading(row.cells[0]) == "scorer" else _with_header
                return list(reader(row, list(rows), delimiter))
    last_line = text.strip().rpartition("\n")[2]
    delimiter = next((delimiter for delimiter in DELIMITERS if delimiter in last_line), ",")
    table = list(_rows(text, delimiter, name))
    while table and len(table[0].cells) == 1 and not NUMBER.match(table[0].cells[0]):
        del table[0]  # a title
    if table and not any(NUMBER.match(_tidy(cell)) for cell in table[0].cells):
        found = ", ".join(table[0].cells[:8])
        raise InputError(f"{table[0].where}: needs columns named x and y, in pixels; found {found}")
    return list(_without_header(table, delimiter))
