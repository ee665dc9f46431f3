"""State that is kept per point."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, get_args, get_type_hints

import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass
class Rows:
    """Base of dataclasses whose fields have one row per point: tensors, other `Rows`, or None."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def apply(self, function: Callable[..., Tensor], *others: Self) -> Self:
        """The result of `function` on each tensor, and on its fellows in `others`."""
        values: dict[str, Any] = {}
        for name, own in vars(self).items():
            fellows = [getattr(other, name) for other in others]
            if isinstance(own, Rows):
                values[name] = own.apply(function, *fellows)
            else:
                values[name] = None if own is None else function(own, *fellows)
        return type(self)(**values)

    def __getitem__(self, rows: Any) -> Self:
        """Some of the points. A slice shares its memory, so updates in place reach the whole."""
        return self.apply(lambda values: values[rows])

    def __setitem__(self, rows: Any, other: Self) -> None:
        self.apply(lambda values, new: values.__setitem__(rows, new), other)

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """The points of all the parts, in order."""
        first, *rest = parts
        return first.apply(lambda *tensors: torch.cat(tensors), *rest) if rest else first

    def arrays(self, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
        for name, values in vars(self).items():
            if isinstance(values, Rows):
                yield from values.arrays(f"{prefix}.{name}")
            elif values is not None:
                yield f"{prefix}.{name}", values.cpu().numpy()

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, NDArray[Any]], prefix: str, device: torch.device
    ) -> Self | None:
        """What `arrays` stored. Only `OnDevice` rows go to `device`."""
        if not any(name.startswith(f"{prefix}.") for name in arrays):
            return None
        values: dict[str, Any] = {}
        for name, hint in get_type_hints(cls).items():
            kind, key = (get_args(hint) or [hint])[0], f"{prefix}.{name}"
            if issubclass(kind, Rows):
                values[name] = kind.from_arrays(arrays, key, device)
            else:
                home = device if issubclass(cls, OnDevice) else None
                values[name] = torch.tensor(arrays[key], device=home)
        return cls(**values)


@dataclass
class OnDevice(Rows):
    """Rows that are on the network's device. All others are on the CPU."""
