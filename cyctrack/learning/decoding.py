"""Choosing all the points' paths through their candidates.

Each point is a chain whose states are its candidates and "hidden", solved by forward-backward. The
chains then hear from one another, a few times over: two points do not share a spot, and tied points
keep their usual offset. Every factor has a floor, so that no single kind of evidence has a veto.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from cyctrack.learning.candidates import NOWHERE, SPAN, Candidates
from cyctrack.learning.detector import STRIDE
from cyctrack.learning.guide import Floats, Guide, distance
from cyctrack.learning.habits import Habits

TEMPER = 0.8
"""The power of the detector's chances: its errors last for many frames, so each counts for less."""
MIN_CHANCE = 1e-4
HIDDEN = 0.07
"""How much the detector's "not in view" counts. It also says that of any look that is new to it."""
OVERLOOKED = 0.015
"""The share of that chance which goes to the tracker's position, so that a point which the tracker
follows is not lost for being new to the detector."""
SAME_PLACE = 4.0
"""Working pixels within which two positions are one."""
TRACKER_ODDS = 30.0
"""How much likelier the tracker's position is than another, when the tracker is certain."""
TRUST = 4
"""The power of the tracker's confidence by which those odds fall."""
FLOW_SPREAD, TAIL, BRISK = 3.0, 2.0, 1.5
"""A move of d costs (1 + (d / spread)²) to the power `TAIL`. The spread is `FLOW_SPREAD` round the
picture's own step, or else `BRISK` times the point's usual step, as labels favour slow frames."""
CARRIED = 0.7
"""The weight of the picture's step. Where it is unclear, as in a blur, costs fall to this power."""
JUMP, VANISH = 1e-5, 0.02
"""The floor for a move of any length, and the factor for going out of view or coming back."""
CROWDED = 0.1
"""For each frame that two points spend on one spot."""
TIE_SPREADS, TIE_FLOOR = 2.5, 0.1
"""A tie starts to pull at this many of its spreads. Its factor never falls below the floor."""
ROUNDS = 5
"""Times that the chains hear from one another."""


class Paths(NamedTuple):
    """N points on T frames."""

    state: NDArray[np.int64]
    """(T, N): the likeliest candidate."""
    chance: Floats
    """(T, N): that the point is visible, and at or beside that candidate."""
    fellows: Floats
    """(T, N) in 0..1: how well that place agrees with the other points'."""


def pick(values: Floats, state: NDArray[np.int64]) -> Floats:
    """(T, N, ...) from (T, N, K, ...)."""
    frames, points = np.ogrid[: len(state), : state.shape[1]]
    return values[frames, points, state]


def _evidence(found: Candidates, guide: Guide) -> Floats:
    """(T, N, K + 1): what the detector, the tracker and the marks say of each frame alone."""
    apart, chance = distance(found.xy, found.xy[:, :, -1:]), found.chance.copy()
    # The tracker's position gets no credit for a peak that it is merely near.
    borrowed = (chance * (apart < SPAN * STRIDE))[..., :-1].sum(-1)
    chance[..., -1] = (chance[..., -1] - borrowed).clip(min=0) + OVERLOOKED * found.absent
    seen = (chance + MIN_CHANCE) ** TEMPER * (found.xy[..., 0] != NOWHERE)
    seen[..., -1] *= apart[..., :-1].min(-1) > SAME_PLACE
    trust = guide.confidence[..., None] ** TRUST
    seen *= 1 + TRACKER_ODDS * trust * np.exp(-0.5 * (apart / SAME_PLACE) ** 2)
    hidden = (HIDDEN * found.absent + MIN_CHANCE) ** TEMPER
    evidence = np.concatenate([seen, hidden[..., None]], axis=-1)
    states = np.eye(evidence.shape[-1])
    evidence[guide.marked], evidence[guide.hidden] = states[-2], states[-1]
    return evidence.astype(np.float32)


def _ease_of_move(start: Floats, step: Floats, end: Floats, usual: Floats) -> Floats:
    """(...) in 0..1, for (..., 2) places a frame apart, given the picture's `step` at the first."""
    plain = (1 + (distance(start, end) / usual) ** 2) ** -TAIL
    carried = (1 + (distance(start + step, end) / FLOW_SPREAD) ** 2) ** -TAIL
    return np.where(np.isnan(carried), plain**CARRIED, plain + CARRIED * (carried - plain))


