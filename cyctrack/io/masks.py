"""Label masks as PNG files. 0 is background."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.errors import InputError

VOID = 255
"""DAVIS marks unlabelled pixels so, and scores them as background."""
MAX_OBJECTS = 64
MIN_BLENDS = 6
"""Fewer colours without a solid patch than this are thin objects, not anti-aliasing."""


def _default_palette() -> Pixels:
    """The PASCAL VOC colours, which DAVIS uses: a label's bits are dealt out to the channels."""
    bits = np.unpackbits(
        np.arange(256, dtype=np.uint8)[:, None], axis=1, count=9, bitorder="little"
    )
    return np.asarray(np.packbits(bits.reshape(256, 3, 3), axis=1)[:, 0])


class Mask(NamedTuple):
    labels: Pixels
    """(H, W)."""
    palette: Pixels = _default_palette()
    """(256, 3)."""


def _without_blends(pixels: NDArray[np.int64], coloured: bool) -> NDArray[np.int64]:
    """Give the soft edges of a painted (H, W) mask to the nearest of its flat colours."""
    values, index, counts = np.unique(pixels, return_inverse=True, return_counts=True)
    corner = pixels[:-1, :-1]
    flat = (corner == pixels[1:, :-1]) & (corner == pixels[:-1, 1:]) & (corner == pixels[1:, 1:])
    solid = np.bincount(index[:-1, :-1][flat], minlength=len(values)) > counts / 2
    numbered = not coloured and values[-1] <= MAX_OBJECTS
    painted = 1 < solid.sum() <= MAX_OBJECTS + 1 and counts[solid].sum() > 0.75 * pixels.size
    if numbered or not painted or (~solid).sum() < MIN_BLENDS:
        return pixels
    channels = values[:, None] >> [16, 8, 0] & 255 if coloured else values[:, None]
    distances = [np.abs(channels - colour).sum(axis=1) for colour in channels[solid]]
    return values[solid][np.argmin(distances, axis=0)][index]


def read_mask(path: Path, size: Size | None = None) -> Mask:
    """Read indexed, grey or coloured labels. Black and transparent pixels are background."""
    try:
        with Image.open(path) as image:
            if size and image.size != size:
                sizes = ["x".join(map(str, pair)) for pair in (image.size, size)]
                raise InputError(f"{path}: the mask is {sizes[0]}, but the video is {sizes[1]}")
            mode, colours = image.mode, image.getpalette()
            pixels = np.array(image.convert("RGBA") if len(image.getbands()) > 1 else image)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as a mask ({error})") from None
    palette = _default_palette()
    if mode == "P":
        palette[: len(colours or []) // 3] = np.reshape(colours or [], (-1, 3))
        if ((pixels != VOID) & (pixels != 0)).any():
            pixels[pixels == VOID] = 0
        return Mask(pixels, palette)
    coloured = pixels.ndim == 3
    if coloured:
        opaque = pixels[..., 3] > 127
        pixels = (pixels[..., :3] @ [65536, 256, 1]) * opaque
        pixels = pixels if pixels.any() or opaque.all() else opaque * 0xFFFFFF  # painted in black
    pixels = _without_blends(pixels.astype(np.int64), coloured)
    values = np.union1d(pixels, [0])
    if len(values) > MAX_OBJECTS + 1:
        raise InputError(
            f"{path}: has {len(values)} different values, so it is not a label mask; "
            f"paint one flat colour per object, for up to {MAX_OBJECTS} objects"
        )
    if not coloured and values[-1] < VOID:
        return Mask(pixels.astype(np.uint8), palette)
    if coloured:
        palette[: len(values)] = values[:, None] >> [16, 8, 0] & 255
    return Mask(np.searchsorted(values, pixels).astype(np.uint8), palette)


def write_mask(mask: Mask, path: Path) -> None:
    image = Image.fromarray(mask.labels)
    image.putpalette(mask.palette.tobytes())
    image.save(path, "PNG", compress_level=3)


def tint(pixels: Pixels, mask: Mask) -> Pixels:
    """A frame with each object tinted and outlined in its colour."""
    labels = mask.labels
    edge = np.zeros(labels.shape, bool)
    for shift in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        edge |= np.roll(labels, shift, (0, 1)) != labels
    colours = Image.fromarray(labels)
    bright = mask.palette * (255 / mask.palette.max(axis=1, keepdims=True).clip(1))
    colours.putpalette(bright.astype(np.uint8).tobytes())
    opacity = np.where(edge, np.uint8(255), np.uint8(100)) * (labels > 0)
    return np.asarray(
        Image.composite(colours.convert("RGB"), Image.fromarray(pixels), Image.fromarray(opacity))
    )
