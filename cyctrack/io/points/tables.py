"""Point tables with a row for each mark: plain CSV, and those of Fiji and napari."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import Path
from typing import Literal, NamedTuple

from cyctrack.data.marks import PIXEL_CENTRE, Mark
from cyctrack.errors import InputError
from cyctrack.io.points import deeplabcut
from cyctrack.io.points.cells import NUMBER, Row, Table, heading, tidy

COLUMNS = {
    "x": [r"((pos(ition)?|coord(inate)?|pixel) ?)?x( ?(px|pixels?|pos(ition)?|coord(inate)?))?"],
    "y": [r"((pos(ition)?|coord(inate)?|pixel) ?)?y( ?(px|pixels?|pos(ition)?|coord(inate)?))?"],
    "frame": [
        r"frame",
        r"(query |start )?frames?( ?(n[or]?|num(ber)?|index|idx|id))?",
        "t",
        r"slice( n\w?)?",
    ],
    "id": [
        "id",
        "name",
        r"track n\w?",
        "label",
        r"(point|track|marker|object)( ?(id|name))?",
        "bodypart",
    ],
    "visible": ["(is )?visible", "(is )?(occluded|hidden)", "visibility"],
}
"""The headings of each column, best first."""
FIJI_COLUMN = re.compile(
    r"%?Area|Mean|StdDev|Mode|Min|Max|Median|[XY]M|B[XY]|Perim\.|Circ\.|Feret|(Raw)?IntDen|Ch"
    r"|Counter|Slice( n.{1,2})?"
)
"""Headings that only Fiji spells so. `Frame` and `Label` are anyone's."""
FIJI_SUMMARY = {"Mean", "SD", "Min", "Max"}
"""The labels of the rows that Fiji's Summarize adds."""
MANUAL_TRACKING = re.compile(r"track n\w?,slice n\w?,x,y")
"""Headings that are this Fiji plugin's, whatever has saved them since."""
NAPARI_TRACKS = ["track_id", "t", "y", "x"]


class Layout(NamedTuple):
    """Which column is which, and whose conventions they follow."""

    x: int | None
    y: int | None
    frame: int | None
    name: int | None
    seen: int | None
    tool: Literal["Fiji", "napari"] | None = None


def _is_header(row: Row, delimiter: str) -> bool:
    # A title such as "points in x and y" is no header of a table that has delimiters.
    if delimiter == " " and len(row.cells) > len(COLUMNS):
        return False
    headings = [heading(cell) for cell in row.cells]
    if "axis 1" in headings or deeplabcut.is_header(row):
        return True
    return all(any(re.fullmatch(COLUMNS[axis][0], name) for name in headings) for axis in "xy")


def _column(header: Row, kind: str) -> int | None:
    for pattern in COLUMNS[kind]:
        found = [i for i, cell in enumerate(header.cells) if re.fullmatch(pattern, heading(cell))]
        if len(found) > 1:
            raise InputError(f"{header.where}: more than one column could be {kind}")
        if found:
            return found[0]
    return None


def _is_fijis(table: Table, header: Row, frame: int | None) -> bool:
    """Fiji heads its row numbers with one space, where R and pandas have nothing."""
    if MANUAL_TRACKING.search(",".join(map(heading, header.cells))):
        return True
    spelled = frame is None or re.fullmatch(r"Frame|Slice( n.{1,2})?", header.cells[frame])
    if not ({"X", "Y"} <= set(header.cells) and spelled):
        return False
    if header.cells[0]:
        return any(map(FIJI_COLUMN.fullmatch, header.cells))
    return bool(re.match(r'"? ', next(islice(table.lines(), header.line - 1, None))))


def _layout(table: Table, header: Row) -> Layout:
    headings = [heading(cell) for cell in header.cells]
    x, y, frame, name, seen = (_column(header, kind) for kind in COLUMNS)
    if axes := [index for index, text in enumerate(headings) if re.fullmatch(r"axis \d", text)]:
        if len(axes) not in (2, 3):
            raise InputError(f"{header.where}: expected napari axes (y, x) or (t, y, x)")
        *times, y, x = sorted(axes, key=headings.__getitem__)
        return Layout(x, y, times[0] if times else None, name, seen, "napari")
    if header.cells == NAPARI_TRACKS:
        return Layout(x, y, frame, name, seen, "napari")
    if _is_fijis(table, header, frame):
        if name is None or headings[name] == "label":  # which is the image's name
            name = None if header.cells[0] else 0
        return Layout(x, y, frame, name, seen, "Fiji")
    if frame is None and (timed := [h for h in headings if re.match(r"time|sec|t |.*frame", h)]):
        raise InputError(f"{header.where}: cannot use '{timed[0]}'; give a column named frame")
    if frame is not None and headings[frame].startswith("slice"):
        raise InputError(
            f"{header.where}: '{header.cells[frame]}' may count from 0 or 1, since the table is "
            "not as Fiji saves it; give Fiji's own file, or a column named frame that counts from 0"
        )
    if name is None and not header.cells[0]:  # R's and pandas' row names, unless they only count
        name = next((0 for row in islice(table.rows(), 1) if not NUMBER.match(row.cell(0))), None)
    return Layout(x, y, frame, name, seen)


