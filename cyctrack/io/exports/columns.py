"""Named columns as a CSV, in which what is not known is an empty cell."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.files import atomic_path
from cyctrack.io.text import csv_line

CELLS_AT_ONCE = 200_000


def write_columns(columns: Mapping[str, NDArray[Any]], path: Path, digits: int = 7) -> None:
    """Only the first column may hold text."""
    labels, *numbers = columns.values()
    # Times keep their microseconds for a day.
    layout = "".join(f",%.{11 if name == 'time' else digits}g" for name in list(columns)[1:]) + "\n"
    step = 1 + CELLS_AT_ONCE // len(columns)
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        file.write(csv_line(columns))
        for first in range(0, len(labels), step):
            rows = np.column_stack([column[first : first + step] for column in numbers]) + 0.0
            for label, row in zip(labels[first : first + step], rows.tolist(), strict=True):
                file.write(csv_line([str(label)])[:-1] + (layout % tuple(row)).replace("nan", ""))
