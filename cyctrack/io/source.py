"""What every kind of video source provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cyctrack.errors import InputError

Pixels = NDArray[np.uint8]
Size = tuple[int, int]
"""Width and height."""
Box = tuple[int, int, int, int]
"""Left, top, width and height."""

MAX_PIXELS = 8192 * 4320
"""Per frame: 8K, in either orientation."""


class DamagedVideoError(InputError):
    """Decoding broke at `frame`; the frames before it were good."""

    def __init__(self, name: str, frame: int, cause: str) -> None:
        super().__init__(f"{name}: the video is damaged at frame {frame} ({cause})")
        self.frame = frame


def check_size(name: str, size: Size) -> None:
    if min(size) < 1:
        raise InputError(f"{name}: its frames are empty")
    if size[0] * size[1] > MAX_PIXELS:
        raise InputError(f"{name}: {size[0]}x{size[1]} frames are past the 8K limit (8192x4320)")


def resize(pixels: Pixels, size: Size | None) -> Pixels:
    if size is None or size == pixels.shape[1::-1]:
        return pixels
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))


@dataclass
class Frame(ABC):
    """One upright picture, converted only as far as its reader asks."""

    index: int
    time: float
    """Seconds from the source's first frame, or NaN if the source does not say."""

    @abstractmethod
    def rgb(self, size: Size | None = None) -> Pixels:
        """(H, W, 3), scaled to `size` if given."""

    @abstractmethod
    def luma(self) -> Pixels:
        """(H, W) brightness at full resolution."""

    def region(self, box: Box, size: Size) -> Pixels:
        """(h, w, 3): the part of the frame inside `box`, scaled to `size`."""
        left, top, width, height = box
        return resize(self.rgb()[top : top + height, left : left + width], size)


@dataclass
class ArrayFrame(Frame):
    pixels: Pixels
    """(H, W, 3)."""

    def rgb(self, size: Size | None = None) -> Pixels:
        return resize(self.pixels, size)

    def luma(self) -> Pixels:
        return np.asarray(Image.fromarray(self.pixels).convert("L"))


Frames = Generator[Frame, None, None]


class Video(ABC):
    """Frames in presentation order, numbered from 0, with rotation and mirroring applied."""

    name: str
    size: Size
    expected_length: int | None = None
    """What the header claims. Good for a progress bar, never for a result."""
    length: int | None = None
    """The true number of frames, once it is known."""
    pixel_aspect = Fraction(1)
    fps: float | None = None
    """If set, times come from this rate instead of from the source."""

    def _time(self, index: int, stamp: float = math.nan) -> float:
        return index / self.fps if self.fps else stamp

    @abstractmethod
    def frames(self, start: int = 0, stop: int | None = None) -> Frames:
        """Frames `start` up to, but not including, `stop`."""

    @abstractmethod
    def frames_backward(self, start: int, stop: int) -> Frames:
        """Exactly the frames of `frames(start, stop)`, last first, in bounded memory."""

    @abstractmethod
    def excerpt(self, position: float, count: int, size: Size) -> list[Pixels]:
        """Up to `count` consecutive frames of `size`, from about `position` (0..1) in the video."""

    def past_the_end(self, index: int) -> InputError:
        return InputError(
            f"{self.name}: frame {index} is past the end; "
            f"it has {self.length} frames, counted from 0"
        )

    def frame(self, index: int) -> Frame:
        for frame in self.frames(index, index + 1):
            return frame
        raise self.past_the_end(index)
