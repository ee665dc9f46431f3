"""Homographies, as 3x3 matrices that act on columns of (x, y, 1)."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from cyctrack.measuring.units import Floats

FLAT = 0.002
"""A triangle is a line if its height is under this share of its length: 2 px in 1000."""


def transform(homography: ArrayLike, points: ArrayLike) -> Floats:
    """(..., 3, 3) applied to (..., N, 2). Points beyond the horizon, where w <= 0, become NaN."""
    matrix, xy = np.asarray(homography, np.float64), np.asarray(points, np.float64)
    mapped = xy @ matrix[..., :2].swapaxes(-1, -2) + matrix[..., None, :, 2]
    return np.asarray(mapped[..., :2] / np.where(mapped[..., 2:] > 0, mapped[..., 2:], np.nan))


def similarity(factor: complex = 1, shift: ArrayLike = (0, 0)) -> Floats:
    """Multiply x + iy by `factor`, then add `shift`."""
    x, y = np.asarray(shift, np.float64)
    return np.array([[factor.real, -factor.imag, x], [factor.imag, factor.real, y], [0, 0, 1]])


def normaliser(points: Floats) -> Floats:
    """The map that gives (N, 2) points a mean of 0 and a spread of 1, which fits need."""
    centre = points.mean(0)
    spread = float(np.sqrt(((points - centre) ** 2).mean())) or 1
    return similarity(1 / spread, -centre / spread)


def homography_rows(source: Floats, target: Floats) -> Floats:
    """(..., 2, 8): times a homography's first eight entries, these give the (..., 2) `target`.

    With `target` where the homography puts `source`, and divided by w, they are its Jacobian.
    """
    rows = np.zeros((*source.shape, 8))
    rows[..., 0, 0:2] = rows[..., 1, 3:5] = source
    rows[..., 0, 2] = rows[..., 1, 5] = 1
    rows[..., 6:] = -target[..., :, None] * source[..., None, :]
    return rows


def fit_homography(source: Floats, target: Floats) -> Floats:
    """The least-squares map between (N, 2) points, with w = 1 at the centre of `source`."""
    before, after = normaliser(source), normaliser(target)
    source, target = transform(before, source), transform(after, target)
    entries = np.linalg.lstsq(homography_rows(source, target).reshape(-1, 8), target.ravel())[0]
    return np.asarray(np.linalg.inv(after) @ np.append(entries, 1).reshape(3, 3) @ before)


def _turn(first: Floats, second: Floats, third: Floats) -> float:
    """A triangle's signed height over its longest side."""
    (ax, ay), (bx, by) = second - first, third - first
    longest = max(ax**2 + ay**2, bx**2 + by**2, (ax - bx) ** 2 + (ay - by) ** 2)
    return float((ax * by - ay * bx) / longest) if longest else 0


def is_convex(corners: Floats) -> bool:
    """Whether (4, 2) corners go round a convex shape, either way."""
    turns = np.array([_turn(*np.roll(corners, -first, 0)[:3]) for first in range(4)])
    return bool((turns > FLAT).all() or (turns < -FLAT).all())


def fix_a_plane(points: Floats, flat: float = FLAT) -> bool:
    """Whether four of these few (N, 2) points have no three in a line."""
    return any(
        all(abs(_turn(*three)) > flat for three in combinations(four, 3))
        for four in combinations(points, 4)
    )
