"""The points that are being followed at one moment, in source pixels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cyctrack.model.sampling import inside
from cyctrack.tracking.closer_look import step_closely
from cyctrack.tracking.companions import OFFSETS, Companions
from cyctrack.tracking.follower import Memory
from cyctrack.tracking.observer import Observation, Observer
from cyctrack.tracking.small_things import SmallThings, is_small, notice
from cyctrack.tracking.subpixel import Anchors, take_anchors

PARTS = {"memory": Memory, "companions": Companions, "anchors": Anchors, "things": SmallThings}
"""The attributes that hold a point set's state."""
CPU_GROUP = 1250
GPU_GROUP = 8192
"""Points moved at a time: few enough for a CPU's cache, or enough to fill a GPU."""
VISIBLE_ABOVE = 0.5
"""The confidence above which a point is reported visible."""


class Positions(NamedTuple):
    """N points on one frame."""

    xy: NDArray[np.float32]
    """(N, 2) source pixels."""
    visible: NDArray[np.bool_]
    """(N,)."""
    confidence: NDArray[np.float32]
    """(N,) in 0..1."""


class PointSet:
    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.keys = np.zeros(0, np.int64)
        """(N,): the caller's number for each point."""
        self.memory: Memory | None = None
        self.companions: Companions | None = None
        self.anchors: Anchors | None = None
        self.things: SmallThings | None = None

    @torch.no_grad()
    def add(self, seen: Observation, xy: NDArray[np.float32], keys: NDArray[np.int64]) -> None:
        """Start following the (N, 2) positions of the frame just seen."""
        observer, follower = self.observer, self.observer.follower
        follower.preset.check_points(len(self.keys) + len(keys))
        positions = torch.tensor(xy, dtype=torch.float32)
        working = observer.to_working(positions)
        self.memory = Memory.join([self.memory, follower.start(seen.encoded, working)])
        if follower.preset.companions:
            alone = is_small(observer.working_pixels(seen.frame), working.cpu(), 1)
            companions = Companions.start(follower, seen.encoded, working, alone)
            self.companions = Companions.join([self.companions, companions])
        if seen.luma is not None:
            self.anchors = Anchors.join([self.anchors, take_anchors(seen.luma, positions)])
            things = notice(observer, seen.frame, positions, len(self.keys))
            self.things = SmallThings.join([self.things, things])
        self.keys = np.concatenate([self.keys, keys])

    def keep(self, chosen: NDArray[np.bool_]) -> None:
        """Drop every point but the `chosen`."""
        if not chosen.all():
            self.keys, rows = self.keys[chosen], torch.from_numpy(chosen)
            self.memory = self.memory[rows] if self.memory else None
            self.companions = self.companions[rows] if self.companions else None
            self.anchors = self.anchors[rows] if self.anchors else None
            self.things = self.things.kept(rows) if self.things else None

    def step(self, seen: Observation, run: Callable[..., Iterable[Tensor]] = map) -> Positions:
        """Move every point on to the frame `seen`. `run` may be a parallel `map`."""
        observer, memory, anchors = self.observer, self.memory, self.anchors

        @torch.inference_mode()
        def move(rows: slice) -> Tensor:
            assert memory is not None
            points = memory[rows]

            def step() -> Tensor:
                variance = observer.follower.step(points, seen.encoded)
                if self.companions:
                    self.companions[rows].step(observer.follower, seen.encoded, points)
                return variance

            if anchors is None:
                step()
                xy = observer.to_source(points.xy)
            else:
                things = self.things.among(rows) if self.things else None
                xy = step_closely(observer, seen, points, anchors[rows], things, step)
            confidence = points.confidence.cpu()
            return torch.column_stack([xy, confidence * inside(xy, observer.size)])

        group = CPU_GROUP if observer.network.device.type == "cpu" else GPU_GROUP
        group //= len(OFFSETS) + 1 if self.companions else 1
        groups = [slice(start, start + group) for start in range(0, len(self.keys), group)]
        moved = (run if len(groups) > 1 else map)(move, groups)
        values = torch.cat([torch.zeros(0, 3), *moved]).numpy()
        return Positions(values[:, :2], values[:, 2] > VISIBLE_ABOVE, values[:, 2])

    def snapshot(self) -> dict[str, NDArray[Any]]:
        parts = {name: getattr(self, name) for name in PARTS}
        return {"keys": self.keys} | {
            f"{part}.{name}": values.cpu().numpy()
            for part, rows in parts.items()
            for name, values in (vars(rows) if rows else {}).items()
        }

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.keys = arrays["keys"]
        devices = {field.name: self.observer.device for field in fields(Companions)}
        for part, kind in PARTS.items():
            values = {
                name: torch.tensor(array, device=devices.get(name))
                for name in (field.name for field in fields(kind))
                if (array := arrays.get(f"{part}.{name}")) is not None
            }
            setattr(self, part, kind(**values) if values else None)
