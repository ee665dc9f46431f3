"""OpenEXR pictures, through the format's own library: FFmpeg blanks what is broken, silently."""

from pathlib import Path
from typing import Any

import numpy as np
import OpenEXR
from numpy.typing import NDArray

from cyctrack.errors import InputError
from cyctrack.io.video.source import check_size

BEAUTY_LAYERS = ("", "combined", "beauty", "rgba", "rgb")
"""What renderers call the finished picture, among their other passes."""


def _picture_channels(parts: list[Any], path: Path) -> tuple[Any, list[str]]:
    """The part with the finished picture, and the names of its colours or of its brightness."""
    pictures = []
    for part in parts:
        names = set(part.channels)
        for layer in sorted({name[: name.rfind(".") + 1] for name in names}):
            is_beauty = layer[:-1].rpartition(".")[2].lower() in BEAUTY_LAYERS
            for colours in [layer + colour for colour in "RGB"], [layer + "Y"] * is_beauty:
                if colours and names.issuperset(colours):
                    pictures.append(((not is_beauty, bool(layer)), part, colours))
    if pictures:
        return min(pictures, key=lambda picture: picture[0])[1:]
    if len(names := set(parts[0].channels)) > 1:
        raise InputError(f"{path}: has no R, G and B channels, only {', '.join(sorted(names))}")
    return parts[0], list(names)


def read_exr(path: Path) -> NDArray[np.float32]:
    """(H, W, 1 or 3) linear light, over the display window: overscan is cut off."""
    stated = OpenEXR.File(str(path), header_only=True).parts
    for part in stated:
        for low, high in part.header["dataWindow"], part.header["displayWindow"]:
            check_size(str(path), tuple((high.astype(np.int64) - low + 1).tolist()))
    parts = OpenEXR.File(str(path), separate_channels=True).parts
    if len(parts) < len(stated):  # the library leaves out a part that it cannot decode
        raise ValueError("it is cut short or corrupt")
    part, names = _picture_channels(parts, path)
    (data_low, data_high), (low, high) = part.header["dataWindow"], part.header["displayWindow"]
    light = np.zeros((*(high - low + 1)[::-1], len(names)), np.float32)
    first = np.maximum(low, data_low)
    stop = np.maximum(np.minimum(high, data_high) + 1, first)

    def shared(origin: NDArray[Any]) -> tuple[slice, ...]:
        return tuple(map(slice, first - origin, stop - origin, strict=True))[::-1]

    for colour, name in enumerate(names):
        light[..., colour][shared(low)] = part.channels[name].pixels[shared(data_low)]
    return light
