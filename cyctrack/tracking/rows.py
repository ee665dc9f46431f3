"""State that is kept per point."""

from dataclasses import dataclass
from typing import Any, Self

import torch


@dataclass
class Rows:
    """Base of dataclasses whose fields are tensors with one row per point."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Any) -> Self:
        """Some of the points. A slice shares its memory, so updates in place reach the whole."""
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})

    def __setitem__(self, rows: Any, other: Self) -> None:
        for name, values in vars(self).items():
            values[rows] = getattr(other, name)

    def __add__(self, other: Self) -> Self:
        joined = {
            name: torch.cat([values, getattr(other, name)]) for name, values in vars(self).items()
        }
        return type(self)(**joined)
