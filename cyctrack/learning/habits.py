"""How the points move and keep together, as their labels show it."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.marks import split_name
from cyctrack.learning.guide import Flags, Floats
from cyctrack.learning.posing import FREE_TURN, change_of

MAX_TIES = 3
"""Each point is tied to those few others from which its offset varies least."""
MIN_STEP, UNKNOWN_STEP = 1.0, 4.0
"""Working pixels a frame: the least that a point is taken to move, and a guess without labels."""
SLACK = 0.15
"""Of a tie's length: how far it may stretch beyond what the labels show, since they are few."""


class Habits(NamedTuple):
    """Of N points and E ties between them, in working pixels."""

    step: Floats
    """(N,): a usual move between frames."""
    gap: Floats
    """(N, N): the usual distance between two points, or infinity if never seen together."""
    ties: NDArray[np.int64]
    """(E, 2) points."""
    offset: Floats
    """(E, 2, 2): the mean and the spread of the second point's x and y from the first's."""
    length: Floats
    """(E, 2): the mean and the spread of their distance."""
    change: Floats
    """(2,): how far the subject turns either way, in radians, and the logarithm of its zoom."""

    @classmethod
    def of(
        cls, ids: Sequence[str], stretches: Sequence[Floats], rough: Sequence[Floats] = ()
    ) -> Self:
        """From (T, N, 2) labels of consecutive frames, which are NaN where unknown.

        The `rough` positions are the tracker's, wherever it sees a point.
        """
        places = [_complex(xy) for xy in stretches]
        moves = np.abs(np.concatenate([np.diff(each, axis=0) for each in places]))
        known = (column[np.isfinite(column)] for column in moves.T)
        step = [np.percentile(each, 80) if len(each) else UNKNOWN_STEP for each in known]

        where, individuals = np.concatenate(places).T, [split_name(name)[0] for name in ids]
        gap, looseness = np.full((2, len(ids), len(ids)), np.inf, np.float32)
        offsets = {}
        for pair in combinations(range(len(ids)), 2):
            between = where[pair[1]] - where[pair[0]]
            if len(between := between[np.isfinite(between)]):
                gap[pair] = gap[pair[::-1]] = np.median(np.abs(between))
                if individuals[pair[0]] == individuals[pair[1]]:
                    offsets[pair] = between
                    spread = _spread(np.abs(between), float(gap[pair]))
                    looseness[pair] = looseness[pair[::-1]] = spread
        nearest = np.argsort(looseness, axis=1, kind="stable")[:, :MAX_TIES].tolist()
        ties = [(a, b) for a, b in offsets if b in nearest[a] or a in nearest[b]]
        tied = [offsets[pair] for pair in ties]
        offset, length = np.zeros((len(ties), 2, 2), np.float32), np.zeros((len(ties), 2), "f")
        for row, between in enumerate(tied):
            size, parts = np.abs(between).mean(), (between.real, between.imag)
            offset[row] = [part.mean() for part in parts], [_spread(part, size) for part in parts]
            length[row] = size, _spread(np.abs(between), size)
        steps = np.maximum(step, MIN_STEP).astype(np.float32)
        pairs = np.array(ties, np.int64).reshape(-1, 2)
        seen = np.concatenate([_complex(xy) for xy in rough]).T if rough else None
        change = change_of(where, pairs, seen)
        return cls(steps, gap, pairs, offset, length, change)

    def suit(self, points: int) -> bool:
        """Whether these, from a file, could be the habits of so many points."""
        ties = self.ties.size // 2
        shapes = (points,), (points, points), (ties, 2), (ties, 2, 2), (ties, 2), (2,)
        if tuple(part.shape for part in self) != shapes or self.ties.dtype != np.int64:
            return False
        spreads = self.step, self.offset[:, 1], self.length[:, 1], self.change
        return bool(
            all(np.isfinite(part).all() for part in (self.step, *self[2:]))
            and all((part > 0).all() for part in spreads)
            and np.isin(self.ties, range(points)).all()
        )

    @property
    def tied(self) -> Flags:
        """(N,): whether each point keeps near any other."""
        return np.isin(range(len(self.step)), self.ties)

    @property
    def turns_freely(self) -> bool:
        return bool(self.change[0] > FREE_TURN)


def _complex(xy: Floats) -> NDArray[np.complex64]:
    return np.asarray(xy[..., 0] + 1j * xy[..., 1], np.complex64)


def _spread(values: Floats, length: float) -> float:
    return float(np.hypot(values.std(), SLACK * length + 1))
