"""Turning PyAV's frames into upright pixels."""

import threading
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import av
import numpy as np
from av.sidedata.sidedata import Type as SideData
from av.video.reformatter import ColorTrc, Interpolation, VideoReformatter
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.io.video.contrast import Window, to_rgb
from cyctrack.io.video.source import Frame


def _perceptual_quantiser_table() -> Pixels:
    """PQ code values to ordinary ones. HLG, the other kind of HDR, is made to show as it is."""
    signal = np.linspace(0, 1, 256) ** (1 / 78.84375)
    nits = 1e4 * ((signal - 0.8359375).clip(0) / (18.8515625 - 18.6875 * signal)) ** (1 / 0.1593018)
    return np.asarray(255.5 * (nits / (nits + 100)) ** (1 / 2.2), np.uint8)


PQ_TO_SDR = _perceptual_quantiser_table()


class Orientation(NamedTuple):
    """One of the eight ways to turn and mirror a picture, applied in this order."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        """Read the display matrix, which maps stored (x, y) to (ax + cy, bx + dy)."""
        matrix = frame.side_data.get(SideData.DISPLAYMATRIX)
        if matrix is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def size(self, size: Size) -> Size:
        """The upright size of a stored picture, or the stored size of an upright one."""
        return (size[1], size[0]) if self.transpose else size

    def apply(self, pixels: NDArray[Any]) -> NDArray[Any]:
        pixels = pixels.swapaxes(0, 1) if self.transpose else pixels
        return pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]


def first_plane(frame: av.VideoFrame) -> Pixels:
    """The first `width` bytes of each row of the first plane, uncopied: luma, in 8-bit YUV."""
    plane = frame.planes[0]
    rows = np.frombuffer(plane, np.uint8).reshape(-1, abs(plane.line_size))  # type: ignore[call-overload]
    return np.asarray(rows[: frame.height, : frame.width])


def is_deep_grey(frame: av.VideoFrame) -> bool:
    return frame.format.name.startswith("gray") and frame.format.components[0].bits > 8


class Converter:
    """Converts the frames of one video. Scalers are slow to set up, so each is kept."""

    def __init__(self, first: av.VideoFrame, window: Window | None) -> None:
        self.orientation, self.window = Orientation.of(first), window
        self.size = self.orientation.size((first.width, first.height))
        self._scalers: dict[tuple[int, str, Size], VideoReformatter] = {}

    def convert(self, frame: av.VideoFrame, layout: str, size: Size) -> Any:
        width, height = self.orientation.size(size)
        scaler = self._scalers.setdefault((threading.get_ident(), layout, size), VideoReformatter())
        converted = scaler.reformat(
            frame, width, height, layout, interpolation=Interpolation.BICUBIC, threads=1
        )
        return self.orientation.apply(converted.to_ndarray())


@dataclass
class DecodedFrame(Frame):
    stored: av.VideoFrame
    converter: Converter

    def rgb(self, size: Size | None = None) -> Pixels:
        converter = self.converter
        size = size or converter.size
        if converter.window is not None:
            return to_rgb(converter.convert(self.stored, "gray16le", size), converter.window)
        pixels = np.ascontiguousarray(converter.convert(self.stored, "rgb24", size))
        return PQ_TO_SDR[pixels] if self.stored.color_trc == ColorTrc.SMPTE2084 else pixels

    def luma(self) -> Pixels:
        stored, converter = self.stored, self.converter
        if converter.window is not None:
            return self.rgb()[..., 0]
        layout, size = stored.format, converter.orientation.size((stored.width, stored.height))
        planar = layout.is_planar and not layout.is_rgb and layout.components[0].bits == 8
        if planar and size == converter.size and stored.planes[0].line_size > 0:
            return converter.orientation.apply(first_plane(stored))
        return np.asarray(converter.convert(stored, "gray", converter.size))
