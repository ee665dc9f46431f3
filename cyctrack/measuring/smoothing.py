"""Smoothing and differentiating a track that has uneven times and gaps.

The smoothed track minimises its squared distance from the samples plus a multiple of its squared
jerk: the discrete form of Woltring's quintic spline. Constant acceleration costs nothing, so a
fall is unbiased up to its first and last frame. scipy's smoothing spline is cubic, and forces the
acceleration at both ends to zero.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dgbsv

from cyctrack.measuring.units import Floats

BAND = 3
"""Of the system that `_Smoother` solves, on each side of the diagonal."""
PERIODS = 2 ** np.arange(1, 12, 1 / 3)
"""The cutoffs to choose from, in frames per cycle."""
BARELY = 1e-3
"""A stiffness that scores as no smoothing does, for which the score is 0 / 0."""
CAUTION = 1.4
"""Cross-validation counts each degree of freedom this often, as Kim and Gu (2004) advise."""
JITTER_PERIOD = 2.5
"""Frames per cycle under which little but jitter is left of a track."""
WANDER, LEAST_WANDER, MAX_WANDER = 2.5, 0.1, 1.5
"""A tracker's error also wanders, which cross-validation takes for motion: by this many times its
jitter, plus so many pixels, up to so many (RMS). A track so near to a parabola is one."""
NEGLIGIBLE = 0.01
"""Unless that would move it by over this share of its whole motion, which may be a tremor,"""
PEAK = 4
"""or move one frame by over this many times as much, which would blunt a brief event."""


class Motion(NamedTuple):
    """(T, 2) each, and NaN where unknown."""

    position: Floats
    velocity: Floats
    acceleration: Floats
    cutoff: float
    """Hz at which smoothing halves an oscillation; infinite if there was no smoothing."""


def _stiffness(period: float) -> float:
    return (2 * math.sin(math.pi / period)) ** -6


class _Smoother:
    """Smooths M samples at once, with no link between stretches. `time` is in usual frame steps."""

    def __init__(self, time: Floats, values: Floats, stretch: NDArray[np.int64]) -> None:
        self.values, count = values, len(time)
        windows = np.lib.stride_tricks.sliding_window_view(time, 4)
        apart = windows[:, :, None] - windows[:, None] + np.eye(4)
        whole = stretch[3:] == stretch[:-3]
        weight = 6 * np.sqrt((time[3:] - time[:-3]) / 3) * whole
        self.jerk = weight[:, None] / apart.prod(2)
        """(M - 3, 4): each row weighs four samples in a row."""
        self.freedom = int(whole.sum())
        # Solving for residuals keeps the rounding error small beside the noise, not the motion.
        self.rough = sum(self.jerk[:, [k]] * values[k : count - 3 + k] for k in range(4))

    def _solve(self, stiffness: float) -> tuple[Floats, float]:
        """The residuals, and the log determinant of I + stiffness J'J.

        That matrix is too ill-conditioned for high frame rates, so this solves its square root,
        [[I, -sJ'], [sJ, I]], in which sample i is row 2i and jerk j is row 2j + 3.
        """
        root, size = math.sqrt(stiffness), 2 * len(self.values)
        bands, sides = np.zeros((3 * BAND + 1, size), order="F"), np.zeros((size, 2), order="F")
        bands[2 * BAND] = 1
        for k, weights in enumerate(root * self.jerk.T):
            bands[2 * BAND + 3 - 2 * k, 2 * k : size - 6 + 2 * k : 2] = weights
            bands[2 * BAND - 3 + 2 * k, 3 : size - 3 : 2] = -weights
        sides[3 : size - 3 : 2] = root * self.rough
        factors, _, solution, _ = dgbsv(BAND, BAND, bands, sides, True, True)
        return solution[::2], float(np.log(abs(factors[2 * BAND])).sum())

    def residuals(self, period: float) -> Floats:
        return self._solve(_stiffness(period))[0] if period >= 2 else np.zeros_like(self.values)

    def _judge(self, stiffness: float) -> tuple[float, float, float]:
        """The generalised cross-validation score, the jitter, and the mean squared residual."""
        residuals, log_determinant = self._solve(stiffness)
        step = 0.01  # the determinant's slope is the residuals' degrees of freedom
        left = (self._solve(stiffness * math.exp(step))[1] - log_determinant) / step
        squares = float((residuals**2).sum())
        share = left / self.freedom
        score = squares / self.freedom / share**2 * (1 + 2 * (CAUTION - 1) * (1 - share))
        return score, math.sqrt(squares / left), squares / self.freedom

    def choose_period(self, longest: int, pixel: float) -> float:
        """The cutoff that the data support, where a pixel is `pixel` long. 0 is no smoothing."""
        periods = PERIODS[4 * longest >= PERIODS].tolist()
        (best, jitter, _), chosen = self._judge(BARELY), 0.0
        for period in periods:
            score, noise, floor = self._judge(_stiffness(period))
            if score <= best:
                best, jitter, chosen = score, noise, period
            elif floor > best:  # residuals only grow from here
                break
        jitter = max(jitter, self._judge(_stiffness(JITTER_PERIOD))[1])
        wander = min(WANDER * jitter + LEAST_WANDER * pixel, MAX_WANDER * pixel)
        allowed = min(wander, NEGLIGIBLE * float(np.linalg.norm(self.values.std(0))))
        moved = np.linalg.norm(self.residuals(periods[-1]) - self.residuals(chosen), axis=1)
        is_steady = max(np.sqrt((moved**2).mean()), moved.max() / PEAK) <= allowed
        return float(periods[-1]) if is_steady else chosen


def _derivatives(
    time: Floats, values: Floats, stretch: NDArray[np.int64], width: int
) -> tuple[Floats, Floats]:
    """Slope and curvature of the polynomial through the `width` nearest samples of a stretch."""
    first, stop = (np.searchsorted(stretch, stretch, side) for side in ("left", "right"))
    count = np.minimum(stop - first, width)
    start = np.clip(np.arange(len(time)) - width // 2, first, stop - count)
    rows = np.minimum(start + np.arange(width)[:, None], len(time) - 1)
    nodes, terms = time[rows, None], values[rows]
    for order in range(1, width):  # Newton's divided differences
        used = (np.arange(order, width)[:, None] < count)[..., None]
        spans = np.where(used, nodes[order:] - nodes[:-order], np.inf)
        terms[order:] = np.diff(terms[order - 1 :], axis=0) / spans
    value, slope, curve = np.zeros((3, *values.shape))
    for term, node in zip(terms[::-1], nodes[::-1], strict=True):
        ahead = time[:, None] - node
        value, slope, curve = value * ahead + term, slope * ahead + value, curve * ahead + 2 * slope
    slope[count < 2], curve[count < 3] = np.nan, np.nan
    return slope, curve


def smooth_motion(times: Floats, xy: Floats, cutoff: float | None, pixel: float) -> Motion:
    """The motion of (T, 2) positions, NaN where hidden, at (T,) rising `times` in seconds.

    `cutoff` is in Hz, None to choose it from the data, or 0 for plain differences. `pixel` is the
    length of a pixel in the positions' unit.
    """
    position, velocity, acceleration = np.full((3, *xy.shape), np.nan)
    seen = np.flatnonzero(np.isfinite(xy).all(1))
    if not len(seen):
        return Motion(position, velocity, acceleration, math.inf)
    time, values = times[seen], xy[seen]
    stretch = (np.diff(seen, prepend=seen[0]) > 1).astype(np.int64).cumsum()
    longest, used = int(np.bincount(stretch).max()), math.inf
    if cutoff != 0 and longest > 3:
        step = float(np.diff(time)[np.diff(stretch) == 0].mean())
        smoother = _Smoother(time / step, values, stretch)
        period = 1 / (cutoff * step) if cutoff else smoother.choose_period(longest, pixel)
        values = values - smoother.residuals(period)
        used = 1 / (period * step) if period >= 2 else math.inf
    position[seen] = values
    velocity[seen], acceleration[seen] = _derivatives(
        time, values, stretch, 3 if cutoff == 0 else 5
    )
    return Motion(position, velocity, acceleration, used)
