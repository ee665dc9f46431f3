"""Choosing points that can be followed, spread over a picture. Lengths are working pixels."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from cyctrack.data.coordinates import Pixels

Places = NDArray[np.float32]
WINDOW = 5
BORDER = 6
"""A point nearer the picture's edge has half its surroundings missing, and soon leaves."""
WEAKEST, FLAT = 0.004, 0.1
"""A corner has this share of the picture's strong ones' texture, and more than a grey level's."""
ROUNDNESS = 0.15
"""Its weaker direction has this share of its stronger one's, or it would slide along an edge."""
PACKING = 0.8
"""Points this share of an even grid's step apart just fill a picture, so they reach all of it."""
MIN_SPACING = 3.0


class Corners:
    """The corners inside the (H, W) `region` of an (H, W, 3) picture, the strongest first."""

    def __init__(self, picture: Pixels, region: NDArray[np.bool_]) -> None:
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(np.float32)
        values = cv2.cornerEigenValsAndVecs(cv2.GaussianBlur(grey, (5, 5), 0.8), WINDOW, 3)
        strong, weak = values[..., 0], np.ascontiguousarray(values[..., 1])
        inner = np.zeros_like(region)
        inner[BORDER:-BORDER, BORDER:-BORDER] = region[BORDER:-BORDER, BORDER:-BORDER]
        peaks = inner & (weak == cv2.dilate(weak, np.ones((3, 3), np.uint8))) & (weak > FLAT)
        y, x = np.nonzero(peaks & (weak > ROUNDNESS * strong))
        order = np.argsort(-weak[y, x], kind="stable")
        if len(order):
            order = order[weak[y, x][order] > WEAKEST * np.percentile(weak[y, x], 99)]
        self.xy = np.column_stack([x, y])[order].astype(np.float32) + 0.5

    def apart_from(self, taken: Places, count: int, spacing: float) -> Places:
        """Up to `count` of them that are `spacing` from one another and from the (N, 2) `taken`."""
        free = self.xy[KDTree(taken).query(self.xy, distance_upper_bound=spacing)[0] > spacing]
        tree, blocked, chosen = KDTree(free), np.zeros(len(free), bool), []
        for index in range(len(free) if count > 0 else 0):
            if not blocked[index]:
                chosen.append(index)
                blocked[tree.query_ball_point(free[index], spacing)] = True
                if len(chosen) == count:
                    break
        return free[chosen]


def renew(
    picture: Pixels, region: NDArray[np.bool_], alive: Places, wanted: int
) -> tuple[NDArray[np.int64], Places]:
    """Which of the (N, 2) `alive`, oldest first, to end, and the (M, 2) places of new points.

    Gaps are filled first. Where points have drawn together, as in a zoom out, the younger make way.
    """
    corners = Corners(picture, region)
    spacing = max(PACKING * math.sqrt(region.sum() / wanted), MIN_SPACING)
    crowded = np.unique(KDTree(alive).query_pairs(spacing / 3, output_type="ndarray")[:, 1])
    missing = wanted - len(alive)
    new = corners.apart_from(alive, missing + len(crowded), spacing)
    ending = crowded[::-1][: max(len(new) - missing, 0)]
    while len(new) < missing and spacing > MIN_SPACING:
        spacing = max(spacing * 0.6, MIN_SPACING)
        closer = corners.apart_from(np.vstack([alive, new]), missing - len(new), spacing)
        new = np.vstack([new, closer])
    return ending, new
