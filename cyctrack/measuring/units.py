"""Lengths with their units, and the lists of numbers that options give."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.errors import InputError

Floats = NDArray[np.floating[Any]]
Listed = str | Iterable[Any]
"""Values as an option gives them, `"1,2,3"`, or as a sequence, which may hold pairs."""

METRES = {
    **{"nm": 1e-9, "um": 1e-6, "μm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3},
    **{"in": 0.0254, "ft": 0.3048, "yd": 0.9144},
}
LENGTH = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\W\d_]{0,20})")


def items(values: Any) -> list[Any]:
    if isinstance(values, str):
        return values.split(",")
    return [
        leaf
        for value in (values if np.iterable(values) else [values])
        for leaf in (items(value) if np.iterable(value) and not isinstance(value, str) else [value])
    ]


def parse(option: str, values: Listed, form: str, lengths: int = 0) -> tuple[Floats, list[str]]:
    """The numbers of an option laid out as `form`, and the text of its last `lengths` values."""
    given, count = items(values), form.count(",") + 1
    try:
        numbers = np.array([float(value) for value in given[: count - lengths]])
    except TypeError, ValueError:
        numbers = np.array([math.nan])
    if len(given) != count or not np.isfinite(numbers).all():
        raise InputError(
            f"{option} {','.join(map(str, given))}: expected {form}, with a point for decimals"
        )
    return numbers, [str(value) for value in given[count - lengths :]]


def in_one_unit(option: str, lengths: Iterable[str], unit: str | None) -> tuple[Floats, str]:
    """Lengths such as `1.5m` as numbers in `unit`, or else in the first unit that they name.

    Any word is a unit, but only those of METRES convert. Zero needs none.
    """
    values = []
    unit = unit and unicodedata.normalize("NFKC", unit)  # there are two letters for "micro"
    for text in lengths:
        match = LENGTH.fullmatch(unicodedata.normalize("NFKC", text).strip())
        if not match or not math.isfinite(value := float(match[1])) or (value and not match[2]):
            raise InputError(f"{option}: '{text}' is not a length with its unit, as in 1.5m")
        unit = unit or match[2]
        if value and match[2] != unit:
            if not {match[2], unit} <= METRES.keys():
                raise InputError(
                    f"{option}: cannot turn {match[2]} into {unit}; these convert: "
                    + ", ".join(METRES)
                )
            value *= METRES[match[2]] / METRES[unit]
        values.append(value)
    return np.array(values), unit or ""
