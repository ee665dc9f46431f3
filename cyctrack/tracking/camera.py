"""How the whole picture moves from one frame to the next, and whether the shot was cut."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cyctrack.data.coordinates import Pixels

Floats = NDArray[np.float32]
SIDE = 160
"""Frames are compared at the area of a square of this side. Pixels here are of that size."""
GRID = 9
"""Patches across and down. A grid weighs the picture by area, and corners by its clutter."""
FLOW = {"winSize": (11, 11), "maxLevel": 2, "criteria": (3, 8, 0.03), "minEigThreshold": 2e-4}
FITS_WITHIN = 0.6
MIN_SUPPORT = 14
"""Patches that must move as one to be the camera, and not an animal on a plain floor."""
CUT_SUPPORT = 10
CUT_CHANGE = 10.0
"""A cut leaves fewer patches than that matched, and changes the picture by more grey levels."""
GIST = 12
"""Side of the thumbnail by which a shot is recognised when it comes back."""
SAME_SHOT = 0.75
"""The correlation of two frames' gists at which it has."""


class Glance(NamedTuple):
    """As much of a frame as the camera's motion needs."""

    fine: Pixels
    """(H, W): the working frame in grey."""
    grey: Pixels
    scale: NDArray[np.float64]
    """(2,) working pixels per pixel of `grey`."""
    gist: Tensor
    """(GIST²,), of unit length and zero mean."""

    @classmethod
    def of(cls, picture: Pixels) -> Self:
        extent = np.array(picture.shape[1::-1])
        size = (extent * SIDE / np.sqrt(extent.prod())).round().clip(16, 4 * SIDE).astype(int)
        fine = np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), np.uint8)
        grey = cv2.resize(fine, size.tolist(), interpolation=cv2.INTER_AREA)
        gist = cv2.resize(grey, (GIST, GIST), interpolation=cv2.INTER_AREA).ravel()
        centred = (gist - gist.mean()).astype(np.float32)
        unit = torch.from_numpy(centred / (np.linalg.norm(centred) + 1))
        return cls(fine, np.asarray(grey, np.uint8), extent / size, unit)


class Camera(NamedTuple):
    """One step of the whole picture, in working pixels."""

    matrix: Tensor
    """(3, 3), on columns of x, y, 1."""
    cut: bool = False
    gists: tuple[Tensor, Tensor] | None = None
    """Of the frames before and after the step."""
    greys: tuple[Pixels, Pixels] | None = None
    """Those working frames."""

    def shift(self, xy: Tensor) -> Tensor:
        """(N, 2): how far the ground at (N, 2) positions moves."""
        return torch.addmm(self.matrix[:2, 2] - xy, xy, self.matrix[:2, :2].T)


STILL = Camera(torch.eye(3))


def there_and_back(
    before: Pixels, after: Pixels, starts: Floats, guesses: Floats, settings: Mapping[str, Any]
) -> tuple[Floats, Floats, Floats]:
    """Lucas-Kanade's (M, 2) ends, the (M,) misses of its way back, and the (M,) changes.

    Positions are pixel indices. A change is the grey levels by which the patches still differ.
    """
    flow: Any = partial(cv2.calcOpticalFlowPyrLK, flags=cv2.OPTFLOW_USE_INITIAL_FLOW, **settings)
    there, found, change = flow(before, after, starts, guesses.copy())
    back, returned, _ = flow(after, before, there, there - guesses + starts)
    misses = np.where((found & returned)[:, 0], np.hypot(*(back - starts).T), np.inf)
    return there, misses, change[:, 0]


def _match(before: Pixels, after: Pixels, guess: Floats) -> tuple[Floats, Floats]:
    """The (M, 2) starts and ends of the patches whose way there and back agrees."""
    steps = (np.arange(GRID, dtype=np.float32) + 0.5) / GRID
    grid = np.stack(np.meshgrid(*(steps * side for side in before.shape[::-1])), -1).reshape(-1, 2)
    there, misses, _ = there_and_back(before, after, grid, grid + guess, FLOW)
    good = misses < FITS_WITHIN
    return grid[good], there[good]


def _fit(starts: Floats, ends: Floats) -> tuple[NDArray[np.float64], int]:
    """The (3, 3) shift, turn and zoom that most of the patches share, and how many do."""
    matrix = np.eye(3)
    if len(starts) < 3:
        return matrix, 0
    fitted, inliers = cv2.estimateAffinePartial2D(starts, ends, ransacReprojThreshold=FITS_WITHIN)
    if fitted is None:
        return matrix, 0
    matrix[:2] = fitted
    return matrix, int(inliers.sum())


def camera_between(before: Glance, after: Glance) -> Camera:
    """The picture's step. Where it cannot be told, the camera is taken to be still."""
    starts, ends = _match(before.grey, after.grey, np.zeros(2, np.float32))
    (matrix, support), matched = _fit(starts, ends), len(starts)
    if support < MIN_SUPPORT:  # perhaps a jolt, beyond the patches' reach
        jolt, _ = cv2.phaseCorrelate(before.grey.astype(np.float32), after.grey.astype(np.float32))
        matrix, support = _fit(*_match(before.grey, after.grey, np.array(jolt, np.float32)))
    frames = (before.gist, after.gist), (before.fine, after.fine)
    if support < MIN_SUPPORT:
        change = cv2.norm(before.grey, after.grey, cv2.NORM_L1) / before.grey.size
        return Camera(STILL.matrix, matched < 2 * CUT_SUPPORT and change > CUT_CHANGE, *frames)
    working = np.diag([*before.scale, 1])
    working[:2, 2] = before.scale / 2
    return Camera(torch.tensor(working @ matrix @ np.linalg.inv(working)).float(), False, *frames)
