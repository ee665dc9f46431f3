"""The points that are being followed at one moment, in source pixels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cyctrack.model.sampling import inside
from cyctrack.tracking.closer_look import step_closely
from cyctrack.tracking.follower import Memory
from cyctrack.tracking.observer import Observation, Observer
from cyctrack.tracking.rows import Rows
from cyctrack.tracking.small_things import SmallThings, notice
from cyctrack.tracking.subpixel import Anchors, take_anchors

Part = TypeVar("Part", bound=Rows)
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
        self.anchors: Anchors | None = None
        self.things: SmallThings | None = None

    @torch.no_grad()
    def add(self, seen: Observation, xy: NDArray[np.float32], keys: NDArray[np.int64]) -> None:
        """Start following the (N, 2) positions of the frame just seen."""
        positions = torch.tensor(xy, dtype=torch.float32)
        memory = self.observer.follower.start(seen.encoded, self.observer.to_working(positions))
        self.memory = Memory.join([self.memory, memory])
        if seen.luma is not None:
            self.anchors = Anchors.join([self.anchors, take_anchors(seen.luma, positions)])
            things = notice(self.observer, seen.frame, positions, len(self.keys))
            self.things = SmallThings.join([self.things, things])
        self.keys = np.concatenate([self.keys, keys])

    def keep(self, chosen: NDArray[np.bool_]) -> None:
        """Drop every point but the `chosen`."""
        if not chosen.all():
            self.keys, rows = self.keys[chosen], torch.from_numpy(chosen)
            self.memory = self.memory[rows] if self.memory else None
            self.anchors = self.anchors[rows] if self.anchors else None
            self.things = self.things.kept(rows) if self.things else None

    def step(self, seen: Observation, run: Callable[..., Iterable[Tensor]] = map) -> Positions:
        """Move every point on to the frame `seen`. `run` may be a parallel `map`."""
        observer, memory, anchors = self.observer, self.memory, self.anchors

        @torch.inference_mode()
        def move(rows: slice) -> Tensor:
            assert memory is not None
            points = memory[rows]
            if anchors is None:
                observer.follower.step(points, seen.encoded)
                xy = observer.to_source(points.xy)
            else:
                things = self.things.among(rows) if self.things else None
                xy = step_closely(observer, seen, points, anchors[rows], things)
            confidence = points.confidence.cpu()
            return torch.column_stack([xy, confidence * inside(xy, observer.size)])

        group = CPU_GROUP if observer.network.device.type == "cpu" else GPU_GROUP
        groups = [slice(start, start + group) for start in range(0, len(self.keys), group)]
        moved = (run if len(groups) > 1 else map)(move, groups)
        values = torch.cat([torch.zeros(0, 3), *moved]).numpy()
        return Positions(values[:, :2], values[:, 2] > VISIBLE_ABOVE, values[:, 2])

    def snapshot(self) -> dict[str, NDArray[Any]]:
        parts = {"memory": self.memory, "anchors": self.anchors, "things": self.things}
        return {"keys": self.keys} | {
            f"{part}.{name}": values.cpu().numpy()
            for part, rows in parts.items()
            for name, values in (vars(rows) if rows else {}).items()
        }

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        def read(kind: type[Part], part: str) -> Part | None:
            names = [field.name for field in fields(kind)]
            if f"{part}.{names[0]}" not in arrays:
                return None
            devices = {field.name: self.observer.device for field in fields(Memory)}
            return kind(
                **{
                    name: torch.tensor(arrays[f"{part}.{name}"], device=devices.get(name))
                    for name in names
                }
            )

        self.keys, self.memory = arrays["keys"], read(Memory, "memory")
        self.anchors, self.things = read(Anchors, "anchors"), read(SmallThings, "things")
