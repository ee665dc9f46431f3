"""The plane as cells of texture, and aligning those between two frames.

Each cell is compared on its own, whatever its brightness and contrast, so that shadows do no harm
and whatever covers some cells leaves the others untouched.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from cyctrack.data.coordinates import Size
from cyctrack.errors import InputError
from cyctrack.measuring.geometry import normaliser, transform
from cyctrack.measuring.planes.pose import UNFORESEEN, Pose, Shifts, refit
from cyctrack.measuring.planes.pyramid import Pyramid
from cyctrack.measuring.units import Floats

CELLS = 400
MIN_CELLS = 8
"""Twice what a homography needs, so that they can be seen to agree."""
MIN_SPACING = 3
PATCH = 13
"""Samples along a cell's side."""
RIM, INSET = 3, 1.5
"""Samples beyond the outline that a cell on it sees, and within it that any other is spared.
Cells on the outline hold a blank sheet, but only across it: along it they see the background."""
FINEST = 700
"""Samples across the plane, at most. Larger pictures of it seldom hold finer detail."""
EDGE_WORTH = 0.05
"""Of a corner's, in choosing where in its square of the grid each cell lies."""
BLANK = 1e-3
"""Texture under this is a step of one grey level."""
GRAIN, FAINT = 0.7, 0.15
"""Grey levels, and levels per sample, that count as noise even where a codec has frozen them."""
UNLIKE, ALIKE = 0.3, 0.65
"""Correlation of two patches' gradients from which a cell starts to count, and matches."""
AGREES = 0.5
"""Samples from where the pose puts it, within which a cell matches."""
INDEPENDENT, MIN_ERROR = 8, 0.05
"""A patch's noise is that of so few samples, and its place never surer than so many samples."""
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


def _inward(corners: Floats) -> Floats:
    """(4, 2) unit normals of the sides that start at each of the convex (4, 2) corners."""
    sides = np.roll(corners, -1, 0) - corners
    normals = sides[:, ::-1] * [-1, 1] / np.linalg.norm(sides, axis=1, keepdims=True)
    return np.asarray(normals * np.sign(normals[0] @ (corners[2] - corners[0])))


def _depth_inside(corners: Floats, xy: NDArray[Any]) -> NDArray[Any]:
    """How far (..., 2) points are inside the outline; negative outside."""
    sides = zip(_inward(corners), corners, strict=True)
    return np.asarray(np.minimum.reduce([xy @ way - way @ start for way, start in sides]))


def _outline_cells(corners: Floats, spacing: float, size: Size) -> tuple[Floats, Floats]:
    """(K, 2) pixels along the outline's part in the picture, and its (K, 2) normals there."""
    ends = np.roll(corners, -1, 0)
    counts = np.ceil(np.linalg.norm(ends - corners, axis=1) / spacing).astype(int)
    shares = np.concatenate([(np.arange(count) + 0.5) / count for count in counts])[:, None]
    cells = corners.repeat(counts, 0) + shares * (ends - corners).repeat(counts, 0)
    shown = ((cells > 0) & (cells < size)).all(1)
    return cells[shown], _inward(corners).repeat(counts, 0)[shown]


