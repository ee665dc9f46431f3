"""Sources whose frames can be read in any order: arrays, TIFF stacks and folders of images."""

import math
import re
import threading
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import imageio.v3 as imageio
import numpy as np
import tifffile
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.errors import InputError
from cyctrack.io.video.contrast import Window, contrast_window, spread, to_rgb
from cyctrack.io.video.identity import array_digest, files_digest
from cyctrack.io.video.source import ArrayFrame, DamagedVideoError, Frame, Frames, Video, check_size

TIFF_SUFFIXES = {".tif", ".tiff"}
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".pgm", ".ppm", *TIFF_SUFFIXES}
UNREADABLE = (OSError, ValueError, RuntimeError, SyntaxError, EOFError, IndexError)
"""What Pillow, tifffile and imagecodecs raise on a broken picture."""


def natural_order(path: Path) -> list[Any]:
    """A sort key that puts `frame2` before `frame10`."""
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def is_image(name: str) -> bool:
    return not name.startswith(".") and Path(name).suffix.lower() in IMAGE_SUFFIXES


class Stack(Video):
    length: int
    interval = math.nan
    """Seconds between frames, if the file says."""

    def __init__(self, name: str, length: int) -> None:
        self.name, self.length, self.expected_length = name, length, length
        if not length:
            raise InputError(f"{name}: has no frames")
        first = self._checked(0)
        self.size, self.dtype = (first.shape[1], first.shape[0]), first.dtype
        check_size(name, self.size)
        self.timed = not math.isnan(self.interval)
        self.window: Window | None = None
        if first.dtype != np.uint8:
            self.window = contrast_window(self._samples())

    @abstractmethod
    def _read(self, index: int) -> NDArray[Any]:
        """(H, W) or (H, W, C), as stored."""

    def _label(self, index: int) -> str:
        return "it"

    def _checked(self, index: int) -> NDArray[Any]:
        try:
            return self._read(index)
        except InputError:
            raise
        except UNREADABLE as error:
            cause = f"{self._label(index)} cannot be read: {error}"
            raise DamagedVideoError(self.name, index, cause) from None

    def _samples(self) -> list[NDArray[Any]]:
        samples = []
        for index in spread(self.length):
            try:
                samples.append(self._checked(int(index)))
            except DamagedVideoError:  # reported when tracking gets there
                break
        return samples

    def _frame(self, index: int) -> Frame:
        image = self._checked(index)
        if image.shape[1::-1] != self.size or image.dtype != self.dtype:
            cause = (
                f"{self._label(index)} is {image.shape[1]}x{image.shape[0]} {image.dtype}, "
                f"but the first is {self.size[0]}x{self.size[1]} {self.dtype}"
            )
            raise DamagedVideoError(self.name, index, cause)
        time = self._time(index, index * self.interval)
        return ArrayFrame(index, time, to_rgb(image, self.window))

    def frames(self, start: int = 0, stop: int | None = None) -> Frames:
        yield from map(self._frame, range(self.length)[start:stop])

    def frames_backward(self, start: int, stop: int) -> Frames:
        yield from map(self._frame, reversed(range(self.length)[start:stop]))

    def count(self) -> int:
        return self.length

    def _own_times(self, start: int, stop: int | None) -> NDArray[np.float64]:
        return np.asarray(np.arange(self.length)[start:stop] * self.interval, np.float64)

    def excerpt(self, position: float, count: int, size: Size) -> list[Pixels]:
        start = int(position * max(self.length - count + 1, 0))
        return [frame.rgb(size) for frame in self.frames(start, start + count)]


class ArrayVideo(Stack):
    """A (T, H, W, 3) uint8 array, in memory or mapped from a `.npy` file."""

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


class ImageFolder(Stack):
    def __init__(self, name: str, files: list[Path]) -> None:
        self.files = sorted(files, key=natural_order)
        if not self.files:
            raise InputError(f"{name}: this folder has no images to use as frames")
        super().__init__(name, len(self.files))

    @cached_property
    def identity(self) -> str:
        return files_digest(self.files)

    def _label(self, index: int) -> str:
        return self.files[index].name

    def _read(self, index: int) -> NDArray[Any]:
        path = self.files[index]
        if path.suffix.lower() not in TIFF_SUFFIXES:
            return imageio.imread(path, index=0, plugin="pillow", rotate=True)
        with tifffile.TiffFile(path) as file:
            if len(file.pages) > 1 and len(self.files) > 1:
                raise InputError(f"{path}: is a stack of its own; name it instead of its folder")
            return _page_pixels(file.pages[0])


def _page_pixels(page: Any) -> NDArray[Any]:
    key, pixels = page.keyframe, page.asarray()
    if key.photometric == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "ub":
        pixels = ~pixels
    return np.moveaxis(pixels, 0, -1) if key.axes == "SYX" else np.asarray(pixels)


class TiffStack(Stack):
    """A multi-page TIFF. The channels of a hyperstack become red, green and blue."""

    def __init__(self, path: Path) -> None:
        self.path, self.file, self._lock = path, tifffile.TiffFile(path), threading.Lock()
        series = self.file.series[0]
        key = series.keyframe
        check_size(str(path), (key.imagewidth, key.imagelength))
        axes = dict(zip(series.axes, series.shape[: -key.ndim], strict=False))
        if len(axes.keys() - {"C"}) > 1:
            raise InputError(
                f"{path}: has axes {series.axes} of {series.shape}; "
                "save one plane, or a projection, for each time point"
            )
        self.pages: Any = series
        if not axes:  # written a page at a time, which makes each page a series
            self.pages = [page for page in self.file.pages if page.shape == key.shape]
        elif series.is_truncated:  # ImageJ's files over 4 GB list only their first page
            self.pages = tifffile.memmap(path, mode="r").reshape(-1, *key.shape)
        self.order = np.arange(math.prod(axes.values()) if axes else len(self.pages))[:, None]
        if "C" in axes and len(axes) > 1:
            self.order = np.moveaxis(self.order.reshape(*axes.values()), list(axes).index("C"), 1)
        metadata = self.file.imagej_metadata or {}
        if metadata.get("tunit", "sec") in ("s", "sec"):
            self.interval = float(metadata.get("finterval") or math.nan)
        super().__init__(str(path), len(self.order))

    @cached_property
    def identity(self) -> str:
        return files_digest([self.path])

    def _checked(self, index: int) -> NDArray[Any]:
        with self._lock:
            return super()._checked(index)

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()

    def _read(self, index: int) -> NDArray[Any]:
        pages = [self.pages[int(page)] for page in self.order[index, :3]]
        if any(page is None for page in pages):
            raise EOFError("the file ends early")
        planes = [page if isinstance(page, np.ndarray) else _page_pixels(page) for page in pages]
        if len(planes) == 1:
            return planes[0]
        return np.stack([*planes, planes[0]][:3], axis=-1)
