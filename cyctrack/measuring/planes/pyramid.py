"""One frame's brightness at every scale."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels
from cyctrack.measuring.units import Floats

SOFTEN = 0.7
"""Pixels of blur at full size, under which interpolation would pull towards whole pixels."""


class Pyramid:
    """Level n has a pixel for every 2**n of the frame's. Levels are made as they are needed."""

    def __init__(self, luma: Pixels) -> None:
        self.size = luma.shape[1], luma.shape[0]
        self._luma = luma
        self._levels: dict[int, NDArray[Any]] = {}

    def __getitem__(self, level: int) -> NDArray[np.float32]:
        if level not in self._levels:
            if level == 0:
                made = cv2.GaussianBlur(self._luma.astype(np.float32), (5, 5), SOFTEN)
            else:
                made = cv2.pyrDown(self[level - 1] if level > 1 else self._luma.astype(np.float32))
            self._levels[level] = made
        return self._levels[level]

    def bytes(self, level: int) -> Pixels:
        return np.asarray(cv2.convertScaleAbs(self[level]), np.uint8)

    @staticmethod
    def level_for(step: float) -> int:
        """The sharpest level that samples `step` pixels apart hardly alias."""
        return max(math.floor(math.log2(step) + 0.3), 0)

    @staticmethod
    def to_level(level: int) -> Floats:
        """(3, 3) from the frame's pixels to OpenCV's indices into that level."""
        return np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 2**level]]) / 2**level

    def sample(self, matrix: Floats, points: NDArray[np.float32], step: float) -> NDArray[Any]:
        """(K, M) at (K, M, 2) points, which `matrix` puts `step` pixels apart. NaN outside."""
        level = self.level_for(step)
        places = cv2.perspectiveTransform(points, self.to_level(level) @ matrix)
        outside = cv2.BORDER_CONSTANT, (math.nan,)
        return cv2.remap(self[level], places, None, cv2.INTER_LINEAR, None, *outside)
