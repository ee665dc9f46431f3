"""Tracking a whole video: a forward pass, then a backward one, resumable between any two frames."""

import hashlib
import json
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.marks import Queries, check_samples
from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.io.video.source import DamagedVideoError, Frames, Video
from cyctrack.model.threads import workers_for
from cyctrack.model.weights import fingerprint
from cyctrack.parallel import Workers, in_background
from cyctrack.tracking.observer import Observation, Observer
from cyctrack.tracking.point_set import VISIBLE_ABOVE, PointSet

STATE_VERSION = 4
"""Of what `snapshot` stores. Raise it whenever tracking changes."""


class TrackingJob:
    """Each mark is followed forward to its point's next mark, and back to the one before."""

    def __init__(
        self,
        video: Video,
        queries: Queries,
        observer: Observer,
        start: int = 0,
        end: int | None = None,
    ) -> None:
        observer.follower.preset.check_points(len(queries.ids))
        self.video, self.queries, self.observer = video, queries, observer
        self.start, self.stop = start, None if end is None else end + 1
        self.points = PointSet(observer)
        self.samples = np.full((0, len(queries.ids), 3), np.nan, np.float32)
        """(T, N, 3): x, y and confidence. Rows past `len(self.times)` are spare."""
        self.times: list[float] = []
        self.back_from: int | None = None
        """The last frame that the backward pass finished, once it has begun."""
        self.damage: DamagedVideoError | None = None
        first, frames = queries.is_first, queries.frame
        self.earlier = np.where(first, start - 1, np.roll(frames, 1))
        self.later = np.where(np.roll(first, -1), np.iinfo(np.int64).max, np.roll(frames, -1))
        """(Q,): the frames of the marks either side, where following a mark ends."""

    @property
    def progress(self) -> tuple[int, int | None]:
        """Frames done and expected, counting both passes."""
        last = int(self.queries.frame.max())
        backward = last - self.start + 1 if last > self.start else 0
        done = len(self.times) + (
            0 if self.back_from is None else max(last + 1 - self.back_from, 0)
        )
        forward = self.video.expected_frames(self.start, self.stop and self.stop - 1)
        return done, forward and max(forward + backward, done)

    def steps(self) -> Generator[None, None, None]:
        """Do the work, yielding after each frame. Damage ends the video early and sets `damage`."""
        with workers_for(self.observer.network.device) as workers:
            try:
                if self.back_from is None:
                    yield from self._forward(workers)
            except DamagedVideoError as error:
                if not self.times:
                    raise
                self.damage = error
            end, last = self.start + len(self.times), int(self.queries.frame.argmax())
            if self.queries.frame[last] >= end and self.damage is None and self.back_from is None:
                cause = self.video.past_the_end(int(self.queries.frame[last]))
                raise InputError(f"{self.queries.where[last]}: {cause}")
            yield from self._backward(workers, end)

    @contextmanager
    def _observing(self, frames: Frames, workers: Workers) -> Iterator[Iterator[Observation]]:
        with closing(frames), in_background(frames) as decoded:
            yield self.observer.watch(decoded, workers)

    def _start_marks(self, seen: Observation, rows: NDArray[np.int64]) -> None:
        if len(rows):
            self.points.add(seen, self.queries.xy[rows], rows)

    def _forward(self, workers: Workers) -> Iterator[None]:
        queries, resumed = self.queries, self.start + len(self.times)
        first = max(self.start, resumed - 1)  # a frame that is known to exist
        frames = self.video.frames(first, self.stop)
        # Before the earliest mark there is nothing to follow, and only the times are needed.
        for frame in islice(frames, max(int(queries.frame.min()) - first, 0)):
            if frame.index >= resumed:
                self._append(frame.time)
                yield
        with self._observing(frames, workers) as observations:
            for seen in observations:
                if (index := seen.frame.index) < resumed:
                    continue
                self.points.keep(self.later[self.points.keys] > index)
                xy, _, confidence = self.points.step(seen, workers.map)
                row, marks = self._append(seen.frame.time), np.flatnonzero(queries.frame == index)
                row[queries.point[self.points.keys]] = np.column_stack([xy, confidence])
                row[queries.point[marks], :2], row[queries.point[marks], 2] = queries.xy[marks], 1
                self._start_marks(seen, marks)
                yield

    def _append(self, time: float) -> NDArray[np.float32]:
        count, points = len(self.times), self.samples.shape[1]
        check_samples(points, count + 1)
        if count == len(self.samples):
            self.samples.resize((count + count // 8 + 64, points, 3), refcheck=False)
        self.samples[count] = np.nan, np.nan, 0
        self.times.append(time)
        return self.samples[count]

    def _backward(self, workers: Workers, end: int) -> Iterator[None]:
        queries = self.queries
        useful = (queries.frame < end) & (queries.frame - self.earlier > 1)
        if not useful.any():
            return
        if self.back_from is None:
            self.points, self.back_from = (
                PointSet(self.observer),
                int(queries.frame[useful].max()) + 1,
            )
        frames = self.video.frames_backward(int(self.earlier[useful].min()) + 1, self.back_from)
        with self._observing(frames, workers) as observations:
            for seen in observations:
                index = seen.frame.index
                self.points.keep(self.earlier[self.points.keys] < index)
                xy, _, confidence = self.points.step(seen, workers.map)
                marks, row = self.points.keys, self.samples[index - self.start]
                # Between two marks, believe the pass that is surer and has come less far.
                forward = row[queries.point[marks], 2] * (queries.frame[marks] - index)
                wins = queries.is_first[marks] | (
                    confidence * (index - self.earlier[marks]) > forward
                )
                row[queries.point[marks[wins]]] = np.column_stack([xy, confidence])[wins]
                self._start_marks(seen, np.flatnonzero(useful & (queries.frame == index)))
                self.back_from = index
                yield

    def result(self) -> TrackResult:
        """The tracks so far. Positions not yet tracked are NaN and hidden."""
        queries, samples = self.queries, self.samples[: len(self.times)].swapaxes(0, 1)
        marks = np.column_stack([queries.point, queries.frame, queries.xy]).astype(np.float32)
        return TrackResult(
            tracks=np.ascontiguousarray(samples[..., :2]),
            visible=np.ascontiguousarray(samples[..., 2] > VISIBLE_ABOVE),
            confidence=np.ascontiguousarray(samples[..., 2]),
            ids=np.array(queries.ids),
            queries=marks[queries.is_first, 1:],
            frames=np.arange(len(self.times)) + self.start,
            times=np.array(self.times),
            size=self.video.size,
            corrections=marks[~queries.is_first],
            hidden_marks=queries.hidden,
            pixel_aspect=float(self.video.pixel_aspect),
        )

    @cached_property
    def _identity(self) -> dict[str, str]:
        """What must be unchanged for a snapshot to go on to the same result."""
        queries, observer = self.queries, self.observer
        parts = {
            "video": [self.video.identity, self.video.fps],
            "points": [
                queries.ids,
                queries.point.tolist(),
                queries.frame.tolist(),
                queries.xy.tolist(),
            ],
            "weights": fingerprint(observer.network),
            "settings": [
                observer.follower.preset,
                observer.box,
                observer.working_size,
                self.start,
                self.stop,
            ],
            "cyctrack version": STATE_VERSION,
        }
        return {
            name: hashlib.sha256(repr(part).encode()).hexdigest() for name, part in parts.items()
        }

    def snapshot(self) -> dict[str, NDArray[Any]]:
        """Arrays that, saved beside `result()`, let `restore` go on from here."""
        state = {"identity": self._identity, "back_from": self.back_from}
        if self.damage is not None:  # a repaired copy must be tracked afresh
            state["identity"] = {}
        arrays = {f"resume.{name}": array for name, array in self.points.snapshot().items()}
        return arrays | {"resume": np.array(json.dumps(state))}

    def restore(self, arrays: Mapping[str, NDArray[Any]], name: str) -> None:
        result = TrackResult.from_arrays(arrays, name)
        state = json.loads(str(arrays.get("resume", "{}")))
        if not state.get("identity"):
            raise InputError(f"{name}: is not from an interrupted run, so it cannot be resumed")
        for part, digest in self._identity.items():
            if state["identity"].get(part) != digest:
                raise InputError(f"{name}: cannot be resumed with different {part}")
        self.samples = np.dstack([result.tracks, result.confidence]).swapaxes(0, 1).copy()
        self.times, self.back_from = result.times.tolist(), state["back_from"]
        self.points.restore({key.removeprefix("resume."): array for key, array in arrays.items()})
