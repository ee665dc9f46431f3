"""Tracking one frame at a time, for live video and for callers that own the loop."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from cyctrack.data.coordinates import Box
from cyctrack.data.marks import Queries, marks_from_rows
from cyctrack.data.tracks import VISIBLE_ABOVE
from cyctrack.errors import InputError
from cyctrack.io.video.source import ArrayFrame, check_size
from cyctrack.model.weights import WeightsLike, as_network
from cyctrack.tracking.camera import camera_between
from cyctrack.tracking.points.belief import Belief
from cyctrack.tracking.points.follower import Follower
from cyctrack.tracking.points.point_set import PointSet
from cyctrack.tracking.presets import get_preset
from cyctrack.tracking.views import View, Viewer


class Positions(NamedTuple):
    """N points on one frame."""

    xy: NDArray[np.float32]
    """(N, 2) source pixels."""
    visible: NDArray[np.bool_]
    """(N,)."""
    confidence: NDArray[np.float32]
    """(N,) in 0..1."""


class Tracker:
    """Follows points forward through frames as they arrive, in constant memory.

    >>> tracker = Tracker()
    >>> tracker.update(first_frame)
    >>> tracker.add([[120.5, 80.5]])
    >>> xy, visible, confidence = tracker.update(next_frame)
    """

    def __init__(
        self,
        weights: WeightsLike = None,
        preset: str = "default",
        device: str | None = None,
        *,
        resolution: int | None = None,
        crop: Box | None = None,
    ) -> None:
        self._preset, self._resolution, self._crop = get_preset(preset), resolution, crop
        self._network = as_network(weights, device)
        self._state: tuple[PointSet, View] | None = None
        self._belief, self._added = Belief.start(0), 0

    @property
    def ids(self) -> list[int]:
        """The number of each point that `update` returns. Points count from 0 as they are added."""
        return sorted(self._state[0].keys.tolist()) if self._state else []

    def update(self, frame: NDArray[Any]) -> Positions:
        """Take the next (H, W, 3) uint8 frame; return every point, in the order they were added."""
        frame = np.array(frame, order="C")  # a copy, since cameras reuse their buffers
        if frame.ndim != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8:
            raise InputError(
                f"expected a uint8 frame of (H, W, 3), not {frame.dtype} {frame.shape}"
            )
        size = frame.shape[1], frame.shape[0]
        points, before = self._state or (self._new_points(size), None)
        viewer = points.follower.viewer
        if size != viewer.size:
            raise InputError(f"this frame's size is {size}, but the first one's was {viewer.size}")
        index, viewer.eager = before.frame.index + 1 if before else 0, False
        view = viewer.for_points(viewer.look([ArrayFrame(index, math.nan, frame)])[0])
        self._state = points, view
        sighting = points.step(view, camera_between((before or view).glance, view.glance))
        order = points.keys.argsort()
        confidence = self._belief.update(sighting)[order].numpy()
        return Positions(sighting.source_xy[order].numpy(), confidence > VISIBLE_ABOVE, confidence)

    def _new_points(self, size: tuple[int, int]) -> PointSet:
        check_size("frame", size)
        viewer = Viewer(self._network, self._preset, size, self._resolution, self._crop)
        return PointSet(Follower(viewer))

    def _current(self) -> tuple[PointSet, View]:
        if self._state is None:
            raise InputError("give a frame to `update` before adding points on it")
        return self._state

    def _positions(self, points: ArrayLike) -> Tensor:
        size, marks = self._current()[0].follower.viewer.size, list(marks_from_rows(points))
        if any(mark.frame is not None for mark in marks):
            raise InputError("a streaming tracker takes rows of x, y, without a frame")
        queries = Queries.from_marks(marks)
        queries.check_inside(size, self._crop)
        return torch.tensor(queries.xy)

    def _start(self, xy: Tensor, keys: Tensor) -> None:
        points, view = self._current()
        self._preset.check_points(len(points) + len(keys))
        points.add(view, xy, keys)
        self._belief = Belief.join([self._belief, Belief.start(len(keys))])

    def add(self, points: ArrayLike) -> list[int]:
        """Start following rows of `x, y` on the frame last given to `update`. Returns their ids."""
        xy = self._positions(points)
        keys = torch.arange(len(xy)) + self._added
        self._start(xy, keys)
        self._added += len(xy)
        return keys.tolist()

    def remove(self, point: int) -> None:
        """Stop following the point with this id. The others keep theirs."""
        if point not in self.ids:
            raise InputError(f"no point has the id {point}")
        points = self._current()[0]
        self._belief = self._belief[kept := points.keys != point]
        points.keep(kept)

    def correct(self, point: int, xy: ArrayLike) -> None:
        """Say that the point with this id is at `x, y` on the frame last given to `update`."""
        position = self._positions([xy])  # type: ignore[arg-type]
        self.remove(point)
        self._start(position, torch.tensor([point]))
