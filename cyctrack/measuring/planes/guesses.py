"""Roughly where a plane is: by points followed from the last frame, or by searching for it."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from cyctrack.measuring.geometry import transform
from cyctrack.measuring.planes.pose import UNFORESEEN, Pose, Shifts, refit
from cyctrack.measuring.planes.pyramid import Pyramid
from cyctrack.measuring.planes.surface import MIN_CELLS, Flags, Look, Surface
from cyctrack.measuring.units import Floats

FOLLOWED_SIDE = 250
"""Points are followed on the level where the plane has about this many pixels across."""
MAX_FOLLOWED = 200
MIN_INNER = 0.25
"""Share of the trusted cells. With fewer, the plane is blank, and its points are only noise."""
FLOW = {"winSize": (15, 15), "maxLevel": 3, "minEigThreshold": 1e-5}
POINT_ERROR, POINT_REACH = 0.3, 1.0
"""In that level's pixels: of one point's step, and beyond which it is not the plane's."""
SEARCHED_PIXELS = 600_000
DISTINCT = 0.8
"""A feature's match must be this much nearer than the next best, as Lowe (2004) found."""
SEARCH_REACH = 3.0


def _consensus(cells: Floats, found: NDArray[Any], reach: float) -> tuple[Floats, Flags] | None:
    """The homography that most pairs agree on, and which do."""
    if len(cells) < MIN_CELLS:
        return None
    matrix, agreed = cv2.findHomography(cells, found, cv2.RANSAC, reach, maxIters=500)
    if matrix is None or agreed.sum() < MIN_CELLS or np.linalg.cond(matrix) > 1e10:
        return None
    inliers = agreed.ravel() > 0
    return matrix * np.sign(matrix[2] @ [*cells[inliers].mean(0), 1]), inliers


def follow_points(
    surface: Surface, last: Look, picture: Pyramid, expected: Pose, trusted: Flags
) -> Pose | None:
    """Step from the last frame by the `trusted` cells. The covariance is that of the step."""
    shown = trusted & surface.is_inner & surface.in_view(last.pose) & surface.in_view(expected)
    enough = shown.sum() >= max(MIN_CELLS, MIN_INNER * trusted.sum())
    if not enough or not (zoom := surface.zoom(last.pose, shown)):
        return None
    extent = float(np.ptp(surface.cells[shown], axis=0).mean())
    level = Pyramid.level_for(zoom * extent / FOLLOWED_SIDE)
    cells, down = surface.cells[shown][:: 1 + shown.sum() // MAX_FOLLOWED], Pyramid.to_level(level)
    starts, guesses = (
        transform(down @ pose.matrix, cells).astype(np.float32) for pose in (last.pose, expected)
    )
    pictures, flags = (
        (last.picture.bytes(level), picture.bytes(level)),
        cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    ends, found, _ = cv2.calcOpticalFlowPyrLK(*pictures, starts, guesses, flags=flags, **FLOW)  # type: ignore[call-overload]
    cells, ends = cells[found[:, 0] > 0], ends[found[:, 0] > 0]
    if not (agreed := _consensus(cells, ends, POINT_REACH)):
        return None
    matrix, inliers = agreed
    at, pixel = cells[inliers], 2**level / zoom
    shift = np.nan_to_num(transform(np.linalg.inv(matrix), ends[inliers]) - at)
    weight = np.full(len(at), (POINT_ERROR * pixel) ** -2)
    shifts = Shifts(at, shift, np.tile(np.eye(2), (len(at), 1, 1)), weight)
    return refit(np.linalg.solve(down, matrix), shifts, expected, POINT_REACH * pixel)[0]


class Search:
    """Finds the marked frame's SIFT features anywhere in a picture, at any size and turn."""

    def __init__(self, surface: Surface) -> None:
        self.surface, (width, height) = surface, surface.marked.picture.size
        self.level = Pyramid.level_for((width * height / SEARCHED_PIXELS) ** 0.5)
        self.sift = cv2.SIFT.create(3000, contrastThreshold=0.02)

    def _features(self, picture: Pyramid, mask: Any = None) -> tuple[Floats, Any]:
        points, descriptors = self.sift.detectAndCompute(picture.bytes(self.level), mask)
        return np.array([point.pt for point in points]).reshape(-1, 2), descriptors

    @cached_property
    def _marked(self) -> tuple[Floats, Any]:
        picture, pose = self.surface.marked
        matrix = Pyramid.to_level(self.level) @ pose.matrix
        mask = np.zeros(picture[self.level].shape, np.uint8)
        cv2.fillConvexPoly(mask, transform(matrix, self.surface.corners).astype(np.int32), (1,))
        xy, descriptors = self._features(picture, mask)
        return transform(np.linalg.inv(matrix), xy), descriptors

    def find(self, picture: Pyramid) -> Pose | None:
        places, wanted = self._marked
        if len(places) < MIN_CELLS:
            return None
        xy, descriptors = self._features(picture)
        if len(xy) < MIN_CELLS:
            return None
        pairs = cv2.BFMatcher().knnMatch(wanted, descriptors, 2)
        clear = [best for best, other in pairs if best.distance < DISTINCT * other.distance]
        ours, theirs = [match.queryIdx for match in clear], [match.trainIdx for match in clear]
        agreed = _consensus(places[ours], xy[theirs], SEARCH_REACH)
        return agreed and Pose(np.linalg.solve(Pyramid.to_level(self.level), agreed[0]), UNFORESEEN)
