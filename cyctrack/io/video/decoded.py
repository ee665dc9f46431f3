"""Turning PyAV's frames into upright pixels."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import av
import numpy as np
from av.sidedata.sidedata import Type as SideData
from av.video.reformatter import ColorRange, ColorTrc, Interpolation, VideoReformatter
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.io.video.contrast import Window, to_rgb
from cyctrack.io.video.source import ArrayFrame, Frame


def _perceptual_quantiser_table() -> Pixels:
    """PQ code values to ordinary ones. HLG, the other kind of HDR, is made to show as it is."""
    signal = np.linspace(0, 1, 256) ** (1 / 78.84375)
    nits = 1e4 * ((signal - 0.8359375).clip(0) / (18.8515625 - 18.6875 * signal)) ** (1 / 0.1593018)
    return np.asarray(255.5 * (nits / (nits + 100)) ** (1 / 2.2), np.uint8)


PQ_TO_SDR = _perceptual_quantiser_table()
YCGCO, BT2020, UNSPECIFIED = 8, 9, 2
SCALER_MATRICES = {0, 1, UNSPECIFIED, 4, 5, 6, 7, BT2020}
"""The colour matrices, as H.273 numbers them, that FFmpeg's scaler accepts."""
YCGCO_TO_RGB = np.array([[1, 1, 1], [-1, 1, -1], [1, 0, -1]], np.float32)
COLOUR_TAGS = ("colorspace", "color_range", "color_trc", "color_primaries", "chroma_location")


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


def rows_of(frame: av.VideoFrame) -> list[Pixels]:
    """Each plane's bytes, uncopied, top row first and with the rows' padding."""
    planes = []
    for number, plane in enumerate(frame.planes):
        data = np.frombuffer(plane, np.uint8)
        width = len(data) if number and frame.format.has_palette else abs(plane.line_size)
        planes.append(data.reshape(-1, width)[:: -1 if plane.line_size < 0 else 1])
    return planes


def first_plane(frame: av.VideoFrame) -> Pixels:
    """The first `width` bytes of each row of the first plane, uncopied: luma, in 8-bit YUV."""
    width = min(frame.width, frame.width * frame.format.padded_bits_per_pixel // 8)
    return rows_of(frame)[0][: frame.height, :width]


class Layout(NamedTuple):
    """All that a frame's conversion depends on, apart from its planes."""

    width: int
    height: int
    format: str
    colour: tuple[int, ...]

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        colour = tuple(getattr(frame, tag) for tag in COLOUR_TAGS)
        return cls(frame.width, frame.height, frame.format.name, colour)

    def filled(self, planes: Iterable[Pixels]) -> av.VideoFrame:
        frame = av.VideoFrame(self.width, self.height, self.format)
        for tag, value in zip(COLOUR_TAGS, self.colour, strict=True):
            setattr(frame, tag, value)
        for target, source in zip(rows_of(frame), planes, strict=True):
            width = min(target.shape[1], source.shape[1])
            target[:, :width] = source[:, :width]
        return frame


def copied(frame: av.VideoFrame) -> av.VideoFrame:
    """Its planes and `Layout`, and nothing else."""
    return Layout.of(frame).filled(rows_of(frame))


def settled(frame: av.VideoFrame) -> av.VideoFrame:
    """The frame as the scaler should see it: one picture, not two fields, in a matrix it knows."""
    if frame.colorspace not in SCALER_MATRICES:  # YCgCo is undone later; the rest are near BT.2020
        frame.colorspace = BT2020 if frame.colorspace > BT2020 else UNSPECIFIED
    return copied(frame) if frame.interlaced_frame else frame


def _deep_layout(frame: av.VideoFrame) -> str | None:
    """The 16-bit layout in which to read sensor data. Graded 10- and 12-bit colour is not such."""
    layout, bits = frame.format, frame.format.components[0].bits
    if layout.name.startswith(("gray", "ya")):
        return "gray16le" if bits > 8 else None
    deep = "16" in layout.name if layout.is_bayer else bits > (10 if layout.is_rgb else 12)
    graded = frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
    return "rgb48le" if deep and not graded else None


class Converter:
    """Converts the frames of one video. Scalers are slow to set up, so each thread keeps some."""

    def __init__(self, first: av.VideoFrame) -> None:
        self.orientation = Orientation.of(first)
        self.size = self.orientation.size((first.width, first.height))
        self.ycgco = first.colorspace == YCGCO and len(first.format.components) >= 3
        self.deep_layout = None if self.ycgco else _deep_layout(first)
        self.window: Window | None = None
        """For the owner to measure, if there is a `deep_layout`."""
        self._own = threading.local()
        # Stored frames are shared, and PyAV changes a frame's tags while it converts it.
        self._locks = [threading.Lock() for _ in range(31)]

    def lock(self, frame: av.VideoFrame) -> threading.Lock:
        return self._locks[id(frame) % len(self._locks)]

    def convert(self, frame: av.VideoFrame, layout: str, size: Size) -> Any:
        width, height = self.orientation.size(size)
        scaler = vars(self._own).setdefault(f"{layout} {size}", VideoReformatter())
        with self.lock(frame):
            converted = scaler.reformat(
                frame, width, height, layout, interpolation=Interpolation.BICUBIC, threads=1
            )
        pixels = converted.to_ndarray(channel_last=True)
        return self.orientation.apply(pixels.copy() if converted is frame else pixels)

    def deep(self, frame: av.VideoFrame, size: Size | None = None) -> NDArray[np.uint16]:
        return np.asarray(self.convert(frame, str(self.deep_layout), size or self.size))


@dataclass
class DecodedFrame(Frame):
    stored: av.VideoFrame
    converter: Converter

    def rgb(self, size: Size | None = None) -> Pixels:
        stored, converter = self.stored, self.converter
        size = size or converter.size
        if converter.window is not None:
            return to_rgb(converter.deep(stored, size), converter.window)
        with converter.lock(stored):
            full_range, transfer = stored.color_range == ColorRange.JPEG, stored.color_trc
        if converter.ycgco:
            planes = converter.convert(stored, "yuv444p", size) - np.array(
                [0, 128, 128], np.float32
            )
            pixels = to_rgb(planes @ YCGCO_TO_RGB, (0, 255) if full_range else (16, 235))
        else:
            pixels = np.ascontiguousarray(converter.convert(stored, "rgb24", size))
        return PQ_TO_SDR[pixels] if transfer == ColorTrc.SMPTE2084 else pixels

    def luma(self) -> Pixels:
        stored, converter = self.stored, self.converter
        if converter.window is not None:
            return ArrayFrame(self.index, self.time, self.rgb()).luma()
        layout, size = stored.format, converter.orientation.size((stored.width, stored.height))
        planar = layout.is_planar and not layout.is_rgb and layout.components[0].bits == 8
        if planar and size == converter.size and stored.planes[0].line_size > 0:
            return converter.orientation.apply(first_plane(stored))
        return np.asarray(converter.convert(stored, "gray", converter.size))
