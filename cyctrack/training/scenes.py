"""Known legs: layered scenes cut from real frames, where all motion and cover is known."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.model.sampling import inside, sample, to_grey
from cyctrack.training.config import SceneConfig
from cyctrack.training.sprites import SPRITE_SIDE, cut, paste
from cyctrack.training.views import (
    Warp,
    grain_of,
    linear_map,
    log_uniform,
    random_bend,
    random_deformation,
    random_vectors,
    regrain,
    relight,
)

MAIN, NEAR, FAR = VIEWS = range(3)
"""A scene's views: one, another as if a frame later, and a third as if long after."""


@dataclass(frozen=True)
class Scenes:
    """B scenes of L layers, the background first, each seen in V views."""

    images: Tensor
    """(B, V, 3, S, S) in 0..1."""
    owner: Tensor
    """(B, V, S, S): the layer on top at each pixel."""
    warps: Warp
    """Leading dimensions (B, V, L)."""

    def layer_at(self, view: int, xy: Tensor) -> Tensor:
        """The (B, N) layers on top at (B, N, 2) positions of a view."""
        return sample(self.owner[:, view, None], xy, mode="nearest")[:, 0].long()

    def shows(self, view: int, xy: Tensor, layer: Tensor | int) -> Tensor:
        """Whether (B, N, 2) positions on `layer` are in the view and uncovered."""
        return inside(xy, (self.warps.side,) * 2) & (self.layer_at(view, xy) == layer)

    def carry(self, xy: Tensor, source: int, target: int, layer: Tensor) -> Tensor:
        """Move (B, N, 2) positions from one view to another along with the (B, N) layers."""
        on_each = xy[:, None].expand(-1, self.warps.anchor.shape[2], -1, -1)
        moved = self.warps[:, target].to_view(self.warps[:, source].to_source(on_each))
        return moved.gather(1, layer[:, None, :, None].expand(-1, 1, -1, 2))[:, 0]

    def random_positions(self, count: int) -> Tensor:
        """(B, count, 2) positions anywhere in a view."""
        return torch.rand(len(self.owner), count, 2, device=self.owner.device) * self.warps.side

    def pick(self, view: int, count: int) -> Tensor:
        """(B, count, 2) positions like those that people choose: on texture and on small things."""
        xy = self.random_positions(8 * count)
        layer = self.layer_at(view, xy)
        areas = xy.new_zeros(len(xy), self.warps.anchor.shape[2])
        areas.scatter_add_(1, layer, torch.ones_like(xy[..., 0]))
        odds = texture_at(self.images[:, view], xy) * areas.gather(1, layer).rsqrt()
        return xy.gather(1, odds.multinomial(count)[..., None].expand(-1, -1, 2))


def texture_at(images: Tensor, xy: Tensor) -> Tensor:
    """A positive (B, N) measure of local contrast in (B, 3, H, W) images at (B, N, 2) positions."""
    grey = to_grey(images)
    variance = functional.avg_pool2d(grey * grey, 4) - functional.avg_pool2d(grey, 4).square()
    return sample(variance, xy, (grey.shape[-1], grey.shape[-2]))[:, 0].clamp(1e-5, 3e-3).sqrt()


def _layer_warps(origins: Tensor, side: int, config: SceneConfig) -> Warp:
    """Place and move layers whose sources are centred on (B, L, 2) `origins`."""
    batch, layers, _ = origins.shape
    device = origins.device

    def spread(low: float, high: float, count: int = layers) -> Tensor:
        return log_uniform(low, high, batch, count, device=device)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(batch, *shape, device=device)

    foreground = (torch.arange(layers, device=device) > 0).float()
    most = torch.where(foreground > 0, 0.4, math.log(config.max_shrink))
    log_zoom = uniform(layers, 1) * (most[:, None] + 0.2) - 0.2
    pose = linear_map(
        (uniform(layers) - 0.5) * (0.4 + foreground * math.tau),
        log_zoom + (uniform(layers, 2) - 0.5) * 0.2,
        uniform(layers) * math.pi,
    )
    anchor = side * (0.5 + (uniform(layers, 2) - 0.5) * foreground[:, None] * 0.9)
    moving = (uniform(1) > config.still_camera).float()
    lively = torch.maximum(moving, foreground) * (0.5 + 0.5 * foreground)

    camera = random_vectors(spread(config.max_shift / 60, config.max_shift, 1) * moving)
    own = random_vectors(spread(config.max_shift / 40, config.max_shift * 0.8) * foreground)
    # A camera that follows its subject leaves that layer nearly still.
    followed = (uniform(layers, 1) < 0.3) * foreground[:, None]
    near_shift = torch.lerp(camera + own, own * 0.2, followed)
    far_shift = random_vectors(uniform(1) * moving * config.max_shift)
    far_shift = far_shift + random_vectors(uniform(layers) * foreground * config.max_shift * 1.3)
    change = uniform(1) * 0.9 + 0.1
    near_change = spread(0.03, 0.4) * lively
    far_change = change * (uniform(layers) * 0.5 + 0.5) * lively.sqrt()

    changes = torch.stack([torch.zeros_like(near_change), near_change, far_change], dim=1)
    return Warp(
        matrix=pose[:, None] @ random_deformation(changes * config.max_deformation),
        anchor=torch.stack([anchor, anchor + near_shift, anchor + far_shift], dim=1),
        origin=origins[:, None].expand(-1, len(VIEWS), -1, -1),
        bend=random_bend(changes * config.max_bend, side),
        side=side,
    )


def compose(
    backgrounds: Tensor,
    pieces: Tensor,
    side: int,
    config: SceneConfig,
    origins: Tensor | None = None,
) -> Scenes:
    """Build scenes with views of `side` pixels.

    `backgrounds` is (B, V, 3, H, H), a frame for each view, and `pieces` is (B, K, 3, s, s), both
    in 0..1. `origins` (B, V, 2) says which part of each background to look at; by default, any.
    """
    batch, count = pieces.shape[:2]
    sprites = cut(pieces, config)
    device, extent = backgrounds.device, backgrounds.shape[-1]
    centres = torch.full((batch, count + 1, 2), SPRITE_SIDE / 2, device=device)
    centres[:, 0] = extent / 2 + (torch.rand(batch, 2, device=device) - 0.5) * max(extent - side, 0)
    warps = _layer_warps(centres, side, config)
    if origins is not None:
        origin = torch.cat([origins[:, :, None], warps.origin[:, :, 1:]], dim=2)
        warps = Warp(warps.matrix, warps.anchor, origin, warps.bend, side)
    strength = torch.rand(batch, len(VIEWS), device=device) * config.lighting
    strength[:, :FAR] *= 0.2

    images = warps[:, :, 0].render(backgrounds)
    owner = torch.zeros_like(images[:, :, 0])
    for layer in range(1, count + 1):
        gains = (torch.randn_like(strength) * strength * 0.15).exp()
        covered = paste(images, sprites, layer - 1, warps[:, :, layer], gains)
        owner.masked_fill_(covered, layer)
    images = relight(images.flatten(0, 1), strength.flatten())
    if config.grain:
        grain = grain_of(backgrounds[:, MAIN]).repeat_interleave(len(VIEWS))
        images = regrain(images, grain * config.grain)
    return Scenes(images.unflatten(0, (batch, len(VIEWS))), owner, warps)
