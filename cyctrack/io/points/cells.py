"""Delimited text as people save it, read a row at a time: its header, its cells and its numbers."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cyctrack.errors import InputError
from cyctrack.io.text import from_cell

DELIMITERS = "\t;,| "
"""In order of trust: a comma may be a decimal mark, and a space may be anything."""
OWN_HEADER = "id,frame,"
"""How the tables that cyctrack writes begin. Their names may hold any other delimiter."""
HEADER_SEARCH = 50
"""Rows in which the header is looked for."""
MAX_LINE = 2**23
"""Characters: room for three columns for each of 100,000 points."""
NOT_UTF8 = 'its text encoding is not UTF-8; save it as "CSV UTF-8"'
UNDECODED = re.compile("[\udc80-\udcff]")
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
"""A number that has, or may have, thousands separators."""
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d?[.,]\d{3}")
"""One that says nothing of the decimal mark. No picture is wide enough for `412.345` to be."""


class Row(NamedTuple):
    where: str
    cells: list[str]
    line: int
    """The last line that it takes, from 1."""

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def name(self, column: int | None) -> str:
        """A cell that holds a user's own text."""
        if UNDECODED.search(cell := self.cell(column)):
            raise InputError(f"{self.where}: {NOT_UTF8}")
        return from_cell(cell)

    @property
    def is_comment(self) -> bool:
        return len(self.cells) == 1 and self.cells[0].startswith("#")


def heading(cell: str) -> str:
    return re.sub(r"[\W_]+", " ", cell.casefold()).strip()


def tidy(cell: str) -> str:
    """Full-width digits and typographic signs, spaces and apostrophes, as plain ones."""
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").replace("’", "'")


class Table:
    """A file of rows, of which none is kept in memory. `is_header` sees a row and its delimiter."""

    def __init__(self, path: Path, is_header: Callable[[Row, str], bool]) -> None:
        self.path = path
        self.header: Row | None = None
        top = [line for line in islice(self.lines(), HEADER_SEARCH) if line.strip()] or [""]
        self.is_own = top[0].startswith(OWN_HEADER)
        delimiters = "," if self.is_own else DELIMITERS
        for self.delimiter in delimiters:
            with suppress(InputError):  # a wrong delimiter can make a cell of any length
                for row in islice(self.all_rows(), HEADER_SEARCH):
                    if is_header(row, self.delimiter):
                        self.header = row
                        return
        self.delimiter = next((mark for mark in DELIMITERS if mark in top[-1].strip()), ",")

    def lines(self) -> Iterator[str]:
        # Bytes of another encoding, such as Fiji's degree sign on Windows, matter only in a name.
        with self.path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            while line := file.readline(MAX_LINE):
                if len(line) == MAX_LINE:
                    raise InputError(f"{self.path}: has a line of over {MAX_LINE:,} characters")
                yield line

    def all_rows(self) -> Iterator[Row]:
        """Those that are not blank."""
        reader = csv.reader(self.lines(), delimiter=self.delimiter, skipinitialspace=True)
        name = str(self.path)
        try:
            for raw in reader:
                cells = [cell.strip() for cell in raw]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield Row(f"{name} row {reader.line_num}", cells, reader.line_num)
        except csv.Error as error:
            raise InputError(f"{name} row {reader.line_num}: {error}") from None

    def rows(self) -> Iterator[Row]:
        """Those below the header, without comments and repeats of it."""
        line, cells = (self.header.line, self.header.cells) if self.header else (0, [])
        for row in self.all_rows():
            if row.line > line and row.cells != cells and not row.is_comment:
                yield row

    def numbers(self, columns: Sequence[int | None]) -> Callable[[Row, int | None, str], float]:
        """`number(row, column, meaning)`. The cells of `columns` settle what `1,234` means."""

        @cache
        def shown_as_decimal(mark: str) -> bool | None:
            """None if no number in the table shows which the decimal mark is."""
            others = range(self.is_own, len(self.header.cells)) if self.header else ()  # not ids
            for wanted in (columns, others):
                other_is = False
                for cell in (row.cell(column) for row in self.rows() for column in wanted):
                    unclear = MAYBE_THOUSANDS if wanted is columns else GROUPED
                    if NUMBER.fullmatch(cell) and not unclear.fullmatch(cell):
                        if mark in cell:
                            return True
                        other_is |= "." in cell or "," in cell
                if other_is:
                    return False
            return None

        def is_decimal(mark: str, meaning: str) -> bool:
            usual = meaning != "frame" and mark == ("," if self.delimiter == ";" else ".")
            return usual if (shown := shown_as_decimal(mark)) is None else shown

        def number(row: Row, column: int | None, meaning: str) -> float:
            cell = tidy(row.cell(column))
            if grouped := GROUPED.fullmatch(cell):
                if not NUMBER.fullmatch(cell):
                    cell = cell.replace(grouped[1], "")
                elif not is_decimal(grouped[1], meaning) or (
                    meaning == "frame" and cell[-3:] != "000"
                ):
                    raise InputError(
                        f"{row.where}: {meaning} '{cell}' is ambiguous, since '{grouped[1]}' may "
                        "mark decimals or thousands; save it without thousands separators"
                    )
            if not NUMBER.fullmatch(cell):
                problem = f"'{row.cell(column)}' is not a number" if cell else "is empty"
                raise InputError(f"{row.where}: {meaning} {problem}")
            return float(cell.replace(",", "."))

        return number
