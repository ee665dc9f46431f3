"""The known legs of each step: warped scenes, and scenes built on verified walks."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from cyctrack.training.clips import ClipPool
from cyctrack.training.config import TrainConfig
from cyctrack.training.known_legs import DENSE_SAMPLES, POINT_PAIRS, Legs, join_legs, scene_legs
from cyctrack.training.long_cycles import Walks
from cyctrack.training.scenes import MAIN, NEAR, VIEWS, compose
from cyctrack.training.sprites import SPRITE_SIDE

Views = tuple[Tensor, list[Legs]]
"""(B, V, 3, S, S) images, and the legs of each pair in `POINT_PAIRS`."""


class Batch(NamedTuple):
    """B scenes, view after view: the target of an image's legs is the image B places on."""

    images: Tensor
    """(V * B, 3, S, S) in 0..1."""
    legs: Legs
    dense: Legs | None
    """Legs of random pixels, from as many of the first images as it has rows."""


def _warped_views(pool: ClipPool, count: int, config: TrainConfig) -> tuple[Views, Legs]:
    """Scenes on one frame each, with the legs of their dense flow too."""
    backgrounds, sprites = pool.layers(count, config.scenes.sprites, SPRITE_SIDE)
    backgrounds = backgrounds[:, None].expand(-1, len(VIEWS), -1, -1, -1)
    scenes = compose(backgrounds, sprites, config.crop, config.scenes)
    legs = [scene_legs(scenes, a, b, scenes.pick(a, config.scenes.points)) for a, b in POINT_PAIRS]
    pixels = scenes.random_positions(DENSE_SAMPLES)
    return (scenes.images, legs), scene_legs(scenes, MAIN, NEAR, pixels)


def _walked_views(pool: ClipPool, walks: Walks, count: int, config: TrainConfig) -> Views:
    """Scenes on three frames of a verified walk each."""
    jumps = walks.draw(count, config.scenes.points, config.crop)
    sprites = pool.sprites(list(jumps.frames[:, MAIN]), config.long_cycles.sprites, SPRITE_SIDE)
    scenes = compose(jumps.frames / 255, sprites, config.crop, config.scenes, jumps.centres)
    return scenes.images, [jumps.legs(scenes, a, b) for a, b in POINT_PAIRS]


def draw_batches(pool: ClipPool, walks: Walks, config: TrainConfig) -> Iterator[Batch | None]:
    """Batches without end; None while there is nothing to build one from."""
    ahead = config.scenes.ahead
    dense_count = math.ceil(config.scenes.batch * config.scenes.dense_share)
    while True:
        parts, dense = [], None
        if config.scenes.batch:
            views, dense = _warped_views(pool, config.scenes.batch * ahead, config)
            parts.append(views)
        if walks.walks:
            parts.append(_walked_views(pool, walks, config.long_cycles.batch * ahead, config))
        if not parts:
            yield None
            continue
        for step in range(ahead):
            rows = slice(step, None, ahead)
            images = torch.cat([images[rows] for images, _ in parts])
            yield Batch(
                images.transpose(0, 1).flatten(0, 1),
                join_legs([legs[view].take(rows) for view in VIEWS for _, legs in parts]),
                dense and join_legs([dense.take(slice(step, dense_count * ahead, ahead))]),
            )
