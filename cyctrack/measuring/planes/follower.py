"""A plane through one frame after another, in one direction from its marked frame."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cyctrack.measuring.planes.guesses import Search, follow_points
from cyctrack.measuring.planes.patches import PATCH
from cyctrack.measuring.planes.pose import UNFORESEEN, Pose
from cyctrack.measuring.planes.pyramid import Pyramid
from cyctrack.measuring.planes.surface import MIN_CELLS, Fit, Look, Surface
from cyctrack.measuring.units import Floats

MIN_SHARE, MIN_PLACES, AMPLE_SHARE = 0.06, 3, 0.4
"""Of the cells in view, and separate places, that must match, since fewer can by chance. A small
plane has few places, so there the larger share is enough."""
BETTER = 1.15
"""How much more a fit must be worth, to replace one from a likelier guess."""
ANY_SHAPE = np.eye(8) * 0.2**2
CREDIT = 20.0
"""Matches that each cell starts with, so that a wrong start does not confirm itself."""
CONTESTED, CONTEST_AGAIN = 0.7, 0.9
"""Each half gets a fit of its own when the cells that match are worth under this share of all,
and again each time that falls to this part of what it was."""
AS_BEFORE, PLENTY = 0.7, 0.2
"""No other guess is tried once this share of the last frame's matches, and of all cells, match."""
MAX_COARSENESS = 2
SEARCH_EVERY = 5
"""Frames between searches, once trouble has lasted that long. A search costs ten frames."""
JOINS_AFTER = 5
"""Frames for which a cell must move with the plane to replace those that ended."""
SELF_SUFFICIENT = 0.45
"""With this share of cells as marked, no others are needed, and they may be on something slow."""
ROUGH, EXACT = 0.2, 0.02
"""Pixels by which a step may be off, however well it fits: that of points, and that of cells."""


class Placed(NamedTuple):
    homography: Floats
    """(3, 3) from the marked frame's pixels to this one's."""
    error: Floats
    """(4,) pixels: each corner's standard error."""
    anchored: bool
    """Whether the marked frame's own pixels were found, and not only the last frame's."""


