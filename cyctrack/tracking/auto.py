"""Points that cyctrack chooses itself, and replaces as they end: what a camera solver needs."""

import json
from collections import deque
from collections.abc import Generator, Mapping
from contextlib import closing
from functools import cached_property
from hashlib import sha256
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from cyctrack.data.coordinates import Box
from cyctrack.data.marks import check_point_count, check_samples
from cyctrack.data.tracklets import Tracklets
from cyctrack.data.tracks import VISIBLE_ABOVE
from cyctrack.errors import InputError
from cyctrack.io.video.source import DamagedVideoError, Video
from cyctrack.model.network import Network
from cyctrack.model.sampling import inside
from cyctrack.model.threads import workers_for
from cyctrack.model.weights import fingerprint
from cyctrack.parallel import Workers, in_background
from cyctrack.tracking.camera import Camera
from cyctrack.tracking.picking import renew
from cyctrack.tracking.points.belief import Belief
from cyctrack.tracking.points.follower import Follower
from cyctrack.tracking.points.memory import Memory
from cyctrack.tracking.points.point_set import PointSet
from cyctrack.tracking.presets import Preset, get_preset
from cyctrack.tracking.views import View, Viewer
from cyctrack.tracking.workspace import STATE_VERSION

RENEW_BELOW, RENEW_EVERY = 0.95, 4
"""Points are added once under this share of them is left, and otherwise only every few frames."""


