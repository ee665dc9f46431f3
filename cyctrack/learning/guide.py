"""What is known of the points without the detector: their marks, and the tracker's positions."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.marks import Queries
from cyctrack.data.tracks import VISIBLE_ABOVE, TrackResult
from cyctrack.tracking.views import Framing

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
AFTER_BREAK = 0.55
"""The tracker's confidence at most, as a teacher, after a leap or a loss."""
LEAP, SPURT = 6.0, 2.0
"""A step is a leap if it is this many working pixels over so many times a step next to it."""


def to_working(framing: Framing, xy: Floats) -> Floats:
    return np.asarray((xy - framing.corner.numpy()) / framing.scale.numpy(), np.float32)


def to_source(framing: Framing, xy: Floats) -> Floats:
    return np.asarray(xy * framing.scale.numpy() + framing.corner.numpy(), np.float32)


def within(numbers: NDArray[np.int64], frames: range) -> Flags:
    return (numbers >= frames.start) & (numbers < frames.stop)


def distance(first: Floats, second: Floats) -> Floats:
    """(...) between (..., 2) positions."""
    return np.hypot(first[..., 0] - second[..., 0], first[..., 1] - second[..., 1])


def runs_of(xy: Floats, seen: Flags) -> NDArray[np.int64]:
    """(T, N) numbers for the runs of (T, N, 2) positions that are `seen`, with no leap or gap."""
    steps = np.pad(distance(xy[1:], xy[:-1]), [(2, 1), (0, 0)], constant_values=np.inf)
    starts = (steps[1:-1] > LEAP + SPURT * np.fmin(steps[:-2], steps[2:])) | ~seen
    starts[0], starts[1:] = True, starts[1:] | ~seen[:-1]
    return np.asarray(np.cumsum(starts.T), np.int64).reshape(seen.T.shape).T


class Guide(NamedTuple):
    """N points on T frames."""

    xy: Floats
    """(T, N, 2) working pixels: the mark, or else the tracker's position, or else NaN."""
    confidence: Floats
    """(T, N): the tracker's."""
    marked: Flags
    """(T, N)."""
    hidden: Flags
    """(T, N): marked as hidden."""

    @classmethod
    def of(
        cls,
        ids: Sequence[str],
        frames: range,
        framing: Framing,
        marks: Queries | None,
        tracked: TrackResult | None,
    ) -> Self:
        """For the points `ids`. The `marks`, and the `tracked` frames, may have others or fewer."""
        shape, column = (len(frames), len(ids)), {name: at for at, name in enumerate(ids)}
        xy, confidence = np.full((*shape, 2), np.nan, np.float32), np.zeros(shape, np.float32)
        marked, hidden = np.zeros((2, *shape), bool)
        if tracked:
            columns = np.array([column.get(name, -1) for name in tracked.ids.tolist()])
            shown = within(tracked.frames, frames)
            own = np.ix_(columns >= 0, shown)
            at = tracked.frames[shown] - frames.start, columns[columns >= 0, None]
            xy[at], confidence[at] = tracked.tracks[own], tracked.confidence[own]
        if marks:
            columns = np.array([column.get(name, -1) for name in marks.ids])
            rows = within(marks.frame, frames) & (columns[marks.point] >= 0)
            at = marks.frame[rows] - frames.start, columns[marks.point[rows]]
            xy[at], confidence[at], marked[at] = marks.xy[rows], 1, True
            point_of, frame_of = marks.hidden.T
            rows = within(frame_of, frames) & (columns[point_of] >= 0)
            hidden[frame_of[rows] - frames.start, columns[point_of[rows]]] = True
        return cls(to_working(framing, xy), confidence, marked, hidden)

    def unbroken(self) -> Flags:
        """(T, N): whether the tracker came there from a mark with no leap or loss."""
        runs = runs_of(self.xy, (self.confidence > VISIBLE_ABOVE) & ~self.hidden)
        return np.isin(runs, runs[self.marked])

    def wary(self) -> Self:
        """In doubt after a leap or a loss: it may be on another thing."""
        most = np.where(self.unbroken(), np.float32(1), np.float32(AFTER_BREAK))
        return self._replace(confidence=np.minimum(self.confidence, most))

    def first(self, count: int) -> Self:
        return type(self)._make(part[:count] for part in self)