def _moves(found: Candidates, habits: Habits) -> Floats:
    """(T - 1, N, K + 1, K + 1) factors, from each state to each of the next frame's."""
    start, step = (part[:-1, :, :, None] for part in (found.xy, found.step))
    ease = _ease_of_move(start, step, found.xy[1:, :, None], habits.step[:, None, None] * BRISK)
    moves = np.pad(ease + JUMP, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=VANISH)
    moves[..., -1, -1] = 1
    return moves


def _forward_backward(evidence: Floats, moves: Floats) -> Floats:
    """(T, N, S) chances, from (T, N, S) evidence and (T - 1, N, S, S) moves."""
    ahead, behind = evidence.copy(), np.ones_like(evidence)
    for frame, move in enumerate(moves):
        ahead[frame] /= ahead[frame].sum(-1, keepdims=True)
        ahead[frame + 1] *= (ahead[frame, :, None] @ move)[:, 0]
    for frame in reversed(range(len(moves))):
        later = (moves[frame] @ (behind[frame + 1] * evidence[frame + 1])[..., None])[..., 0]
        behind[frame] = later / later.sum(-1, keepdims=True)
    beliefs = ahead * behind
    return np.asarray(beliefs / beliefs.sum(-1, keepdims=True))


class _Company:
    """What the points' places say of one another."""

    def __init__(self, found: Candidates, habits: Habits) -> None:
        self.ties, shape = habits.ties, found.chance.shape
        frame, point, _ = np.indices(shape).reshape(3, -1)
        places = np.column_stack([found.xy.reshape(-1, 2), frame * 2 * SAME_PLACE])
        real = np.flatnonzero(places[:, 0] != NOWHERE)
        pairs = real[KDTree(places[real]).query_pairs(SAME_PLACE, output_type="ndarray")]
        apart = habits.gap[*point[pairs].T] > 2 * SAME_PLACE
        pairs = pairs[apart & (point[pairs[:, 0]] != point[pairs[:, 1]])]
        self.clashes = np.concatenate([pairs, pairs[:, ::-1]]).T
        self.fits = [self._fit(found.xy, habits, tie) for tie in range(len(self.ties))]

    @staticmethod
    def _fit(xy: Floats, habits: Habits, tie: int) -> Floats:
        """(T, K, K) factors for each pair of two tied points' candidates."""
        first, second = (xy[:, point] for point in habits.ties[tie])
        start, end = first[:, :, None], second[:, None]
        if habits.turns_freely:
            strain = (distance(start, end) - habits.length[tie, 0]) / habits.length[tie, 1]
        else:
            mean, spread = habits.offset[tie]
            strain = distance((end - start) / spread, mean / spread)
        return TIE_FLOOR + (1 - TIE_FLOOR) / (1 + np.square(np.square(strain / TIE_SPREADS)))

    def opinion(self, beliefs: Floats) -> Floats:
        """(T, N, K) factors in 0..1, given everyone's (T, N, K + 1) beliefs."""
        seen, hidden = beliefs[..., :-1], beliefs[..., -1:]
        taken = np.bincount(self.clashes[0], seen.ravel()[self.clashes[1]], seen.size)
        factors = (CROWDED ** taken.clip(max=1)).reshape(seen.shape).astype(np.float32)
        heard, ties = np.ones_like(factors), np.bincount(self.ties.ravel(), None, seen.shape[1])
        for (first, second), fit in zip(self.ties, self.fits, strict=True):
            heard[:, first] *= (fit @ seen[:, second, :, None])[..., 0] + hidden[:, second]
            heard[:, second] *= (seen[:, first, None] @ fit)[:, 0] + hidden[:, first]
        return np.asarray(factors * heard ** (ties.clip(min=1)[:, None] ** -0.5), np.float32)


def decode(found: Candidates, guide: Guide, habits: Habits) -> Paths:
    evidence, moves = _evidence(found, guide), _moves(found, habits)
    beliefs, opinion = _forward_backward(evidence, moves), np.ones_like(found.chance)
    if beliefs.shape[1] > 1:
        company = _Company(found, habits)
        for _ in range(ROUNDS):
            # Half-steps, so that of two points on one spot the weaker leaves, and not both.
            opinion = np.sqrt(opinion * company.opinion(beliefs))
            weighed = evidence.copy()
            weighed[..., :-1] *= opinion
            beliefs = _forward_backward(weighed, moves)
    state = beliefs[..., :-1].argmax(-1)
    beside = distance(found.xy, pick(found.xy, state)[:, :, None]) < 2 * SAME_PLACE
    return Paths(state, (beliefs[..., :-1] * beside).sum(-1), pick(opinion, state))
