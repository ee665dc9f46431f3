"""What every kind of video source provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cyctrack.data.coordinates import Box, Pixels, Size
from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError

MAX_PIXELS = 8192 * 4320
"""Per frame: 8K, in either orientation."""
FPS_RANGE = (1e-7, 1e12)
"""From a frame every few months to beyond any camera. Far outside it, times overflow."""
ENDS_EARLY = "the file ends early"


class UnreadableVideoError(InputError):
    """A file is not video that can be decoded."""


class DamagedVideoError(UnreadableVideoError):
    """Decoding broke at `frame`; the frames before it were good."""

    def __init__(self, name: str, frame: int, cause: str, resume: int | None = None) -> None:
        onward = "" if resume is None else f"; it can be read again from frame {resume} (--start)"
        super().__init__(f"{name}: the video is damaged at frame {frame} ({cause}){onward}")
        self.frame = frame
        self.resume = resume
        """The next frame that can be read, if the file lets it be numbered."""
        self.result: TrackResult | None = None
        """The tracks up to the damage, when `cyctrack.track` raises this."""


class SizeChangeError(DamagedVideoError):
    """The file may be whole, but positions would mean something else from `frame` on."""

    def __init__(self, name: str, frame: int, before: Size, after: Size) -> None:
        super().__init__(name, frame, "its size changes")
        sizes = ["x".join(map(str, size)) for size in (before, after)]
        self.args = (
            f"{name}: the picture changes size at frame {frame}, from {sizes[0]} to {sizes[1]}; "
            "split the video there, or scale it to one size",
        )


def check_size(name: str, size: Size) -> None:
    if min(size) < 1:
        raise InputError(f"{name}: its frames are empty")
    if size[0] * size[1] > MAX_PIXELS:
        raise InputError(f"{name}: {size[0]}x{size[1]} frames are past the 8K limit (8192x4320)")


def check_fps(fps: float | None) -> None:
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"fps must be a positive number, not {fps}")
    if fps is not None and not FPS_RANGE[0] <= fps <= FPS_RANGE[1]:
        raise InputError(f"fps must be from {FPS_RANGE[0]:g} to {FPS_RANGE[1]:g}, not {fps}")


def resize(pixels: Pixels, size: Size | None) -> Pixels:
    """Scale (H, W, 3) pixels as Pillow's bicubic filter does, at several times its speed."""
    if size is None or size == pixels.shape[1::-1]:
        return pixels
    import torch  # not at the top, so that a mistake in the input is reported without the wait

    image = torch.from_numpy(np.require(pixels, requirements=["C", "W"]))[None].movedim(-1, 1)
    image = torch.nn.functional.interpolate(image, size[::-1], mode="bicubic", antialias=True)
    return np.ascontiguousarray(image[0].movedim(0, -1).numpy())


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


Frames = Generator[Frame]


class Video(ABC):
    """Frames in presentation order, numbered from 0, with rotation and mirroring applied.

    Several threads may use one video at once, each with iterators of its own.
    """

    name: str
    size: Size
    expected_length: int | None = None
    """What the header claims. Good for a progress bar, never for a result."""
    length: int | None = None
    """The true number of frames, once it is known."""
    pixel_aspect = Fraction(1)
    timed = False
    """Whether the source has timestamps."""
    fps: float | None = None
    """If set, times come from this rate instead of from the source."""
    first_number: int | None = None
    """The number in the name of an image sequence's first file, such as 1001."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """A digest of the content, which a rename or a copy leaves as it is. `fps` is not in it."""

    @abstractmethod
    def count(self) -> int:
        """The number of frames, or of those before damage.

        Damage inside a picture counts once that picture has been decoded.
        """

    @abstractmethod
    def _own_times(self, start: int, stop: int | None) -> NDArray[np.float64]: ...

    def times(self, start: int = 0, stop: int | None = None) -> NDArray[np.float64]:
        """`Frame.time` of each frame from `start` up to `stop`, as far as frames have numbers."""
        times = self._own_times(start, stop)
        return (start + np.arange(len(times))) / self.fps if self.fps else times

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

    def expected_frames(self, start: int, end: int | None) -> int | None:
        """About how many frames lie from `start` to `end` inclusive, if anything says."""
        stops = self.length or self.expected_length, None if end is None else end + 1
        return min((max(stop - start, 1) for stop in stops if stop), default=None)

    def check_range(
        self, start: int, end: int | None, frame: int | None = None, where: str = ""
    ) -> None:
        """Refuse a range, or a `frame` in it, that is already known to be impossible."""
        frame = start if frame is None else frame
        if start < 0 or (end is not None and end < start):
            raise InputError(f"frames {start} to {end} are not a range: need 0 <= start <= end")
        if frame < start or (end is not None and frame > end):
            last = "the end" if end is None else end
            raise InputError(
                f"{where}frame {frame} is outside the chosen frames, {start} to {last}"
            )
        if self.length is not None and frame >= self.length:
            raise InputError(f"{where}{self.past_the_end(frame)}")

    def past_the_end(self, index: int) -> InputError:
        return InputError(
            f"{self.name}: frame {index} is past the end; "
            f"it has {self.length} frames, counted from 0"
        )

    def frame(self, index: int) -> Frame:
        self.check_range(index, None)
        for frame in self.frames(index, index + 1):
            return frame
        raise self.past_the_end(index)
