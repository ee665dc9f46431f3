"""Single pictures, at the depth and in the colours that they were saved with."""

import logging
import struct
import zlib
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from tifffile import PHOTOMETRIC

from cyctrack.io.video.source import check_size

TIFF_SUFFIXES = {".tif", ".tiff", ".tf2", ".tf8", ".btf", ".stk"}
PLATE_SUFFIXES = {".exr", ".dpx"}
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".pgm", ".ppm"}
IMAGE_SUFFIXES |= TIFF_SUFFIXES | PLATE_SUFFIXES
UNREADABLE = (
    OSError, ValueError, RuntimeError, SyntaxError, EOFError, LookupError, ArithmeticError,
    TypeError, struct.error, zlib.error, av.FFmpegError, Image.DecompressionBombError,
)  # fmt: skip
"""What Pillow, FFmpeg, tifffile and imagecodecs raise on a broken picture."""

# Or its remarks on a broken file are printed beside the error that names the frame.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def is_image(name: str) -> bool:
    return not name.startswith(".") and Path(name).suffix.lower() in IMAGE_SUFFIXES


def _by_ffmpeg(codec: str, data: bytes) -> NDArray[Any]:
    decoder = av.CodecContext.create(codec, "r")
    decoder.thread_count = 1
    try:
        frame: Any = [*decoder.decode(av.Packet(data)), *decoder.decode(None)][0]
    except av.FFmpegError as error:
        raise ValueError(error.strerror) from None
    return np.asarray(frame.to_ndarray(format="rgb48le"))


def read_image(file: IO[bytes], name: str) -> NDArray[Any]:
    """(H, W) or (H, W, C), upright. Not for TIFF or EXR."""
    head = file.read(256)
    file.seek(0)
    if head.startswith((b"SDPX", b"XPDS")):
        return _by_ffmpeg("dpx", file.read())
    with Image.open(file) as image:
        check_size(name, image.size)
        # Pillow keeps only the high byte of 16-bit colour.
        deep_png = image.format == "PNG" and head[24] == 16 and head[25] != 0
        deep_ppm = head.startswith(b"P6") and _ppm_peak(head) > 255
        if deep_png or deep_ppm:
            file.seek(0)
            return _by_ffmpeg("png" if deep_png else "ppm", file.read())
        upright = ImageOps.exif_transpose(image)
        as_stored = upright.mode in ("L", "RGB", "F") or upright.mode.startswith("I")
        if upright.mode == "P":  # by way of RGBA, or Pillow warns of its transparency
            upright = upright.convert("RGBA")
        return np.asarray(upright if as_stored else upright.convert("RGB"))


def _ppm_peak(head: bytes) -> int:
    words = b" ".join(line.partition(b"#")[0] for line in head.split(b"\n")).split()
    return int(words[3]) if len(words) > 3 else 255


def tiff_colours(pixels: NDArray[Any], page: Any) -> NDArray[Any]:
    """A TIFF page's stored values as (H, W) grey or (H, W, C) colour."""
    if page.imagedepth > 1:
        raise ValueError("each of its pages is a volume")
    pixels = np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels
    kind = page.photometric
    if kind == PHOTOMETRIC.MINISWHITE:
        return -pixels if pixels.dtype.kind == "f" else ~pixels
    # A deep page's palette is only the way that a microscope chose to show it.
    if kind == PHOTOMETRIC.PALETTE and page.colormap is not None and pixels.itemsize == 1:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return np.asarray(palette.astype(np.uint8)[np.atleast_3d(pixels)[..., 0].view(np.uint8)])
    if kind == PHOTOMETRIC.SEPARATED and pixels.dtype.kind == "u" and page.samplesperpixel > 3:
        paper = ~pixels[..., 3:4] / np.iinfo(pixels.dtype).max
        return np.asarray((~pixels[..., :3] * paper).round(), pixels.dtype)
    if kind == PHOTOMETRIC.YCBCR and not page.jpegtables and page.compression not in (6, 7):
        return np.asarray(
            Image.frombytes("YCbCr", pixels.shape[1::-1], pixels.tobytes()).convert("RGB")
        )
    return pixels
