"""A plane's movies: with an image pinned on it, and stabilised on it."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from cyctrack.data.coordinates import Pixels
from cyctrack.errors import InputError
from cyctrack.io.exports.painted import write_painted
from cyctrack.io.exports.pins import pin_order
from cyctrack.io.video.images import UNREADABLE
from cyctrack.io.video.source import Video

if TYPE_CHECKING:
    from cyctrack.measuring.planes.result import PlaneResult

GRID_SIDE, GRID_SQUARES = 512, 8
GRID_COLOUR = (0, 255, 120)
SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
TO_INDICES = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
"""OpenCV puts pixel centres on whole numbers."""


def read_insert(path: Path) -> Image.Image:
    """An upright RGBA image."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with Image.open(path, formats=["PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF"]) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I;16"):  # Pillow would clip it to white
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return image.convert("RGBA")
    except (*UNREADABLE, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as an image ({error})") from None


def _grid() -> Image.Image:
    """Lines on glass, with the top-left square tinted to show which way up it is."""
    cell = GRID_SIDE // GRID_SQUARES
    line = (np.arange(GRID_SIDE) + 2) % cell < 4
    grid = Image.new("RGB", (GRID_SIDE, GRID_SIDE), GRID_COLOUR)
    opacity = (line | line[:, None]).astype(np.uint8) * 220
    opacity[:cell, :cell] = opacity[:cell, :cell].clip(110)
    grid.putalpha(Image.fromarray(opacity))
    return grid


def _warp(pixels: Pixels, matrix: NDArray[Any], size: tuple[int, int], flags: int) -> Pixels:
    on_indices = TO_INDICES @ matrix @ np.linalg.inv(TO_INDICES)
    warped = np.asarray(cv2.warpPerspective(pixels, on_indices, size, flags=flags), np.uint8)
    # OpenCV also draws what is behind the camera, mirrored beyond the horizon.
    across, down, offset = (
        on_indices if flags & cv2.WARP_INVERSE_MAP else np.linalg.inv(on_indices)
    )[2]
    if (SQUARE * size @ [across, down] + offset).min() <= 0:
        warped[np.arange(size[0]) * across + np.arange(size[1])[:, None] * down <= -offset] = 0
    return warped


def write_stabilised(
    result: PlaneResult, video: Video, path: Path, advance: Callable[[], None]
) -> None:
    """Every frame, warped so that the plane stays where it is on the marked frame."""

    def paint(pixels: Pixels, at: int) -> Pixels:
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return _warp(pixels, result.homographies[at], result.size, flags)

    write_painted(result, video, paint, path, advance)


def write_preview(
    result: PlaneResult,
    video: Video,
    insert: Image.Image | None,
    path: Path,
    advance: Callable[[], None],
) -> None:
    """The video with an RGBA `insert`, or else a grid, over the plane wherever it was found."""
    order, image = pin_order(result), (insert or _grid()).convert("RGBa")
    to_marked = cv2.getPerspectiveTransform(SQUARE, result.queries[order, 1:])
    sizes: dict[tuple[int, int], Pixels] = {}

    def reduced(corners: NDArray[Any]) -> Pixels:
        """The insert, halved until it would not shimmer between these corners."""
        sides = np.linalg.norm(corners - np.roll(corners, -1, 0), axis=1).reshape(2, 2).mean(0)
        across, down = (2 ** max(round(math.log2(each)), 0) for each in image.size / sides.clip(1))
        if (across, down) not in sizes:
            size = max(image.width // across, 1), max(image.height // down, 1)
            sizes[across, down] = np.asarray(image.resize(size, Image.Resampling.BOX))
        return sizes[across, down]

    def paint(pixels: Pixels, at: int) -> Pixels:
        if not result.found[at]:
            return pixels
        layer = reduced(result.tracks[order, at])
        fitted = np.diag([1 / layer.shape[1], 1 / layer.shape[0], 1])
        matrix = result.homographies[at] @ to_marked @ fitted
        layer = _warp(layer, matrix, result.size, cv2.INTER_LINEAR)
        clear = cv2.cvtColor(~layer[..., 3], cv2.COLOR_GRAY2RGB)
        behind = cv2.multiply(pixels, clear, scale=1 / 255)
        return np.asarray(cv2.add(behind, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB)), np.uint8)

    write_painted(result, video, paint, path, advance)
