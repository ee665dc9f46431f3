"""The frames on which one more mark would help most.

A mark is followed both ways, at least as far as the point's other marks were. So the best frame is
the one with the most doubt within its reach, and of those that are about as good, the one nearest
to where the doubt began.
"""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from cyctrack.data.tracks import TrackResult

Floats = NDArray[np.float64]
REACH = 8, 200
"""Frames that a new mark is expected to mend on either side, at least and at most."""
BRIDGED = 0.6
"""Or this share of the doubt between its neighbours, if more: few marks must serve all of it."""
HIDDEN_NEED = 0.6
"""Of a hidden frame, against one that is surely wrong: the point may really be covered."""
DOUBT_NEED = 0.3
"""Of a frame that is all but sure."""
MIN_GAIN = 0.8
"""Frames' worth of need, below which a mark is not worth asking for."""
AS_GOOD = 0.98
"""A frame with this share of the best one's gain is about as good."""
MAX_CONSULTED = 256
"""Of many points, this many stand for the rest, evenly spaced."""


class Advice(NamedTuple):
    frame: int
    """As the source numbers it."""
    points: list[str]
    """The ids to mark there, the one that gains most first."""
    since: int
    """The frame on which the first of them came into doubt, on its way from its nearest mark."""


class _Track(NamedTuple):
    """One point's T frames."""

    name: str
    need: Floats
    """(T,) in 0..1: how much each would gain from being mended."""
    marked: list[int]
    reach: int

    def gain(self) -> Floats:
        """(T,): the need that a mark on each frame would mend. No leg passes another mark."""
        gain = np.zeros_like(self.need)
        edges = [0, *sorted(self.marked), len(gain)]
        for first, stop in pairwise(edges):
            if first < stop:
                need = self.need[first:stop]
                reach = max(self.reach, int(BRIDGED * np.count_nonzero(need)))
                gain[first:stop] = _spread(need, reach)
        return gain * (self.need > 0)

    def onset(self, at: int) -> int:
        """Where the doubt round frame `at` begins, on the side of the nearest mark."""
        way = 1 if min(self.marked, key=lambda mark: abs(mark - at), default=0) > at else -1
        return at + way * (int(np.argmin(np.append(self.need[at::way] > 0, False))) - 1)


def _spread(need: Floats, reach: int) -> Floats:
    """Sums of `need` under a triangle that is `reach` frames long on either side."""
    twice = np.pad(need, reach + 1).cumsum().cumsum()
    return (
        np.asarray(twice[2 * reach : -2] - 2 * twice[reach : -reach - 2] + twice[: len(need)])
        / reach
    )


def _track(result: TrackResult, point: int, sure_above: float) -> _Track:
    confidence, xy, first = result.confidence[point], result.tracks[point], int(result.frames[0])
    need = np.where(result.visible[point], DOUBT_NEED + 1 - confidence, HIDDEN_NEED)
    need *= (confidence <= sure_above) & ((xy >= 0) & (xy <= result.size)).all(1)
    later = result.corrections[result.corrections[:, 0] == point, 1]
    frames = np.append(later, result.queries[point, 0]).astype(int) - first
    marked = frames[(frames >= 0) & (frames < len(need))].tolist()
    legs = max(sum((mark > 0) + (mark < len(need) - 1) for mark in marked), 1)
    reach = int(np.clip((confidence > sure_above).sum() / legs, *REACH))
    # The user has looked at a hidden mark, and so at the hidden frames round it.
    spells = np.cumsum(result.visible[point])
    for frame in result.hidden_marks[result.hidden_marks[:, 0] == point, 1] - first:
        if 0 <= frame < len(need):
            near = slice(max(frame - reach, 0), frame + reach + 1)
            need[near] *= (spells[near] != spells[frame]) | result.visible[point, near]
    return _Track(str(result.ids[point]), need.astype(np.float64), marked, reach)


def advise(result: TrackResult, count: int, sure_above: float) -> list[Advice]:
    """Each frame is chosen as if those before it had been marked."""
    points, first = len(result.ids), int(result.frames[0])
    tracks = [
        _track(result, at, sure_above) for at in range(0, points, -(-points // MAX_CONSULTED))
    ]
    advice: list[Advice] = []
    while len(advice) < count:
        gains = np.stack([track.gain() for track in tracks])
        gains[gains < MIN_GAIN] = 0
        if not (total := gains.sum(0)).any():
            break
        best = int(total.argmax())
        onset = tracks[int(gains[:, best].argmax())].onset(best)
        between = np.arange(min(onset, best), max(onset, best) + 1)
        good = between[total[between] >= AS_GOOD * total[best]]
        at = int(good[np.abs(good - onset).argmin()])
        helped = [tracks[row] for row in np.argsort(-gains[:, at], kind="stable") if gains[row, at]]
        names = [track.name for track in helped]
        advice.append(Advice(first + at, names, first + helped[0].onset(at)))
        for track in helped:
            track.need[max(at - track.reach, 0) : at + track.reach + 1] = 0
            track.marked.append(at)
    return advice
