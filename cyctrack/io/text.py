"""Keeping users' text as text in spreadsheets and terminals."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable

_FORMULA = re.compile(r"'*\s*(?![-+]?\d+(\.\d+)?\Z)[-+=@]")


def _is_padded(text: str) -> bool:
    return text.strip("'") != text.strip("'").strip()


def to_cell(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula.

    Text with spaces at its ends, which a reader would trim, gets one on both sides.
    """
    if _is_padded(text):
        return f"'{text}'"
    return f"'{text}" if _FORMULA.match(text) else text


def from_cell(cell: str) -> str:
    """Undo `to_cell`."""
    if not cell.startswith("'"):
        return cell
    if _is_padded(cell) and cell.endswith("'"):
        return cell[1:-1]
    return cell[1:] if _FORMULA.match(cell) else cell


def csv_line(cells: Iterable[str]) -> str:
    """One row of text, quoted where it has to be."""
    buffer = io.StringIO()
    csv.writer(buffer).writerow(map(to_cell, cells))
    return buffer.getvalue().removesuffix("\r\n") + "\n"


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cs") else character
        for character in text
    )