class PlaneFollower:
    def __init__(self, surface: Surface) -> None:
        self.surface, self.search = surface, Search(surface)
        self.last, self.anchor = surface.marked, surface.marked.pose
        """The last frame on which it was placed, and its last pose by the marked frame."""
        self.velocity: Floats = np.eye(3)
        self.trusted = surface.textured.copy()
        """The cells that showed the plane on the last frame."""
        self.matches, self.contested_below = surface.textured * CREDIT, CONTESTED
        """How often each cell has matched. Those that were covered when marked never do."""
        self.streak = np.zeros(len(surface.cells), int)
        self.score, self.troubled_for = float(surface.textured.sum()), 0
        self.coarsest = int(np.clip(math.log2(surface.side / PATCH), 0, MAX_COARSENESS))
        """Patches larger than the plane would say nothing more."""

    def step(self, picture: Pyramid) -> Placed | None:
        """None if the plane cannot be found."""
        surface, last, was_lost = self.surface, self.last, not self.trusted.any()
        expected = Pose(last.pose.matrix @ self.velocity, UNFORESEEN)
        step = follow_points(surface, last, picture, expected, self.trusted)
        step = step or self._step_by_edges(picture, expected)
        pixel = np.eye(8) * surface.from_marked[0, 0] ** 2
        carried = self._carry(picture, step.loosened(ROUGH**2 * pixel))
        step = (
            carried.pose.loosened(EXACT**2 * pixel) if carried else step.loosened(ROUGH**2 * pixel)
        )
        guess = step.loosened(last.pose.covariance)
        fit = self._find_mark(picture, guess, expected)
        fit = fit and self._contest(picture, fit)
        self._renew_trust(carried, fit)
        self.score = fit.score if fit else 0
        if not (fit or carried):
            self.velocity = np.eye(3)
            return None
        pose = fit.pose if fit else guess
        self.anchor = pose if fit else self.anchor
        self.velocity = np.eye(3) if was_lost else np.linalg.solve(last.pose.matrix, pose.matrix)
        self.last = Look(picture, pose)
        return Placed(pose.matrix @ surface.from_marked, pose.error(surface.corners), bool(fit))

    def _holds(self, fit: Fit) -> bool:
        shown = self.surface.in_view(fit.pose).sum()
        places = min(MIN_PLACES * fit.overlap, AMPLE_SHARE * shown)
        return bool(fit.matched.sum() >= max(MIN_CELLS, MIN_SHARE * shown, places))

    def _is_plain(self, fit: Fit) -> bool:
        shown = (self.surface.in_view(fit.pose) & self.surface.textured).sum()
        return self._holds(fit) and fit.score >= max(AS_BEFORE * self.score, PLENTY * shown)

    def _worth(self, fit: Fit) -> float:
        return float(self.matches[fit.matched].sum()) / (1 + fit.coarseness)

    def _closing_in(self, picture: Pyramid, guess: Pose) -> Iterator[Fit]:
        """Fits to the marked frame from coarse to fine. Blur or noise may leave only the coarse."""
        pose, surface = guess, self.surface
        for coarseness in range(self.coarsest, -1, -1):
            fit = surface.align(surface.marked, picture, pose, guess, coarseness)
            if self._holds(fit):
                pose = fit.pose
                yield fit

    def _guesses(self, picture: Pyramid, guess: Pose, expected: Pose) -> Iterator[Pose]:
        """The cheap and likely ones first."""
        yield guess
        tried = [guess.matrix]
        for matrix in (expected.matrix, self.anchor.matrix):
            if not any(np.allclose(matrix, other, rtol=1e-5, atol=0) for other in tried):
                tried.append(matrix)
                yield Pose(matrix, UNFORESEEN)
        self.troubled_for += 1
        due = self.troubled_for < SEARCH_EVERY or self.troubled_for % SEARCH_EVERY == 0
        if due and (found := self.search.find(picture)):
            yield found

    def _find_mark(self, picture: Pyramid, guess: Pose, expected: Pose) -> Fit | None:
        marked = self.surface.marked
        fits = [self.surface.align(marked, picture, guess, guess)]
        if self._is_plain(fits[0]):
            self.troubled_for = 0
            return fits[0]
        fits = list(filter(self._holds, fits))
        for pose in self._guesses(picture, guess, expected):
            least = 0 if pose is guess else BETTER * max(map(self._worth, fits), default=0)
            fits += [fit for fit in self._closing_in(picture, pose) if self._worth(fit) >= least]
            if any(map(self._is_plain, fits)):
                break
        return max(fits, key=self._worth, default=None)

    def _from_halves(self, picture: Pyramid, fit: Fit) -> Iterator[Fit]:
        """A fit to two motions at once is bent. One grown from a half of the plane may not be."""
        surface, loose = self.surface, Pose(fit.pose.matrix, ANY_SHAPE)
        for half in (*(surface.cells < 0).T, *(surface.cells > 0).T):
            seed = surface.align(surface.marked, picture, loose, loose, fit.coarseness, half)
            yield surface.align(surface.marked, picture, seed.pose, loose, fit.coarseness)

    def _contest(self, picture: Pyramid, fit: Fit) -> Fit:
        """Something that covered part of the marked frame may be carrying the fit away with it."""
        share = self.matches[fit.matched].sum() / (
            self.matches[self.surface.in_view(fit.pose)].sum() + 1
        )
        if share < self.contested_below:
            self.contested_below = CONTEST_AGAIN * share
            rival = max(
                filter(self._holds, self._from_halves(picture, fit)), key=self._worth, default=fit
            )
            fit = rival if self._worth(rival) > BETTER * self._worth(fit) else fit
        elif share > CONTESTED:
            self.contested_below = CONTESTED
        self.matches += fit.matched
        return fit

    def _step_by_edges(self, picture: Pyramid, expected: Pose) -> Pose:
        """Without points to follow, coarse patches bring the edges within reach of fine ones."""
        pose = expected
        for coarseness in range(self.coarsest, 0, -1) if self.trusted.any() else ():
            fit = self.surface.align(self.last, picture, pose, expected, coarseness, self.trusted)
            pose = fit.pose if self._holds(fit) else pose
        return Pose(pose.matrix, UNFORESEEN)

    def _carry(self, picture: Pyramid, guess: Pose) -> Fit | None:
        """Align to the last frame, which holds even where the plane no longer looks as marked."""
        for coarseness in range(self.coarsest + 1) if self.trusted.any() else ():
            fit = self.surface.align(self.last, picture, guess, guess, coarseness, self.trusted)
            if self._holds(fit._replace(matched=fit.matched & self.trusted)):
                return fit
        return None

    def _renew_trust(self, carried: Fit | None, fit: Fit | None) -> None:
        """Cells end when something crosses them, and join once they have moved with the plane."""
        marked = fit.matched if fit else np.zeros_like(self.trusted)
        along = carried.matched if carried else np.zeros_like(self.trusted)
        if 2 * (along & marked).sum() < marked.sum():  # the step followed something else
            along = np.zeros_like(along)
        self.streak = (self.streak + 1) * along
        if fit and marked.sum() > SELF_SUFFICIENT * self.surface.in_view(fit.pose).sum():
            along = marked
        self.trusted = marked | along & (self.trusted | (self.streak >= JOINS_AFTER))
