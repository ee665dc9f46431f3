"""A video's marks, and the stretches tracked between them: what every interface drives."""

import json
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cyctrack.data.coordinates import Box
from cyctrack.data.marks import Queries, check_samples
from cyctrack.data.tracks import VISIBLE_ABOVE, TrackResult
from cyctrack.errors import InputError
from cyctrack.io.video.requests import check_request
from cyctrack.io.video.source import DamagedVideoError, Video
from cyctrack.model.network import Network
from cyctrack.model.threads import workers_for
from cyctrack.model.weights import fingerprint
from cyctrack.parallel import Workers, in_background
from cyctrack.tracking.backdrop import Backdrops
from cyctrack.tracking.camera import Camera
from cyctrack.tracking.legs import BACKWARD, FORWARD, Legs
from cyctrack.tracking.points.return_trip import HOP
from cyctrack.tracking.presets import Preset, get_preset
from cyctrack.tracking.samples import Samples
from cyctrack.tracking.sweep import BLOCK, Sweep
from cyctrack.tracking.views import View, Viewer

STATE_VERSION = 5
"""Of what `snapshot` stores. Raise it whenever tracking changes."""
FIRST_TURN = 2
"""Frames either side of a focus that are tracked first. Each later turn goes four times as far."""


class Workspace:
    """Give it marks, run its `steps`, and read its `result` at any time. It is not thread-safe.

    A changed mark voids only the stretches that it touches, and the result is then what a fresh
    workspace would give.
    """

    def __init__(
        self,
        video: Video,
        marks: Queries,
        network: Network,
        preset: str | Preset = "default",
        *,
        start: int = 0,
        end: int | None = None,
        resolution: int | None = None,
        crop: Box | None = None,
    ) -> None:
        self.video, self.start, self.end, self.crop = video, start, end, crop
        self.network = network
        self.viewer = Viewer(network, get_preset(preset), video.size, resolution, crop)
        self._check(marks)
        self.times = np.asarray(video.times(start, None if end is None else end + 1), np.float64)
        self.frames = range(start, start + len(self.times))
        """Those that are tracked. Damage cuts them short, and sets `damage`."""
        self.damage: DamagedVideoError | None = None
        if end is None or self.frames.stop <= end:
            self._look_past_the_end()
        if not self.frames:
            raise self.damage or video.past_the_end(start)
        self.backdrops = Backdrops(video, self.frames, self.viewer.working_pixels)
        self.sweeps: list[Sweep] = []
        self._adopt(marks)

    def _look_past_the_end(self) -> None:
        try:
            deque(self.video.frames(self.frames.stop, self.frames.stop + 1), maxlen=0)
        except DamagedVideoError as damage:
            self.damage = damage

    def _check(self, marks: Queries) -> None:
        self.viewer.preset.check_points(len(marks.ids))
        check_request(self.video, marks, self.start, self.end, self.crop)

    def _adopt(self, marks: Queries) -> None:
        check_samples(len(marks.ids), len(self.frames))
        if marks.frame[last := int(marks.frame.argmax())] >= self.frames.stop and not self.damage:
            cause = self.video.past_the_end(int(marks.frame[last]))
            raise InputError(f"{marks.where[last]}: {cause}")
        self.marks, self.legs = marks, Legs.of(marks, self.frames)
        self.samples, self._done = Samples(self.frames, len(marks.ids)), 0

    def set_marks(self, marks: Queries) -> None:
        """Take new marks, keeping all the work that they leave valid. Close `steps` first."""
        self._check(marks)
        before, samples = self.legs, self.samples
        known = {signature: row for row, signature in enumerate(before.signatures(self.marks))}
        self._adopt(marks)
        legs, rows = self.legs, torch.full((len(before),), -1)
        for row, signature in enumerate(legs.signatures(marks)):
            if (old := known.pop(signature, None)) is not None:
                rows[old], (low, high) = row, sorted([int(legs.frame[row]), int(legs.last[row])])
                points = int(before.point[old]), int(legs.point[row])
                self.samples.copy(samples, int(legs.way[row]), range(low, high + 1), *points)
        kept = rows[rows >= 0]
        legs[kept] = replace(before[rows >= 0], point=legs.point[kept])
        self._renumber(rows)

    def _renumber(self, rows: torch.Tensor) -> None:
        for sweep in self.sweeps:
            sweep.renumber(rows)
        self.sweeps = [sweep for sweep in self.sweeps if sweep.records]

    @property
    def progress(self) -> tuple[int, int]:
        """Frames done and to do in all, since the marks were set, counting both directions."""
        return self._done, self._done + sum(map(self.legs.frames_left, (FORWARD, BACKWARD)))

    def steps(self, focus: int | None = None) -> Generator[None]:
        """Track, yielding after each frame. Closing it loses nothing: the next call goes on.

        With a `focus`, the tracks fill in outward from that frame.
        """
        with workers_for(self.viewer.network.device) as workers:
            while turn := self._next_turn(focus):
                try:
                    yield from self._run(*turn, workers)
                except DamagedVideoError as damage:
                    self._end_at(damage)

    def run(self) -> TrackResult:
        """Track all that is left. Raises `damage`, with the result, if the video has any."""
        deque(self.steps(), maxlen=0)
        if self.damage:
            self.damage.result = self.result()
            raise self.damage
        return self.result()

    def _next_turn(self, focus: int | None) -> tuple[Sweep, range] | None:
        """The sweep to run, and the frames within which it may."""
        legs = self.legs
        fronts: list[tuple[int, int, Sweep | None]] = [(s.way, s.frame, s) for s in self.sweeps]
        for way in (FORWARD, BACKWARD):
            waiting = legs.frame[~legs.begun & (legs.way == way)].unique().tolist()
            fronts += [(way, frame, None) for frame in waiting]
        if not fronts:
            return None
        allowed = self.frames
        if focus is None:
            fronts.sort(key=lambda front: (-front[0], front[0] * front[1]))
        else:
            fronts.sort(key=lambda front: abs(front[1] - focus))
            if len(fronts) > 1:
                reach = max(4 * abs(fronts[1][1] - focus), FIRST_TURN)
                allowed = range(focus - reach + 1, focus + reach)
        way, frame, sweep = fronts[0]
        if sweep is None:
            self.sweeps.append(sweep := Sweep(self.viewer, way, frame))
        return sweep, allowed

    def _show(self, first: int, way: int, workers: Workers) -> Generator[tuple[View, Camera]]:
        """Each frame from `first` as far as any leg goes, with the camera's step to it."""
        last = int((self.legs.last[self.legs.way == way] * way).max()) * way
        if way == FORWARD:
            frames = self.video.frames(first, last + 1)
        else:
            frames = self.video.frames_backward(last, first + 1)
        with closing(frames), in_background(frames) as decoded:
            yield from self.viewer.follow(decoded, workers, self.backdrops)

    def _run(self, sweep: Sweep, allowed: range, workers: Workers) -> Iterator[None]:
        """Run a sweep until it has no leg left, or has left the `allowed` frames."""
        legs, way, hidden = self.legs, sweep.way, torch.tensor(self.marks.hidden)
        # A paused sweep that it will meet may have begun its block earlier.
        first = sweep.first_needed * way
        for other in self.sweeps:
            if other.way == way and other.frame * way > sweep.frame * way:
                first = min(first, other.first_needed * way)
        block: dict[int, View] = {}
        with closing(self._show(first * way, way, workers)) as shown:
            for view, camera in shown:
                if (frame := view.frame.index) % HOP == 0:
                    block[frame] = view
                if (frame - sweep.frame) * way < 0:
                    continue
                if fresh := frame != sweep.frame:
                    self._done += bool(sweep.points)
                    sweep.step(
                        view, camera, legs, hidden[hidden[:, 1] == frame, 0], self.samples, workers
                    )
                for other in [
                    s for s in self.sweeps if (s.way, s.frame) == (way, frame) and s is not sweep
                ]:
                    sweep.absorb(other)
                    self.sweeps.remove(other)
                sweep.take_up(view, legs)
                if frame % BLOCK == 0 or not sweep.points:
                    sweep.settle(block, legs, self.samples, workers)
                if frame % BLOCK == 0:
                    block = {frame: block[frame]}
                if not sweep.points:
                    self.sweeps.remove(sweep)
                if fresh:
                    yield
                if not sweep.points or (fresh and frame not in allowed):
                    return
        raise InputError(f"{self.video.name}: changed while it was being tracked")

    def _end_at(self, damage: DamagedVideoError) -> None:
        """Give up the frames from the damage on, and the legs that start among them."""
        if damage.frame <= self.start or damage.frame >= self.frames.stop:
            raise damage
        self.damage, self.frames = damage, range(self.start, damage.frame)
        legs, last = self.legs, damage.frame - 1
        legs.last.clamp_(max=last), legs.reached.clamp_(max=last)
        for sweep in self.sweeps:
            sweep.points.keep(legs.last[sweep.points.keys] != legs.reached[sweep.points.keys])
        kept = (legs.frame <= last) & (legs.frame != legs.last)
        self.legs = legs[kept]
        self._renumber((kept.cumsum(0) - 1).where(kept, -1))
        self.samples.known[BACKWARD][...] &= False
        backward = self.legs.way == BACKWARD
        self.legs[backward] = Legs.of(self.marks, self.frames)[backward]
        self.sweeps = [sweep for sweep in self.sweeps if sweep.way == FORWARD]

    def result(self, frames: range | None = None) -> TrackResult:
        """The tracks so far, or some `frames` of them. What is yet to come is NaN and hidden."""
        marks, frames = self.marks, frames or self.frames
        samples = self.samples.merged(frames, marks, self.viewer.scale.numpy())
        shown = (marks.frame >= frames.start) & (marks.frame < frames.stop)
        given = np.column_stack([marks.xy, np.ones(len(marks.xy))])
        samples[marks.point[shown], marks.frame[shown] - frames.start] = given[shown]
        rows = np.column_stack([marks.point, marks.frame, marks.xy]).astype(np.float32)
        return TrackResult(
            tracks=np.ascontiguousarray(samples[..., :2]),
            visible=samples[..., 2] > VISIBLE_ABOVE,
            confidence=np.ascontiguousarray(samples[..., 2]),
            ids=np.array(marks.ids),
            queries=rows[marks.is_first, 1:],
            frames=np.array(frames),
            times=self.times[frames.start - self.start : frames.stop - self.start],
            size=self.video.size,
            corrections=rows[~marks.is_first],
            hidden_marks=marks.hidden,
            pixel_aspect=float(self.video.pixel_aspect),
            first_number=self.video.first_number,
        )

    def partial_result(self) -> TrackResult:
        """The result as far as tracking has come, or up to the damage."""
        return self.result(None if self.damage else self.samples.reached())

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self.network)

    def _identity(self) -> dict[str, str]:
        """What must be unchanged for a snapshot to go on to the same result."""
        marks, viewer = self.marks, self.viewer
        arrays = marks.point, marks.frame, marks.xy, marks.hidden
        parts = {
            "video": [self.video.identity, self.video.fps],
            "points": [marks.ids, *(array.tobytes() for array in arrays)],
            "weights": self._fingerprint,
            "settings": [viewer.preset, viewer.box, viewer.working_size, self.start, self.end],
            "cyctrack version": STATE_VERSION,
        }
        return {name: sha256(ascii(part).encode()).hexdigest() for name, part in parts.items()}

    def snapshot(self) -> dict[str, NDArray[Any]]:
        """Arrays from which `restore` goes on. Their names all start with `resume`."""
        # A repaired copy of a damaged video must be tracked afresh.
        state = {"identity": {} if self.damage else self._identity(), "sweeps": len(self.sweeps)}
        sweeps = (sweep.arrays(f"resume.sweep{at}") for at, sweep in enumerate(self.sweeps))
        arrays = chain(
            self.legs.arrays("resume.legs"), self.samples.arrays("resume.samples"), *sweeps
        )
        return {name: array.copy() for name, array in arrays} | {
            "resume": np.array(json.dumps(state))
        }

    def restore(self, arrays: Mapping[str, NDArray[Any]], name: str) -> None:
        """Take up a snapshot of the same video, marks and settings. `name` is for messages."""
        state = json.loads(str(arrays.get("resume", "{}")))
        if not state.get("identity"):
            raise InputError(f"{name}: is not from an interrupted run, so it cannot be resumed")
        for part, digest in reversed(self._identity().items()):
            if state["identity"].get(part) != digest:
                raise InputError(f"{name}: cannot be resumed with different {part}")
        if (legs := Legs.from_arrays(arrays, "resume.legs", self.viewer.network.device)) is None:
            raise InputError(f"{name}: is incomplete, so it cannot be resumed")
        self.legs = legs
        self.samples.restore(arrays, "resume.samples")
        prefixes = (f"resume.sweep{at}" for at in range(state["sweeps"]))
        self.sweeps = [Sweep.from_arrays(self.viewer, arrays, prefix) for prefix in prefixes]
