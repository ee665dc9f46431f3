"""State that is kept per point."""

from collections.abc import Iterable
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

    @classmethod
    def join(cls, parts: Iterable[Self | None]) -> Self | None:
        """The points of all the parts, in order, or None if there are none."""
        found = [vars(part) for part in parts if part]
        if not found:
            return None
        return cls(**{name: torch.cat([part[name] for part in found]) for name in found[0]})
