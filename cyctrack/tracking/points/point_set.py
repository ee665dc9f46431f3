"""The points that are being followed at one moment, worked on in groups."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from cyctrack.tracking.camera import Camera
from cyctrack.tracking.points.follower import Follower
from cyctrack.tracking.points.memory import Guide, Memory, Sighting
from cyctrack.tracking.points.neighbours import OFFSETS
from cyctrack.tracking.views import View

CPU_GROUP = 1250
GPU_GROUP = 8192
"""Points worked on at a time: few enough for a CPU's cache, or enough to fill a GPU."""


class PointSet:
    def __init__(self, follower: Follower) -> None:
        self.follower, viewer = follower, follower.viewer
        self.keys = torch.zeros(0, dtype=torch.long)
        """(N,): the caller's number for each point."""
        self.memory: Memory | None = None
        self.group = CPU_GROUP if viewer.network.device.type == "cpu" else GPU_GROUP
        self.group //= len(OFFSETS) + 1 if viewer.preset.neighbours and not follower.light else 1

    def __len__(self) -> int:
        return len(self.keys)

    def _groups(self, count: int) -> list[slice]:
        return [slice(start, start + self.group) for start in range(0, count, self.group)]

    @torch.inference_mode()
    def add(self, view: View, xy: Tensor, keys: Tensor) -> None:
        """Start following the (N, 2) source positions of the frame just seen."""
        parts = [self.follower.start(view, xy[rows]) for rows in self._groups(len(keys))]
        self.extend(parts, keys)

    @torch.inference_mode()
    def extend(self, parts: Iterable[Memory | None], keys: Tensor) -> None:
        if len(keys):
            self.memory = Memory.join(filter(None, [self.memory, *parts]))
            self.keys = torch.cat([self.keys, keys])

    @torch.inference_mode()
    def keep(self, chosen: Tensor) -> None:
        """Drop every point but the (N,) `chosen`."""
        if self.memory and not chosen.all():
            self.keys, self.memory = self.keys[chosen], self.memory[chosen]

    def step(
        self,
        view: View,
        motion: Camera | Guide,
        hidden: Tensor | None = None,
        run: Callable[..., Iterable[Sighting]] = map,
    ) -> Sighting:
        """Move every point on to `view`, as `Follower.step` does. `run` may be a parallel `map`."""
        memory, groups = self.memory, self._groups(len(self))
        if not memory:
            return Sighting.of_marks(torch.zeros(0, 2), torch.zeros(0, 2))

        @torch.inference_mode()
        def move(rows: slice) -> Sighting:
            if len(groups) == 1:
                return self.follower.step(memory, view, motion, hidden)
            covered = None if hidden is None else hidden[rows]
            own = motion[rows] if isinstance(motion, Guide) else motion
            return self.follower.step(memory[rows], view, own, covered)

        return Sighting.join((run if len(groups) > 1 else map)(move, groups))
