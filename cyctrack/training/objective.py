"""One step's losses: which legs are drawn, and how they reach the network."""

import torch
from torch import Tensor, nn

from cyctrack.model.devices import mixed_precision
from cyctrack.model.network import Network
from cyctrack.training import known_legs
from cyctrack.training.clips import ClipPool
from cyctrack.training.config import TrainConfig
from cyctrack.training.known_legs import POINT_PAIRS, join_legs, scene_legs
from cyctrack.training.real_legs import real_losses
from cyctrack.training.scenes import MAIN, NEAR, SPRITE_SIDE, VIEWS, compose


class Objective(nn.Module):
    """A module, so that DistributedDataParallel sees a whole step as one forward pass."""

    def __init__(
        self, network: Network, teacher: Network, pool: ClipPool, config: TrainConfig
    ) -> None:
        super().__init__()
        self.network, self.pool, self.config = network, pool, config

    def forward(self, step: int) -> dict[str, Tensor]:
        """The weighted loss terms of one step, by name."""
        config, terms = self.config, {}
        if config.scenes.batch:
            terms |= self._known_losses()
        if step % config.cycles.every == 0:
            cycles = config.cycles
            length = cycles.hops + 1 if cycles.higher_order else 2
            clips = self.pool.stretches(cycles.batch, length, cycles.max_gap)
            terms |= real_losses(self.network, clips, config.crop, cycles, config.mixed_precision)
        return terms

    def _known_losses(self) -> dict[str, Tensor]:
        config, batch = self.config.scenes, self.config.scenes.batch
        backgrounds, sprites = self.pool.layers(batch, config.sprites, SPRITE_SIDE)
        backgrounds = backgrounds[:, None].expand(-1, len(VIEWS), -1, -1, -1)
        scenes = compose(backgrounds, sprites, self.config.crop, config)
        legs = join_legs(
            [scene_legs(scenes, a, b, scenes.pick(a, config.points)) for a, b in POINT_PAIRS]
        )
        dense = scene_legs(scenes, MAIN, NEAR, scenes.random_positions(known_legs.DENSE_SAMPLES))
        with mixed_precision(self.network.device, self.config.mixed_precision):
            frames = self.network.encode(scenes.images.transpose(0, 1).flatten(0, 1))
            targets = frames[torch.arange(len(frames.grey)).roll(-batch)]
            terms = known_legs.point_losses(self.network, frames, targets, legs)
            return terms | known_legs.dense_losses(
                self.network, frames[:batch], targets[:batch], dense
            )