def _truth(row: Row, column: int) -> bool:
    cell = re.sub(r"[.,]0*$", "", tidy(row.cell(column)).casefold())
    if cell not in ("1", "true", "yes", "0", "false", "no"):
        raise InputError(f"{row.where}: expected 1 or 0 for visibility, not '{row.cell(column)}'")
    return cell in ("1", "true", "yes")


def _with_header(table: Table, header: Row, layout: Layout) -> Iterator[Mark]:
    x, y, frame, name, seen, tool = layout
    number, fiji = table.numbers([x, y]), tool == "Fiji"
    area = header.cells.index("Area") if fiji and "Area" in header.cells else None
    means_visible = "visib" in heading(header.cell(seen))
    rows = (row for row in table.rows() if not (fiji and FIJI_SUMMARY.intersection(row.cells[:2])))
    total = 0.0
    for count, row in enumerate(rows, 1):
        is_sum = count > 2 and row.cells[0].casefold() in ("total", "sum")
        is_sum &= row.cell(seen) not in ("0", "1")  # which is a point of that name
        if is_sum and math.isclose(number(row, x, "x"), total, rel_tol=1e-4):
            continue  # a spreadsheet's
        if len(row.cells) > len(header.cells):
            raise InputError(
                f"{row.where}: has {len(row.cells)} cells but the header has {len(header.cells)}; "
                "decimal commas need quotes, or semicolons between the columns"
            )
        # Fiji gives a region's centroid in our coordinates, but a point as its pixel's indices.
        shift = PIXEL_CENTRE if tool and not re.search("[1-9]", tidy(row.cell(area))) else 0
        visible = seen is None or _truth(row, seen) == means_visible
        try:
            xy = number(row, x, "x") + shift, number(row, y, "y") + shift
            total += xy[0] - shift
        except InputError:
            if visible:
                raise
            xy = 0, 0
        index = None if frame is None else number(row, frame, "frame") - fiji
        if fiji and index == -1:
            raise InputError(
                f"{row.where}: has frame 0, but its columns are Fiji's, which count from 1; "
                "if it is not Fiji's table, name them frame, x and y, in lower case"
            )
        label = str(count) if fiji and name is None else row.name(name)
        if tool:  # whose ids are counts, which may have been saved again as floats
            label = re.sub(r"^(\d+)[.,]0+$", r"\1", label)
        yield Mark(row.where, *xy, index, label or None, visible)


def _without_header(table: Table) -> Iterator[Mark]:
    def is_title(row: Row) -> bool:
        return len(row.cells) == 1 and not NUMBER.match(row.cells[0])

    number = table.numbers([0, 1])
    for index, row in enumerate(dropwhile(is_title, table.rows())):
        if index == 0 and not any(NUMBER.match(tidy(cell)) for cell in row.cells):
            found = ", ".join(map(row.name, range(min(len(row.cells), 8))))
            raise InputError(f"{row.where}: needs columns named x and y, in pixels; found {found}")
        if len(row.cells) != 2:
            raise InputError(
                f"{row.where}: {len(row.cells)} columns without a header are ambiguous; "
                "add a header row that names them, such as frame,x,y or x,y,id"
            )
        yield Mark(row.where, number(row, 0, "x"), number(row, 1, "y"))


def read_table(path: Path, tell: Callable[[str], None]) -> Iterator[Mark]:
    """The marks in delimited text. `tell` hears of another tool's conventions."""
    table = Table(path, _is_header)
    if table.header is None:
        return _without_header(table)
    if deeplabcut.is_header(table.header):
        return deeplabcut.read_csv(table, tell)
    layout = _layout(table, table.header)
    if layout.tool:
        frames = "slices and frames count from 1, and " if layout.tool == "Fiji" else ""
        tell(f"Read {path} as {layout.tool}'s table: {frames}0.5 is added to pixel indices")
    return _with_header(table, table.header, layout)


def holds_only_marks(path: Path) -> bool:
    """Whether this is a plain table with no title, comment or column that marks do not keep."""
    with suppress(InputError):
        table = Table(path, _is_header)
        if header := table.header:
            layout = _layout(table, header)
            if layout.tool or not set(range(len(header.cells))) <= set(layout):
                return False
        marks = sum(1 for _ in read_table(path, lambda _: None))
        return marks == sum(1 for _ in table.all_rows()) - bool(header)
    return False
