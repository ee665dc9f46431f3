"""Tracking one frame at a time, for live video and for callers that own the loop."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cyctrack.data.coordinates import Box
from cyctrack.data.marks import Queries, marks_from_rows
from cyctrack.errors import InputError
from cyctrack.io.video.source import ArrayFrame, check_size
from cyctrack.model.weights import WeightsLike, as_network
from cyctrack.tracking.observer import Observation, Observer
from cyctrack.tracking.point_set import PointSet, Positions
from cyctrack.tracking.presets import get_preset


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
        self._points: PointSet | None = None
        self._seen: Observation | None = None

    def update(self, frame: NDArray[Any]) -> Positions:
        """Take the next (H, W, 3) uint8 frame; return every point, in the order they were added."""
        frame = np.array(frame, order="C")  # a copy, since cameras reuse their buffers
        if frame.ndim != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8:
            raise InputError(
                f"expected a uint8 frame of (H, W, 3), not {frame.dtype} {frame.shape}"
            )
        size = frame.shape[1], frame.shape[0]
        if self._points is None:
            check_size("frame", size)
            observer = Observer(self._network, self._preset, size, self._resolution, self._crop)
            self._points = PointSet(observer)
        observer = self._points.observer
        if size != observer.size:
            raise InputError(
                f"this frame's size is {size}, but the first one's was {observer.size}"
            )
        self._seen = observer.look([ArrayFrame(0, math.nan, frame)])[0]
        return self._points.step(self._seen)

    def add(self, points: ArrayLike) -> None:
        """Start following rows of `x, y` on the frame last given to `update`."""
        if self._points is None or self._seen is None:
            raise InputError("give a frame to `update` before adding points on it")
        marks = list(marks_from_rows(points))
        if any(mark.frame is not None for mark in marks):
            raise InputError("a streaming tracker takes rows of x, y, without a frame")
        queries = Queries.from_marks(marks)
        queries.check_inside(self._points.observer.size, self._crop)
        self._points.add(self._seen, queries.xy, queries.point)
