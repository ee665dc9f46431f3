"""Label masks as PNG files. 0 is background."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.errors import InputError

VOID = 255
"""DAVIS marks unlabelled pixels so, and scores them as background."""
MAX_OBJECTS = 64
MIN_BLENDS = 6
"""Fewer colours without a solid patch may be thin objects, and not anti-aliasing."""
PACKING = np.array([65536, 256, 1])
"""Makes one number of red, green and blue."""
CANVAS_SHARE = 0.75
"""Of the picture's edge, that a canvas's colour fills. An animal may cover the rest."""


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


def _only_between(index: NDArray[np.intp], solid: NDArray[np.bool_]) -> bool:
    """Whether each pixel of a colour that is not `solid` has two solid ones within two pixels."""
    rows, columns = np.nonzero(~solid[index])
    near = sliding_window_view(np.pad(index, 2, "edge"), (5, 5))[rows, columns]
    lowest = np.where(solid[near], near, len(solid)).min(axis=(1, 2))
    return bool((lowest < np.where(solid[near], near, -1).max(axis=(1, 2))).all())


def _without_blends(pixels: NDArray[np.int64], coloured: bool) -> NDArray[np.int64]:
    """Give the soft edges of a painted (H, W) mask to the nearest of its flat colours."""
    values, index, counts = np.unique(pixels, return_inverse=True, return_counts=True)
    corner = pixels[:-1, :-1]
    flat = (corner == pixels[1:, :-1]) & (corner == pixels[:-1, 1:]) & (corner == pixels[1:, 1:])
    solid = np.bincount(index[:-1, :-1][flat], minlength=len(values)) > counts / 2
    numbered = not coloured and values[-1] <= MAX_OBJECTS
    painted = 1 < solid.sum() <= MAX_OBJECTS + 1 and counts[solid].sum() > 0.75 * pixels.size
    if numbered or not painted or solid.all():
        return pixels
    if (~solid).sum() < MIN_BLENDS and not _only_between(index, solid):
        return pixels
    channels = values[:, None] >> [16, 8, 0] & 255 if coloured else values[:, None]
    distances = [np.abs(channels - colour).sum(axis=1) for colour in channels[solid]]
    return values[solid][np.argmin(distances, axis=0)][index]


def _canvas(values: NDArray[np.int64]) -> int | None:
    """The value that surrounds all others in (H, W) `values`, if one does."""
    edge = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    found, counts = np.unique(edge, return_counts=True)
    surrounds = counts.max() > CANVAS_SHARE * edge.size and np.ptp(values) > 0
    return int(found[counts.argmax()]) if surrounds else None


class _Painting(NamedTuple):
    """A mask file, before its objects are numbered."""

    values: NDArray[np.int64]
    """(H, W): 0 for background, and otherwise an index, a grey level or 0xRRGGBB."""
    coloured: bool
    palette: Pixels | None = None
    """(256, 3), if the values are its indices."""

    def colours(self) -> NDArray[np.int64]:
        if self.palette is not None:
            return np.asarray((self.palette @ PACKING)[self.values] * (self.values > 0))
        return self.values if self.coloured else self.values.clip(0, 255) * 0x010101


def _from_colours(rgba: Pixels) -> _Painting:
    opaque = rgba[..., 3] > 127
    pixels = (rgba[..., :3] @ PACKING) * opaque
    pixels = pixels if pixels.any() or opaque.all() else opaque * 0xFFFFFF  # painted in black
    pixels = _without_blends(pixels, coloured=True)
    if pixels.all() and (canvas := _canvas(pixels)):
        pixels[pixels == canvas] = 0
    return _Painting(pixels, coloured=True)


def _from_indexed(image: Image.Image, path: Path) -> _Painting:
    """Indices are labels, unless a paint program chose them to save space: then colours are."""
    indices, palette = np.array(image).astype(np.int64), _default_palette()
    stated = np.reshape(image.getpalette() or [], (-1, 3))
    used = np.unique(indices)
    palette[: len(stated)] = stated
    if not (palette[used] == _default_palette()[used]).all() or "transparency" in image.info:
        rgba = np.asarray(image.convert("RGBA"))
        packed, clear = rgba[..., :3] @ PACKING, rgba[..., 3] <= 127
        blank = clear if clear.any() else packed == 0
        starts_blank = blank[indices == 0].any() if used[0] == 0 else not palette[0].any()
        if (clear & (indices > 0)).any() or (blank.any() and not starts_blank):
            return _from_colours(rgba)
        is_ramp = (palette[used] == used[:, None]).all() and used[-1] <= MAX_OBJECTS
        if blank.any() and not is_ramp and (_without_blends(packed, True) != packed).any():
            return _from_colours(rgba)
        if not blank.any() and used[0] == 0 and _canvas(indices):
            return _from_colours(rgba)
        white = (packed == 0xFFFFFF) & (indices > 0)
        if not blank.any() and used[0] == 0 and white.mean() > 0.5:
            raise InputError(
                f"{path}: is mostly white, but its index 0 is another colour, so either may be "
                "the background; make the background black or transparent"
            )
    if ((used != VOID) & (used != 0)).any():
        indices[indices == VOID] = 0
    return _Painting(indices, False, palette)


def _read(path: Path, size: Size | None) -> _Painting:
    try:
        with Image.open(path) as image:
            if size and image.size != size:
                sizes = ["x".join(map(str, pair)) for pair in (image.size, size)]
                raise InputError(f"{path}: the mask is {sizes[0]}, but the video is {sizes[1]}")
            if image.mode == "P":
                return _from_indexed(image, path)
            if len(image.getbands()) > 1:
                return _from_colours(np.asarray(image.convert("RGBA")))
            grey = np.asarray(image).astype(np.int64)
            grey[grey == image.info.get("transparency", 0)] = 0
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as a mask ({error})") from None
    grey = _without_blends(grey, coloured=False)
    if grey.all() and (white := _canvas(grey)) in (2**8 - 1, 2**16 - 1):
        grey[grey == white] = 0  # any other level may be a label
    return _Painting(grey, coloured=False)


def _palettes_agree(indexed: Sequence[_Painting]) -> bool:
    """Whether an index has one colour in all the files. A paint program numbers each afresh."""
    pairs = {
        (index, cast(Pixels, file.palette)[index].tobytes())
        for file in indexed
        for index in np.unique(file.values).tolist()
        if index
    }
    return len(pairs) == len(dict(pairs))


def read_masks(paths: Sequence[Path], size: Size | None = None) -> list[Mask]:
    """Read indexed, grey or coloured labels. Black and transparent pixels are background.

    An object has one label in them all: by its index or grey level, or by its colour if any of
    the files is coloured or their palettes disagree.
    """
    files = [_read(path, size) for path in paths]
    indexed = [file for file in files if file.palette is not None]
    coloured = any(file.coloured for file in files) or not _palettes_agree(indexed)
    planes = [file.colours() if coloured else file.values for file in files]
    values, palette = reduce(np.union1d, planes, np.zeros(1, np.int64)), _default_palette()
    if len(values) > MAX_OBJECTS + 1 and (coloured or len(indexed) < len(files)):
        raise InputError(
            f"{', '.join(map(str, paths))}: has {len(values)} different values, so it is not a "
            f"label mask; paint one flat colour per object, for up to {MAX_OBJECTS} objects"
        )
    if coloured:
        palette[: len(values)] = values[:, None] >> [16, 8, 0] & 255
    elif len(indexed) == len(files) or values[-1] < VOID:
        for number, file in enumerate(indexed):
            own = np.unique(file.values) if number else slice(None)
            palette[own] = cast(Pixels, file.palette)[own]
        return [Mask(plane.astype(np.uint8), palette) for plane in planes]
    return [Mask(np.searchsorted(values, plane).astype(np.uint8), palette) for plane in planes]


def read_mask(path: Path, size: Size | None = None) -> Mask:
    return read_masks([path], size)[0]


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
