"""Keeping users' text as text in spreadsheets and terminals."""

import re
import unicodedata

_FORMULA = re.compile(r"'*\s*(?![-+]?\d+(\.\d+)?\Z)[-+=@]")


def to_cell(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_cell(cell: str) -> str:
    """Undo `to_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cs") else character
        for character in text
    )
