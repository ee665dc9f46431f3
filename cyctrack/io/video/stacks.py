"""Sources whose frames can be read in any order, among them arrays and folders of images."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.errors import InputError
from cyctrack.io.video.contrast import contrast_window, exposure, light_to_rgb, spread, to_rgb
from cyctrack.io.video.exr import read_exr
from cyctrack.io.video.identity import array_digest, files_digest
from cyctrack.io.video.images import (
    PLATE_SUFFIXES,
    TIFF_SUFFIXES,
    UNREADABLE,
    read_image,
    tiff_colours,
)
from cyctrack.io.video.names import file_numbers, in_natural_order
from cyctrack.io.video.source import (
    ENDS_EARLY,
    ArrayFrame,
    DamagedVideoError,
    Frame,
    Frames,
    Video,
    check_size,
)

FRAMES_TRIED = 25
"""After one that cannot be read, to tell the user where to go on."""


class Stack(Video):
    linear = False
    """Whether its floating-point values are linear light, not measurements."""

    def __init__(
        self, name: str, stored: int, times: NDArray[np.float64] | None = None, cut: bool = False
    ) -> None:
        """`times` are seconds for each of the `stored` frames. A `cut` file should have more."""
        self.name, self._stored, self._cut = name, stored, cut
        self.length, self.expected_length = None if cut else stored, stored
        self._damaged: set[int] = set()
        if not stored:
            raise (
                DamagedVideoError(name, 0, ENDS_EARLY)
                if cut
                else InputError(f"{name}: has no frames")
            )
        self.timed = times is not None and bool(
            np.isfinite(times).all() and (np.diff(times) > 0).all()
        )
        self._times = (
            times - times[0] if times is not None and self.timed else np.full(stored, math.nan)
        )
        first = next(self._samples(), None)
        first = self._checked(0) if first is None else first
        self.size, self.dtype = (first.shape[1], first.shape[0]), first.dtype
        check_size(name, self.size)
        if self.linear and first.dtype.kind == "f":
            self._show = partial(light_to_rgb, gain=exposure(self._samples()))
        else:
            deep = first.dtype != np.uint8
            self._show = partial(to_rgb, window=contrast_window(self._samples()) if deep else None)

    @abstractmethod
    def _read(self, index: int) -> NDArray[Any]:
        """(H, W) or (H, W, C), as stored. Any thread may call it."""

    def _label(self, index: int) -> str:
        return "it"

    def _damage(self, index: int, cause: str, resume: int | None = None) -> DamagedVideoError:
        self._damaged.add(index)
        return DamagedVideoError(self.name, index, f"{self._label(index)} {cause}", resume)

    def _next_readable(self, index: int) -> int | None:
        for later in range(index + 1, self._stored)[:FRAMES_TRIED]:
            with suppress(*UNREADABLE):
                self._read(later)
                return later
        return None

    def _checked(self, index: int) -> NDArray[Any]:
        try:
            return self._read(index)
        except InputError:
            raise
        except UNREADABLE as error:
            cause = f"cannot be read: {error}"
        raise self._damage(index, cause, self._next_readable(index))

    def _samples(self) -> Iterator[NDArray[Any]]:
        for index in spread(self._stored):
            with suppress(DamagedVideoError):  # reported when tracking gets there
                yield self._checked(index)

    def _frame(self, index: int) -> Frame:
        image = self._checked(index)
        if image.shape[1::-1] != self.size or image.dtype != self.dtype:
            raise self._damage(
                index,
                f"is {image.shape[1]}x{image.shape[0]} {image.dtype}, "
                f"but the first is {self.size[0]}x{self.size[1]} {self.dtype}",
            )
        return ArrayFrame(index, self._time(index, float(self._times[index])), self._show(image))

    def _refuse_past_the_cut(self, stop: int | None) -> None:
        if self._cut and (stop is None or stop > self._stored):
            raise DamagedVideoError(self.name, self._stored, ENDS_EARLY)

    def frames(self, start: int = 0, stop: int | None = None) -> Frames:
        yield from map(self._frame, range(self._stored)[start:stop])
        self._refuse_past_the_cut(stop)

    def frames_backward(self, start: int, stop: int) -> Frames:
        self._refuse_past_the_cut(stop)
        yield from map(self._frame, reversed(range(self._stored)[start:stop]))

    def count(self) -> int:
        return min([self._stored, *self._damaged])

    def _own_times(self, start: int, stop: int | None) -> NDArray[np.float64]:
        return self._times[start:stop].copy()

    def excerpt(self, position: float, count: int, size: Size) -> list[Pixels]:
        start = int(position * max(self._stored - count + 1, 0))
        return [frame.rgb(size) for frame in self.frames(start, min(start + count, self._stored))]


class ArrayVideo(Stack):
    """A (T, H, W, 3) uint8 array."""

    def __init__(self, array: NDArray[Any], name: str = "video array") -> None:
        if array.ndim != 4 or array.shape[-1] != 3 or array.dtype != np.uint8:
            raise InputError(
                f"{name}: expected uint8 of shape (T, H, W, 3), not {array.dtype} {array.shape}"
            )
        self.array = array
        super().__init__(name, len(array))

    @cached_property
    def identity(self) -> str:
        return array_digest(self.array)

    def _read(self, index: int) -> NDArray[Any]:
        return np.asarray(self.array[index])


class ArrayFile(ArrayVideo):
    """A `.npy` file. Each frame is mapped anew: all that one mapping has read stays resident."""

    def __init__(self, path: Path) -> None:
        self.path = path
        super().__init__(np.lib.format.open_memmap(path, mode="r"), str(path))

    @cached_property
    def identity(self) -> str:
        return files_digest([self.path])

    def _read(self, index: int) -> NDArray[Any]:
        return np.array(np.lib.format.open_memmap(self.path, mode="r")[index])


class ImageFolder(Stack):
    def __init__(self, name: str, files: list[Path]) -> None:
        self.files = in_natural_order(files)
        if not self.files:
            raise InputError(f"{name}: this folder has no images to use as frames")
        suffix, numbers = self.files[0].suffix.lower(), file_numbers(self.files)
        self._places = dict(enumerate(self.files))
        if numbers:
            missing = numbers[-1] + 1 - numbers[0] - len(numbers)
            # A plate's frames keep their numbers round a gap, unless it has only every nth frame.
            if not missing or (suffix in PLATE_SUFFIXES and missing < len(numbers) - 1):
                self.first_number = numbers[0]
                self._places = {n - numbers[0]: f for n, f in zip(numbers, self.files, strict=True)}
        self.linear = suffix == ".exr"
        super().__init__(name, max(self._places) + 1)

    @cached_property
    def identity(self) -> str:
        return files_digest(self.files)

    def _label(self, index: int) -> str:
        path = self._places.get(index)
        return path.name if path else f"number {(self.first_number or 0) + index}"

    def _read(self, index: int) -> NDArray[Any]:
        if (path := self._places.get(index)) is None:
            raise FileNotFoundError("its file is missing")
        if path.suffix.lower() == ".exr":
            return read_exr(path)
        if path.suffix.lower() not in TIFF_SUFFIXES:
            with path.open("rb") as file:
                return read_image(file, str(path))
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            several = sum(other.shape == page.shape for other in tiff.pages[:3]) > 1
            if several or (tiff.is_stk and tiff.series[0].size > page.size):
                raise InputError(f"{path}: is a stack of its own; name it instead of its folder")
            check_size(str(path), (page.imagewidth, page.imagelength))
            return tiff_colours(page.asarray(), page)
