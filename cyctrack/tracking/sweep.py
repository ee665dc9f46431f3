"""One pass through a video in one direction, which carries every leg that it meets.

Frames are taken in blocks. The frames on which a block's return trips stop stay encoded until its
end, so those cost no decoding or encoding, and memory does not grow with the video.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cyctrack.parallel import Workers
from cyctrack.tracking.camera import Camera
from cyctrack.tracking.legs import Legs
from cyctrack.tracking.points.follower import Follower
from cyctrack.tracking.points.memory import Memory, Sighting
from cyctrack.tracking.points.point_set import PointSet
from cyctrack.tracking.points.return_trip import HOP, Retraced, return_trips
from cyctrack.tracking.points.rows import Rows
from cyctrack.tracking.samples import Samples
from cyctrack.tracking.views import View, Viewer

BLOCK = 16
"""A block ends on each frame whose number is a multiple of this."""


@dataclass
class Record(Rows):
    """Sightings of legs, on any frames."""

    leg: Tensor
    frame: Tensor
    sighting: Sighting


class Sweep:
    """Its state is whole between any two frames, so it can be paused, stored and taken up again."""

    def __init__(self, viewer: Viewer, way: int, frame: int) -> None:
        self.viewer, self.way, self.points = viewer, way, PointSet(Follower(viewer))
        self.returner = Follower(viewer, light=True)
        self.frame = frame - way
        """The last frame that was stepped to."""
        self.records: list[Record] = []
        """Of the block so far, from the frame on which it began."""

    @property
    def first_needed(self) -> int:
        """The frame from which it must be shown the video to go on."""
        begun = [int(record.frame[0]) * self.way for record in self.records]
        return min(begun, default=(self.frame + self.way) * self.way) * self.way

    def _record(self, legs: Tensor, sighting: Sighting) -> None:
        if len(legs):
            self.records.append(Record(legs, torch.full_like(legs, self.frame), sighting))

    def step(
        self,
        view: View,
        camera: Camera,
        legs: Legs,
        hidden: Tensor,
        samples: Samples,
        workers: Workers,
    ) -> None:
        """Move on to `view`, on which the points in `hidden` are marked hidden."""
        self.frame, rows = view.frame.index, self.points.keys
        if len(rows):
            covered = torch.isin(legs.point[rows], hidden) if len(hidden) else None
            sighting = self.points.step(view, camera, covered, workers.map)
            self._record(rows, sighting)
            belief = legs.belief[rows]
            confidence = belief.update(sighting)
            legs.belief[rows], legs.reached[rows] = belief, self.frame
            samples.write(self.way, self.frame, legs.point[rows], sighting.source_xy, confidence)
            self.points.keep(legs.last[rows] != self.frame)

    def take_up(self, view: View, legs: Legs) -> None:
        """Begin the legs that start on the frame just stepped to."""
        rows = ((legs.frame == self.frame) & (legs.way == self.way) & ~legs.begun).nonzero()[:, 0]
        if len(rows):
            xy = legs.xy[rows]
            self.points.add(view, xy, rows)
            self._record(rows, Sighting.of_marks(xy, self.viewer.to_working(xy)))
            legs.begun[rows] = True

    def absorb(self, other: Self) -> None:
        """Take over a sweep that was paused on this very frame."""
        self.points.extend([other.points.memory], other.points.keys)
        self.records += other.records

    def renumber(self, rows: Tensor) -> None:
        """Leg number i is now `rows[i]`, or void if that is negative."""
        self.points.keys = rows[self.points.keys]
        self.points.keep(self.points.keys >= 0)
        for record in self.records:
            record.leg = rows[record.leg]
        self.records = list(filter(len, (record[record.leg >= 0] for record in self.records)))

    def _retrace(
        self, record: Record, column: Tensor, stops: list[View], workers: Workers
    ) -> Retraced:
        """(T + 1, N): a frame's share of the findings up to each of T stops, and then nothing."""
        count, at = int(column.max()) + 1, (record.frame % HOP == 0).nonzero()[:, 0]
        stop = (record.frame[at] - (stops[0].frame.index if stops else 0)).abs() // HOP
        way_out = record.sighting.apply(
            lambda part: part.new_zeros(len(stops), count, *part.shape[1:])
        )
        way_out[stop, column[at]] = record.sighting[at]
        size = self.points.group
        parts = [way_out[:, first : first + size] for first in range(0, count, size)]
        go_back = partial(return_trips, self.returner, stops)
        first, *rest = (workers.map if len(parts) > 1 else map)(go_back, parts)
        joined = first.apply(lambda *columns: torch.cat(columns, dim=1), *rest)
        return joined.apply(
            lambda part: torch.cat([part, part.new_zeros(1, *part.shape[1:])]) / HOP
        )

    def settle(
        self, shown: Mapping[int, View], legs: Legs, samples: Samples, workers: Workers
    ) -> None:
        """End the block: make its return trips, and give its frames their final confidence."""
        if not self.records:
            return
        record = Record.join(self.records)
        frames = range(self.first_needed, self.frame + self.way, self.way)
        stops = [shown[frame] for frame in frames if frame % HOP == 0]
        if self.viewer.preset.return_trips:
            rows, column = record.leg.unique(return_inverse=True)
            retraced = self._retrace(record, column, stops, workers)
            for frame in frames[1:]:
                at = ((record.frame == frame) & (legs.frame[record.leg] != frame)).nonzero()[:, 0]
                leg, sighting = record.leg[at], record.sighting[at]
                stretch = sum((frame - stop.frame.index) * self.way > 0 for stop in stops)
                belief = legs.settled[leg]
                confidence = belief.update(sighting, retraced[stretch, column[at]])
                legs.settled[leg] = belief
                samples.write(self.way, frame, legs.point[leg], sighting.source_xy, confidence)
            legs.belief[rows] = legs.settled[rows]
        going_on = (record.frame == self.frame) & (legs.last[record.leg] != self.frame)
        self.records = list(filter(len, [record[going_on]]))

    def arrays(self, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
        yield prefix, np.array([self.way, self.frame])
        yield f"{prefix}.keys", self.points.keys.numpy()
        if self.points.memory:
            yield from self.points.memory.arrays(f"{prefix}.memory")
        if self.records:
            yield from Record.join(self.records).arrays(f"{prefix}.records")

    @classmethod
    def from_arrays(cls, viewer: Viewer, arrays: Mapping[str, NDArray[Any]], prefix: str) -> Self:
        way, frame = arrays[prefix].tolist()
        sweep, device = cls(viewer, way, frame + way), viewer.network.device
        memory = Memory.from_arrays(arrays, f"{prefix}.memory", device)
        sweep.points.extend([memory], torch.tensor(arrays[f"{prefix}.keys"]))
        if record := Record.from_arrays(arrays, f"{prefix}.records", device):
            sweep.records = [record[record.frame == frame] for frame in record.frame.unique()]
        return sweep