class AutoJob:
    """Keeps `count` points alive, going forward. It is driven as a `Workspace` is.

    A point ends for good when it is first hidden or lost: to a solver, a new track does no harm,
    and a wrong find does. New points start only where the (H, W) `mask` is not zero.
    """

    def __init__(
        self,
        video: Video,
        count: int,
        network: Network,
        preset: str | Preset = "default",
        *,
        mask: ArrayLike | None = None,
        start: int = 0,
        end: int | None = None,
        resolution: int | None = None,
        crop: Box | None = None,
    ) -> None:
        if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"auto must be a number of points, 1 or more, not {count!r}")
        self.video, self.count, self.start, self.end = video, int(count), start, end
        self.network = network
        self.viewer = Viewer(network, get_preset(preset), video.size, resolution, crop)
        video.check_range(start, end)
        check_point_count(self.count)
        self.viewer.preset.check_points(self.count)
        check_samples(self.count, video.expected_frames(start, end) or 0)
        self.region = self._region(mask)
        self.damage: DamagedVideoError | None = None
        self.points, self.belief = PointSet(Follower(self.viewer)), Belief.start(0)
        self.done, self.born = 0, 0
        """Frames so far, and points."""
        self.keys: list[NDArray[np.int64]] = []
        self.samples: list[NDArray[np.float32]] = []
        self.births: list[NDArray[np.int64]] = []
        """As they came: each sample's point, its x, y and confidence, and each point's frame."""

    def _region(self, mask: ArrayLike | None) -> NDArray[np.bool_]:
        """The working frame's pixels on which a point may start."""
        size, (left, top, width, height) = self.viewer.working_size, self.viewer.box
        if mask is None:
            return np.ones(size[::-1], bool)
        if (allowed := np.asarray(mask) != 0).shape != self.video.size[::-1]:
            raise InputError(
                f"the mask must be of (H, W) = {self.video.size[::-1]}, not {allowed.shape}"
            )
        shown = allowed[top : top + height, left : left + width].astype(np.uint8)
        region = cv2.resize(shown, size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
        if not region.any():
            raise InputError("the mask leaves no room for points")
        return region

    @property
    def progress(self) -> tuple[int, int]:
        """Frames done, and to do in all."""
        return self.done, max(self.video.expected_frames(self.start, self.end) or 0, self.done)

    def steps(self) -> Generator[None]:
        """Track, yielding after each frame. Closing it loses nothing: the next call goes on."""
        # The last frame done is seen again, for the camera's step from it.
        first = self.start + max(self.done - 1, 0)
        frames = self.video.frames(first, None if self.end is None else self.end + 1)
        try:
            with (
                workers_for(self.viewer.network.device) as workers,
                closing(frames),
                in_background(frames) as decoded,
            ):
                for view, camera in self.viewer.follow(decoded, workers):
                    if view.frame.index == self.start + self.done:
                        self._step(view, camera, workers)
                        yield
        except DamagedVideoError as damage:
            if not self.done:
                raise
            self.damage = damage
        if not self.done:
            raise self.video.past_the_end(self.start)

    def run(self) -> Tracklets:
        """Track all that is left. Raises `damage`, with the result, if the video has any."""
        deque(self.steps(), maxlen=0)
        if self.damage:
            self.damage.result = self.partial_result()
            raise self.damage
        return self.result()

    def _keep(self, chosen: torch.Tensor) -> None:
        self.points.keep(chosen)
        self.belief = self.belief[chosen]

    def _record(self, keys: torch.Tensor, xy: torch.Tensor, confidence: torch.Tensor) -> None:
        self.keys.append(keys.numpy().copy())
        self.samples.append(np.column_stack([xy, confidence]).astype(np.float32))

    def _step(self, view: View, camera: Camera, workers: Workers) -> None:
        points, viewer = self.points, self.viewer
        sighting = points.step(view, camera, None, workers.map)
        confidence = self.belief.update(sighting)
        going = (confidence > VISIBLE_ABOVE) & inside(sighting.xy, viewer.working_size)
        going &= not camera.cut
        self._record(points.keys[going], sighting.source_xy[going], confidence[going])
        self._keep(going)
        if self.done % RENEW_EVERY == 0 or len(points) < RENEW_BELOW * self.count:
            ending, new = renew(view.picture, self.region, sighting.xy[going].numpy(), self.count)
            self._keep(~torch.isin(torch.arange(len(points)), torch.tensor(ending.copy())))
            self._begin(view, viewer.to_source(torch.tensor(new)))
        self.done += 1

    def _begin(self, view: View, xy: torch.Tensor) -> None:
        keys = torch.arange(len(xy)) + self.born
        self.points.add(view, xy, keys)
        self.belief = Belief.join([self.belief, Belief.start(len(xy))])
        self._record(keys, xy, torch.ones(len(xy)))
        self.births.append(np.full(len(xy), view.frame.index))
        self.born += len(xy)

    def partial_result(self) -> Tracklets:
        """The tracks so far, without points that were never followed to a second frame."""
        keys, births = np.concatenate(self.keys), np.concatenate(self.births)
        samples = np.concatenate(self.samples)[keys.argsort(kind="stable")]
        lengths = np.bincount(keys, minlength=self.born)
        kept = lengths >= min(self.done, 2)
        queries = np.column_stack([births, samples[lengths.cumsum() - lengths, :2]])
        return Tracklets(
            ids=np.arange(kept.sum()).astype(f"U{len(str(self.born))}"),
            queries=queries[kept].astype(np.float32),
            frames=self.start + np.arange(self.done),
            times=self.video.times(self.start, self.start + self.done),
            size=self.video.size,
            pixel_aspect=float(self.video.pixel_aspect),
            first_number=self.video.first_number,
            lengths=lengths[kept],
            samples=samples[kept.repeat(lengths)],
        )

    def result(self) -> Tracklets:
        if not len((result := self.partial_result()).ids):
            where = "" if self.region.all() else " inside the mask"
            raise InputError(f"{self.video.name}: has no corner{where} that could be followed")
        return result

    @cached_property
    def _identity(self) -> dict[str, str]:
        """What must be unchanged for a snapshot to go on to the same result."""
        viewer = self.viewer
        parts = {
            "cyctrack version": STATE_VERSION,
            "settings": [viewer.preset, viewer.box, viewer.working_size, self.start, self.end],
            "weights": fingerprint(self.network),
            "points": ["auto", self.count, self.region.tobytes()],
            "video": [self.video.identity, self.video.fps],
        }
        return {name: sha256(ascii(part).encode()).hexdigest() for name, part in parts.items()}

    def snapshot(self) -> dict[str, NDArray[Any]]:
        """Arrays from which `restore` goes on. Their names all start with `resume`."""
        # A repaired copy of a damaged video must be tracked afresh.
        state = {"identity": {} if self.damage else self._identity, "done": self.done}
        arrays = dict(self.belief.arrays("resume.belief")) | {
            "resume.alive": self.points.keys.numpy()
        }
        if self.points.memory:
            arrays |= self.points.memory.arrays("resume.memory")
        for name in ("keys", "samples", "births"):
            arrays[f"resume.{name}"] = np.concatenate(getattr(self, name))
        return {name: array.copy() for name, array in arrays.items()} | {
            "resume": np.array(json.dumps(state))
        }

    def restore(self, arrays: Mapping[str, NDArray[Any]], name: str) -> None:
        """Take up a snapshot of the same video and settings. `name` is for messages."""
        state = json.loads(str(arrays.get("resume", "{}")))
        if not state.get("identity"):
            raise InputError(f"{name}: is not from an interrupted run, so it cannot be resumed")
        for part, digest in self._identity.items():
            if state["identity"].get(part) != digest:
                raise InputError(f"{name}: cannot be resumed with different {part}")
        device = self.viewer.network.device
        if (belief := Belief.from_arrays(arrays, "resume.belief", device)) is None:
            raise InputError(f"{name}: is incomplete, so it cannot be resumed")
        self.points, self.belief = PointSet(Follower(self.viewer)), belief
        memory = Memory.from_arrays(arrays, "resume.memory", device)
        self.points.extend([memory], torch.tensor(arrays["resume.alive"]))
        self.keys, self.samples, self.births = (
            [arrays[f"resume.{part}"]] for part in ("keys", "samples", "births")
        )
        self.done, self.born = state["done"], len(self.births[0])
