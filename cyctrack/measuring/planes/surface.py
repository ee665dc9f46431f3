"""The plane as cells of texture, and aligning those between two frames."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from cyctrack.errors import InputError
from cyctrack.measuring.geometry import normaliser, transform
from cyctrack.measuring.planes.cells import depth_inside, inner_cells, outline_cells
from cyctrack.measuring.planes.patches import ALIKE, PATCH, compare
from cyctrack.measuring.planes.pose import UNFORESEEN, Pose, Shifts, refit
from cyctrack.measuring.planes.pyramid import Pyramid
from cyctrack.measuring.units import Floats

CELLS = 400
MIN_CELLS = 8
"""Twice what a homography needs, so that they can be seen to agree."""
MIN_SPACING = 3
RIM, INSET = 3, 1.5
"""Samples beyond the outline that a cell on it sees, and within it that any other is spared.
Cells on the outline hold a blank sheet, but only across it: along it they see the background."""
FINEST = 700
"""Samples across the plane, at most. Larger pictures of it seldom hold finer detail."""
AGREES = 0.5
"""Samples from where the pose puts it, within which a cell matches."""
MAX_STEPS, SETTLED = 5, 0.2
"""Alignment ends after so many steps, or once one moves the cells by under so many samples."""

NOTHING_TO_FOLLOW = "--corners: there is no texture or edge between them to follow"

Flags = NDArray[np.bool_]


class Look(NamedTuple):
    """A frame on which the plane has been placed."""

    picture: Pyramid
    pose: Pose


class Fit(NamedTuple):
    pose: Pose
    matched: Flags
    """(K,): the cells that look as they did, and are where the pose puts them."""
    coarseness: int
    overlap: float = 1
    """How many cells' patches share a pixel, and so say the same."""

    @property
    def score(self) -> float:
        """Coarse patches match more easily, and say less."""
        return int(self.matched.sum()) / (1 + self.coarseness)


class Surface:
    """The K cells inside the (4, 2) `corners` of the marked frame."""

    def __init__(self, picture: Pyramid, corners: Floats) -> None:
        frame = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * picture.size
        area = cv2.intersectConvexConvex(corners.astype(np.float32), frame.astype(np.float32))[0]
        if area < PATCH**2:
            raise InputError("--corners: too little of the plane is inside the picture")
        self.side = math.sqrt(area)
        """Pixels, of the part that the marked frame shows."""
        level = Pyramid.level_for(self.side / FINEST)
        spacing = max(self.side / math.sqrt(CELLS), MIN_SPACING)
        inner = inner_cells(picture, corners, spacing, level)
        outline, normals = outline_cells(corners, spacing, picture.size)
        cells, self.is_inner = (
            np.vstack([inner, outline]),
            np.arange(len(inner) + len(outline)) < len(inner),
        )
        self._ways = np.vstack(
            [np.tile(np.eye(2), (len(inner), 1, 1)), normals[:, None] * normals[..., None]]
        )
        if len(cells) < MIN_CELLS:
            raise InputError(NOTHING_TO_FOLLOW)
        self.from_marked = normaliser(cells)
        """(3, 3) from the marked frame's pixels to plane coordinates."""
        self.cells, self.corners = (transform(self.from_marked, xy) for xy in (cells, corners))
        self.spacing = spacing * float(self.from_marked[0, 0])
        self.finest = 2**level * float(self.from_marked[0, 0])
        self.marked = Look(picture, Pose(np.linalg.inv(self.from_marked), np.zeros((8, 8))))
        self._grids: dict[float, tuple[NDArray[np.float32], Flags]] = {}
        still = Pose(self.marked.pose.matrix, UNFORESEEN)
        self.textured = self.align(self.marked, picture, still, still).matched
        """(K,): the cells that stand out from noise."""
        if self.textured.sum() < MIN_CELLS:
            raise InputError(NOTHING_TO_FOLLOW)

    def in_view(self, pose: Pose) -> Flags:
        """(K,)."""
        xy = transform(pose.matrix, self.cells)
        return np.asarray(((xy > 0) & (xy < self.marked.picture.size)).all(1))

    def zoom(self, pose: Pose, cells: Flags) -> float:
        """Pixels per plane unit at those cells; 0 if the plane would be seen from behind."""
        return math.sqrt(max(np.median(np.linalg.det(pose.stretch(self.cells[cells]))), 0))

    def _grid(self, step: float) -> tuple[NDArray[np.float32], Flags]:
        """Every cell's (K, M, 2) samples, and which of them are off the plane."""
        if step not in self._grids:
            offsets = (np.indices((PATCH + 2, PATCH + 2))[::-1].reshape(2, -1).T - PATCH // 2) - 1
            points = self.cells[:, None] + offsets * step
            least = np.where(self.is_inner, INSET, -RIM)[:, None] * step
            outside = depth_inside(self.corners, points) < least
            self._grids[step] = points.astype(np.float32), outside
        return self._grids[step]

    def align(
        self,
        known: Look,
        picture: Pyramid,
        guess: Pose,
        prior: Pose,
        coarseness: int = 0,
        voters: Flags | None = None,
    ) -> Fit:
        """Improve a `guess` that is within about 2**coarseness pixels, by `voters` or by all."""
        matched, shown = np.zeros(len(self.cells), bool), self.in_view(guess)
        shown &= self.in_view(known.pose)
        zooms = [self.zoom(pose, shown) for pose in (known.pose, guess) if shown.any()]
        if shown.sum() < MIN_CELLS or min(zooms) < PATCH / 4:
            return Fit(guess, matched, coarseness)
        # Neither picture may be sampled more finely than its pixels, or it would look the softer.
        half_octaves = max(round(-2 * math.log2(self.finest * min(zooms))), 0)
        step = self.finest * 2 ** (half_octaves / 2 + coarseness)
        grid, outside = self._grid(step)
        points = grid[shown]
        before = known.picture.sample(known.pose.matrix, points, step * zooms[0])
        before[outside[shown]] = np.nan
        pose, at, shape = guess, self.cells[shown], (-1, PATCH + 2, PATCH + 2)
        overlap = max((PATCH * step / self.spacing) ** 2, 1)
        for _ in range(MAX_STEPS):
            now = picture.sample(pose.matrix, points, step * zooms[1])
            shift, firmness, weight, likeness = compare(
                before.reshape(shape), now.reshape(shape), self._ways[shown]
            )
            weight *= 1 if voters is None else voters[shown]
            shifts = Shifts(at, shift * step, firmness, weight / step**2 / overlap)
            moved, misfit = refit(pose.matrix, shifts, prior, step)
            travel = transform(np.linalg.solve(pose.matrix, moved.matrix), at) - at
            pose = moved
            if not abs(travel).max() > SETTLED * step or not (likeness > ALIKE).any():
                break
        matched[shown] = (likeness > ALIKE) & (misfit < AGREES * step)
        return Fit(pose, matched, coarseness, overlap)
