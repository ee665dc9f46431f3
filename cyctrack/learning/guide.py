"""What is known of the points without the detector: their marks, and the tracker's positions."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.marks import Queries
from cyctrack.data.tracks import TrackResult
from cyctrack.tracking.views import Framing

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]


def to_working(framing: Framing, xy: Floats) -> Floats:
    return np.asarray((xy - framing.corner.numpy()) / framing.scale.numpy(), np.float32)


def to_source(framing: Framing, xy: Floats) -> Floats:
    return np.asarray(xy * framing.scale.numpy() + framing.corner.numpy(), np.float32)


def within(numbers: NDArray[np.int64], frames: range) -> Flags:
    return (numbers >= frames.start) & (numbers < frames.stop)


def distance(first: Floats, second: Floats) -> Floats:
    """(...) between (..., 2) positions."""
    return np.hypot(first[..., 0] - second[..., 0], first[..., 1] - second[..., 1])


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

    def first(self, count: int) -> Self:
        return self._make(part[:count] for part in self)
