"""One step's losses: which legs are drawn, and how they reach the network."""

import torch
from torch import Tensor, nn

from cyctrack.model.devices import mixed_precision
from cyctrack.model.network import Network
from cyctrack.training import known_legs
from cyctrack.training.clips import ClipPool
from cyctrack.training.config import TrainConfig
from cyctrack.training.known_legs import POINT_PAIRS, Legs, join_legs, scene_legs
from cyctrack.training.long_cycles import Walks
from cyctrack.training.real_legs import real_losses
from cyctrack.training.scenes import MAIN, NEAR, VIEWS, compose
from cyctrack.training.sprites import SPRITE_SIDE

Views = tuple[Tensor, list[Legs]]
"""(B, V, 3, S, S) images, and the legs of each pair in `POINT_PAIRS`."""


class Objective(nn.Module):
    """A module, so that DistributedDataParallel sees a whole step as one forward pass."""

    def __init__(
        self, network: Network, teacher: Network, pool: ClipPool, config: TrainConfig
    ) -> None:
        super().__init__()
        self.network, self.pool, self.config = network, pool, config
        self.walks = Walks(config.long_cycles, pool.rng)
        self.explore = lambda frames: self.walks.explore(teacher, frames)

    def forward(self, step: int) -> dict[str, Tensor]:
        """The weighted loss terms of one step, by name."""
        config, cycles, long_cycles = self.config, self.config.cycles, self.config.long_cycles
        if long_cycles.batch and step % long_cycles.walk_every == 0:
            self.explore(self.pool.stretch(long_cycles.hops + 1, long_cycles.max_gap))
        terms = self._known_losses()
        if step % cycles.every == 0 or not terms:
            length = cycles.hops + 1 if cycles.higher_order else 2
            clips = self.pool.stretches(cycles.batch, length, cycles.max_gap)
            terms |= real_losses(self.network, clips, config.crop, cycles, config.mixed_precision)
        return terms

    def _warped_views(self) -> tuple[Views, Legs]:
        """Scenes on one frame each, with the legs of their dense flow too."""
        config = self.config.scenes
        backgrounds, sprites = self.pool.layers(config.batch, config.sprites, SPRITE_SIDE)
        backgrounds = backgrounds[:, None].expand(-1, len(VIEWS), -1, -1, -1)
        scenes = compose(backgrounds, sprites, self.config.crop, config)
        legs = [scene_legs(scenes, a, b, scenes.pick(a, config.points)) for a, b in POINT_PAIRS]
        pixels = scenes.random_positions(known_legs.DENSE_SAMPLES)
        return (scenes.images, legs), scene_legs(scenes, MAIN, NEAR, pixels)

    def _walked_views(self) -> Views:
        """Scenes on three frames of a verified walk each."""
        config, side = self.config.long_cycles, self.config.crop
        jumps = self.walks.draw(config.batch, self.config.scenes.points, side)
        sprites = self.pool.sprites(list(jumps.frames[:, MAIN]), config.sprites, SPRITE_SIDE)
        scenes = compose(jumps.frames / 255, sprites, side, self.config.scenes, jumps.centres)
        return scenes.images, [jumps.legs(scenes, a, b) for a, b in POINT_PAIRS]

    def _known_losses(self) -> dict[str, Tensor]:
        parts, dense = [], None
        if warped := self.config.scenes.batch:
            views, dense = self._warped_views()
            parts.append(views)
        if self.walks.walks:
            parts.append(self._walked_views())
        if not parts:
            return {}
        images = torch.cat([images for images, _ in parts])
        legs = join_legs([legs[pair] for pair in range(len(POINT_PAIRS)) for _, legs in parts])
        with mixed_precision(self.network.device, self.config.mixed_precision):
            frames = self.network.encode(images.transpose(0, 1).flatten(0, 1))
            targets = frames[torch.arange(len(frames.pixels)).roll(-len(images))]
            terms = known_legs.point_losses(self.network, frames, targets, legs)
            if dense is not None:
                terms |= known_legs.dense_losses(
                    self.network, frames[:warped], targets[:warped], dense
                )
        return terms
