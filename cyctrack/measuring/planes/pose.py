"""Where a plane is on one frame, how well that is known, and fitting it to shifts of its cells.

Plane coordinates are the marked frame's, scaled so that the cells have a spread of 1. A change of
pose is a homography of those coordinates, given by how its first eight entries differ from none.
"""

from typing import NamedTuple, Self

import numpy as np

from cyctrack.measuring.geometry import homography_rows, transform
from cyctrack.measuring.units import Floats

REWEIGHTINGS = 5
OUTLIER, MIN_TOLERANCE = 3.0, 0.1
"""A cell counts a quarter at this many times the median misfit, or this share of the reach."""
SURPRISE = 20.0
"""The chi-square at which a prior counts half, so that a wrong one yields to the pixels."""
_SIMILAR = np.array([[1, 0, 0, 0, 1, 0, 0, 0], [0, -1, 0, 1, 0, 0, 0, 0]])
UNFORESEEN = np.diag(np.square([0.005, 0.005, 0.2, 0.005, 0.005, 0.2, 0.003, 0.003]))
UNFORESEEN += 0.03**2 * _SIMILAR.T @ _SIMILAR
"""The covariance of a step that nothing measures: planes shift far more than they turn or tilt."""


class Pose(NamedTuple):
    matrix: Floats
    """(3, 3) from plane coordinates to the frame's pixels."""
    covariance: Floats
    """(8, 8)."""

    def loosened(self, covariance: Floats) -> Self:
        return self._replace(covariance=self.covariance + covariance)

    def stretch(self, at: Floats) -> Floats:
        """(K, 2, 2): pixels per plane unit, at (K, 2) plane coordinates."""
        depth = at @ self.matrix[2, :2] + self.matrix[2, 2]
        bend = transform(self.matrix, at)[:, :, None] * self.matrix[2, :2]
        return np.asarray((self.matrix[:2, :2] - bend) / depth[:, None, None])

    def error(self, at: Floats) -> Floats:
        """(K,) pixels: the standard error of where (K, 2) plane coordinates are."""
        rows = self.stretch(at) @ homography_rows(at, at)
        return np.asarray(np.sqrt(((rows @ self.covariance) * rows).sum((1, 2))))


class Shifts(NamedTuple):
    """How far K cells are from where a pose puts them, in plane coordinates."""

    at: Floats
    """(K, 2)."""
    shift: Floats
    """(K, 2)."""
    firmness: Floats
    """(K, 2, 2), of trace 2. A cell on an edge is firm across it, and says nothing along it."""
    weight: Floats
    """(K,): one over the variance."""

    def misfit(self, shift: Floats | float = 0) -> Floats:
        """(K,): how far from `shift` each is, in the directions in which it is firm."""
        left = self.shift - shift
        return np.asarray(np.sqrt(abs(np.einsum("ki,kij,kj->k", left, self.firmness, left))))


def refit(matrix: Floats, shifts: Shifts, prior: Pose, reach: float) -> tuple[Pose, Floats]:
    """The pose that most shifts from `matrix` agree on, and the (K,) misfits that it leaves.

    Shifts that are off by more than about `reach` are taken for something else's.
    """
    rows = homography_rows(shifts.at, shifts.at)
    firm = (shifts.firmness @ rows).reshape(-1, 8)
    to_prior = np.linalg.solve(matrix, prior.matrix)
    expected = (to_prior / to_prior[2, 2] - np.eye(3)).ravel()[:8]
    precision, change = np.linalg.inv(prior.covariance), np.zeros(8)
    misfit, tolerance = shifts.misfit(), reach
    for _ in range(REWEIGHTINGS):
        weight = shifts.weight / (1 + (misfit / tolerance) ** 2) ** 2
        held = precision / (1 + (change - expected) @ precision @ (change - expected) / SURPRISE)
        weighted = firm.T * weight.repeat(2)
        information = weighted @ rows.reshape(-1, 8) + held
        change = np.linalg.solve(information, weighted @ shifts.shift.ravel() + held @ expected)
        misfit = shifts.misfit(rows @ change)
        if len(near := misfit[misfit < reach]):
            tolerance = min(max(OUTLIER * float(np.median(near)), MIN_TOLERANCE * reach), reach)
    moved = matrix @ (np.eye(3) + np.append(change, 0).reshape(3, 3))
    return Pose(moved / np.linalg.norm(moved), np.linalg.inv(information)), misfit