def _inner_cells(picture: Pyramid, corners: Floats, spacing: float, level: int) -> Floats:
    """(K, 2) pixels: the best-textured place in each square of a grid over the plane."""
    outline = transform(Pyramid.to_level(level), corners)
    low, high = outline.min(0).clip(0).astype(int), np.ceil(outline.max(0)).astype(int) + 1
    region = picture[level][low[1] : high[1], low[0] : high[0]]
    values = cv2.cornerEigenValsAndVecs(region, 7, 3)[..., :2]
    texture = np.minimum(*values.T).T + EDGE_WORTH * np.maximum(*values.T).T
    places = np.stack(np.indices(region.shape)[::-1], -1) + low
    texture[_depth_inside(outline, places) < PATCH // 2] = 0
    side = round(spacing / 2**level)
    texture = np.pad(texture, [(0, -length % side) for length in texture.shape])
    squares = texture.reshape(len(texture) // side, side, -1, side).swapaxes(1, 2)
    squares = squares.reshape(*squares.shape[:2], -1)
    row, column = np.nonzero(squares.max(2) > BLANK)
    down, across = np.divmod(squares.argmax(2)[row, column], side)
    cells = np.column_stack([column * side + across, row * side + down]) + low
    return transform(np.linalg.inv(Pyramid.to_level(level)), cells)


def _planes(patches: NDArray[Any], known: NDArray[Any]) -> NDArray[Any]:
    """(K, 3, PATCH²): (K, PATCH + 2, PATCH + 2) patches and their gradients, less their means."""
    across = (patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]) / 2
    down = (patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]) / 2
    planes = np.stack([patches[:, 1:-1, 1:-1], across, down], 1).reshape(len(patches), 3, -1)
    planes -= planes @ known.swapaxes(1, 2) / known.sum(2, keepdims=True).clip(1)
    return np.asarray(planes * known)


def _compare(
    before: NDArray[Any], now: NDArray[Any], ways: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The shift in samples, firmness, weight and likeness of each of K pairs of patches.

    (K, 2, 2) `ways` project onto the directions in which each is to be believed.
    """
    valid = np.isfinite(before + now)
    whole = valid[:, 1:-1, 2:] & valid[:, 1:-1, :-2] & valid[:, 2:, 1:-1] & valid[:, :-2, 1:-1]
    known = whole.reshape(len(whole), 1, -1).astype(np.float32)
    planes = np.concatenate([_planes(np.where(valid, each, 0), known) for each in (before, now)], 1)
    counts = known.sum((1, 2)).astype(float)
    products = planes @ planes.swapaxes(1, 2) / counts.clip(1)[:, None, None]
    powers = np.einsum("kii->ki", products).reshape(-1, 2, 3)
    slopes = powers[..., 1:].sum(2) + FAINT**2
    likeness = (products[:, 1, 4] + products[:, 2, 5]) / np.sqrt(slopes.prod(1))
    likeness *= counts > PATCH**2 / 4
    gains = 1 / np.sqrt(powers[..., 0] + FAINT**2)
    # The difference at equal contrast, and the mean gradient, with which a step is second-order.
    mix = np.array([[1, 0, 0, -1, 0, 0], [0, 0.5, 0, 0, 0.5, 0], [0, 0, 0.5, 0, 0, 0.5]])
    mix = mix * gains.repeat(3, 1)[:, None]
    normal = mix @ products @ mix.swapaxes(1, 2)
    tensor, pull = ways @ normal[:, 1:, 1:] @ ways, ways @ normal[:, 1:, :1]
    energy = np.einsum("kii->k", tensor)[:, None, None] / 2 + 1e-9
    shift = np.linalg.solve(tensor + 0.01 * energy * np.eye(2), pull)
    unexplained = normal[:, 0, 0] - (shift * pull).sum((1, 2)) + GRAIN**2 * gains.prod(1)
    variance = unexplained / INDEPENDENT / energy.ravel() + MIN_ERROR**2
    weight = ((likeness - UNLIKE) / (1 - UNLIKE)).clip(0) ** 2 / variance
    return shift[..., 0], tensor / energy, weight, likeness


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
        inner = _inner_cells(picture, corners, spacing, level)
        outline, normals = _outline_cells(corners, spacing, picture.size)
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
            outside = _depth_inside(self.corners, points) < least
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
        points, outside = (each[shown] for each in self._grid(step))
        before = known.picture.sample(known.pose.matrix, points, step * zooms[0])
        before[outside] = np.nan
        pose, at, shape = guess, self.cells[shown], (-1, PATCH + 2, PATCH + 2)
        overlap = max((PATCH * step / self.spacing) ** 2, 1)
        for _ in range(MAX_STEPS):
            now = picture.sample(pose.matrix, points, step * zooms[1])
            shift, firmness, weight, likeness = _compare(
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
