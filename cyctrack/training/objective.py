"""One step's losses: which legs are drawn, and how they reach the network."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from cyctrack.model.devices import mixed_precision
from cyctrack.model.network import Network
from cyctrack.training.batches import Batch, draw_batches
from cyctrack.training.clips import ClipPool
from cyctrack.training.config import TrainConfig
from cyctrack.training.dormancy import watching_dormancy
from cyctrack.training.known_legs import Legs, dense_losses, point_losses
from cyctrack.training.long_cycles import Walks
from cyctrack.training.real_legs import real_losses
from cyctrack.training.scenes import VIEWS


class KnownLosses(nn.Module):
    """The loss terms of a `Batch`. No shape depends on a value, so CUDA can replay it whole."""

    def __init__(self, network: Network, config: TrainConfig) -> None:
        super().__init__()
        self.network, self.config = network, config

    def forward(self, images: Tensor, legs: Legs, dense: Legs | None = None) -> dict[str, Tensor]:
        scenes = len(images) // len(VIEWS)
        with (
            mixed_precision(self.network.device, self.config.mixed_precision),
            watching_dormancy(self.network) as dormant,
        ):
            frames = self.network.encode(images)
            terms = point_losses(self.network, frames, legs, scenes)
            if dense:
                count = len(dense.source)
                source, target = frames[:count], frames[scenes : scenes + count]
                terms |= dense_losses(self.network, source, target, dense)
        return terms | {"dormancy": torch.stack(dormant).sum() * self.config.dormancy}


class Objective(nn.Module):
    """A module, so that DistributedDataParallel sees a whole step as one forward pass."""

    def __init__(
        self, network: Network, teacher: Network, pool: ClipPool, config: TrainConfig
    ) -> None:
        super().__init__()
        self.network, self.pool, self.config = network, pool, config
        self.walks = Walks(config.long_cycles, teacher, pool)
        self.batches = draw_batches(pool, self.walks, config)
        self.known: dict[int, KnownLosses] = {}
        """By the number of images, which grows once the first walk has come home."""

    def forward(self, step: int) -> dict[str, Tensor]:
        """The weighted loss terms of one step, by name."""
        config, cycles, long_cycles = self.config, self.config.cycles, self.config.long_cycles
        if long_cycles.batch and step % long_cycles.walk_every == 0:
            self.walks.explore()
        batch = next(self.batches)
        terms = self._known_losses(batch) if batch else {}
        if step % cycles.every == 0 or not terms:
            length = cycles.hops + 1 if cycles.higher_order else 2
            clips = self.pool.stretches(cycles.batch, length, cycles.max_gap)
            real = partial(
                real_losses, self.network, clips, config.crop, cycles, config.mixed_precision
            )
            if terms:
                return terms | real()
            with watching_dormancy(self.network) as dormant:
                return real() | {"dormancy": torch.stack(dormant).sum() * config.dormancy}
        return terms

    def _known_losses(self, batch: Batch) -> dict[str, Tensor]:
        inputs: tuple[Any, ...] = tuple(part for part in batch if part is not None)
        count = len(batch.images)
        if count not in self.known:
            self.known[count] = KnownLosses(self.network, self.config)
            if self.config.cuda_graphs and batch.images.is_cuda:
                torch.cuda.make_graphed_callables(
                    self.known[count], inputs, allow_unused_input=True
                )
        return dict(self.known[count](*inputs))
