"""Reading pickles without running anything in them.

Even numpy's own constructors are not exposed: given a forged dtype they would read bytes as
pointers. The file gets stand-ins that build plain arrays and nothing else.
"""

import math
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from cyctrack.errors import InputError


class _DataType:
    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biufSUO":
            raise pickle.UnpicklingError(f"it holds an array of {self.dtype}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray[Any, Any]):
    def __setstate__(self, state: Any) -> None:
        version, shape, data_type, fortran, data = state
        dtype = _dtype(data_type, objects=True)
        if dtype.hasobject and len(data) != math.prod(shape):
            raise pickle.UnpicklingError("an array's length is not the one it states")
        super().__setstate__((version, shape, dtype, fortran, data))


def _dtype(data_type: object, objects: bool = False) -> np.dtype[Any]:
    if not isinstance(data_type, _DataType) or (data_type.dtype.hasobject and not objects):
        raise pickle.UnpicklingError("an array has no usable type")
    return np.dtype(data_type.dtype.str)


def _from_buffer(data: bytes, data_type: object, shape: Any, order: Any, axes: Any = None) -> Any:
    array = np.frombuffer(data, _dtype(data_type))
    array = (
        array.reshape(shape).transpose(axes) if order == "K" else array.reshape(shape, order=order)
    )
    return array.view(_Array)


_ADMITTED: dict[tuple[str, str], object] = {
    ("numpy", "dtype"): _DataType,
    ("numpy", "ndarray"): None,
    ("mediapy", "_VideoArray"): None,  # an array subclass that video readers leave in pickles
    ("numpy._core.multiarray", "_reconstruct"): lambda *_: _Array(0),
    ("numpy._core.multiarray", "scalar"): lambda kind, data: np.frombuffer(
        data, _dtype(kind)
    ).item(),
    ("numpy._core.numeric", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): lambda text, _: str(text).encode("latin-1"),  # bytes, in protocol 2
    ("collections", "OrderedDict"): OrderedDict,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = module.replace("numpy.core", "numpy._core"), name
        if key not in _ADMITTED:
            raise pickle.UnpicklingError(f"it holds {module}.{name}")
        admitted = _ADMITTED[key]
        # A fresh wrapper, so that a file cannot set attributes on anything shared.
        return (lambda *arguments: admitted(*arguments)) if callable(admitted) else None


def unpickle(file: BinaryIO, name: str) -> Any:
    """Arrays and plain containers. Anything else is refused before it is imported or called."""
    try:
        return _Unpickler(file).load()
    except (
        pickle.UnpicklingError,
        EOFError,
        TypeError,
        ValueError,
        LookupError,
        AttributeError,
    ) as error:
        raise InputError(
            f"{name}: refused: not a pickle of arrays and plain containers ({error})"
        ) from None


def read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        return unpickle(file, str(path))
