"""Where on a plane its cells lie: on its best texture, and along its outline."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from cyctrack.data.coordinates import Size
from cyctrack.measuring.geometry import transform
from cyctrack.measuring.planes.patches import PATCH
from cyctrack.measuring.planes.pyramid import Pyramid
from cyctrack.measuring.units import Floats

EDGE_WORTH = 0.05
"""Of a corner's, in choosing where in its square of the grid each cell lies."""
BLANK = 1e-3
"""Texture under this is a step of one grey level."""


def _inward(corners: Floats) -> Floats:
    """(4, 2) unit normals of the sides that start at each of the convex (4, 2) corners."""
    sides = np.roll(corners, -1, 0) - corners
    normals = sides[:, ::-1] * [-1, 1] / np.linalg.norm(sides, axis=1, keepdims=True)
    return np.asarray(normals * np.sign(normals[0] @ (corners[2] - corners[0])))


def depth_inside(corners: Floats, xy: NDArray[Any]) -> NDArray[Any]:
    """How far (..., 2) points are inside the outline; negative outside."""
    sides = zip(_inward(corners), corners, strict=True)
    return np.asarray(np.minimum.reduce([xy @ way - way @ start for way, start in sides]))


def outline_cells(corners: Floats, spacing: float, size: Size) -> tuple[Floats, Floats]:
    """(K, 2) pixels along the outline's part in the picture, and its (K, 2) normals there."""
    ends = np.roll(corners, -1, 0)
    counts = np.ceil(np.linalg.norm(ends - corners, axis=1) / spacing).astype(int)
    shares = np.concatenate([(np.arange(count) + 0.5) / count for count in counts])[:, None]
    cells = corners.repeat(counts, 0) + shares * (ends - corners).repeat(counts, 0)
    shown = ((cells > 0) & (cells < size)).all(1)
    return cells[shown], _inward(corners).repeat(counts, 0)[shown]


def inner_cells(picture: Pyramid, corners: Floats, spacing: float, level: int) -> Floats:
    """(K, 2) pixels: the best-textured place in each square of a grid over the plane."""
    outline = transform(Pyramid.to_level(level), corners)
    low, high = outline.min(0).clip(0).astype(int), np.ceil(outline.max(0)).astype(int) + 1
    region = picture[level][low[1] : high[1], low[0] : high[0]]
    values = cv2.cornerEigenValsAndVecs(region, 7, 3)[..., :2]
    texture = np.minimum(*values.T).T + EDGE_WORTH * np.maximum(*values.T).T
    places = np.moveaxis(np.indices(region.shape)[::-1], 0, -1) + low
    texture[depth_inside(outline, places) < PATCH // 2] = 0
    side = round(spacing / 2**level)
    texture = np.pad(texture, [(0, -length % side) for length in texture.shape])
    blocks = texture.reshape(len(texture) // side, side, -1, side).swapaxes(1, 2)
    squares = blocks.reshape(*blocks.shape[:2], -1)
    row, column = np.nonzero(squares.max(2) > BLANK)
    down, across = np.divmod(squares.argmax(2)[row, column], side)
    cells = np.column_stack([column * side + across, row * side + down]) + low
    return transform(np.linalg.inv(Pyramid.to_level(level)), cells)
