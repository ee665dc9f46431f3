"""A table of numbers that pandas stored in HDF5, in its "fixed" or its "table" format.

pandas' own reader unpickles whatever such a file holds, and so runs any code in it.
"""

from io import BytesIO
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from cyctrack.data.marks import check_mark_count
from cyctrack.io.pickles import unpickle

Labels = list[tuple[str, ...]]
"""For each row or column, its label on each level."""
COLUMNS_PER_MARK = 3
"""x, y and likelihood."""


class DataFrame(NamedTuple):
    rows: Labels
    levels: dict[str, tuple[str, ...]]
    """For each named level of the header, every column's label."""
    values: NDArray[np.float64]
    """(rows, columns)."""


def as_text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _unpickled(node: Any, pickled: bytes) -> Any:
    return unpickle(BytesIO(pickled), node.file.filename)


def _axis(group: h5py.Group, key: str) -> Labels:
    if key in group:
        return [(as_text(label),) for label in group[key][()]]
    levels = (
        map(as_text, group[f"{key}_level{level}"][()][group[f"{key}_label{level}"][()]])
        for level in range(group.attrs[f"{key}_nlevels"])
    )
    return list(zip(*levels, strict=True))


def _block(stored: h5py.Dataset) -> Any:
    return _unpickled(stored, stored[0].tobytes()) if stored.dtype.hasobject else stored[()]


def read_data_frame(group: h5py.Group) -> DataFrame:
    """Columns come grouped by their type, as pandas stores them."""
    name = group.file.filename
    if "table" in group:
        table = group["table"]
        check_mark_count(table.size * table.dtype.itemsize // (8 * COLUMNS_PER_MARK + 8), name)
        keys = _unpickled(group, group.attrs["values_cols"])
        names = _unpickled(group, group.attrs["info"])[1]["names"]
        index: Labels = [(as_text(label),) for label in table["index"]]
        labels = [_unpickled(table, table.attrs[f"{key}_kind"]) for key in keys]
        blocks = [table[key] for key in keys]
    else:
        keys = [f"block{number}" for number in range(group.attrs["nblocks"])]
        check_mark_count(sum(group[f"{key}_values"].size for key in keys) // COLUMNS_PER_MARK, name)
        levels = range(group.attrs["axis0_nlevels"])
        names = [group[f"axis0_level{level}"].attrs["name"] for level in levels]
        index = _axis(group, "axis1")
        labels = [_axis(group, f"{key}_items") for key in keys]
        blocks = [_block(group[f"{key}_values"]) for key in keys]
    columns = [tuple(map(as_text, column)) for block in labels for column in block]
    return DataFrame(
        index,
        dict(zip(map(as_text, names), zip(*columns, strict=True), strict=True)),
        np.column_stack([np.array(block, np.float64) for block in blocks]),
    )
