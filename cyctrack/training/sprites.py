"""Foreground layers: ragged ellipses cut from pieces of real frames."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.model.sampling import sample
from cyctrack.training.config import SceneConfig
from cyctrack.training.views import Warp, log_uniform, smooth_noise

SPRITE_SIDE = 128
"""Side in pixels of the piece of a frame from which a foreground layer is cut."""
REACH = 2.0
"""Radii from its centre beyond which even a ragged outline covers nothing."""


class Sprites(NamedTuple):
    """K foreground layers for each of B scenes."""

    texels: Tensor
    """(B, K, 4, s, s): colour, and the radii by which the outline bulges there."""
    radii: Tensor
    """(B, K, 2) pixels, along x and y of the texels."""
    sharpness: Tensor
    """(B, K): opacity gained per radius."""


def _repaint(pieces: Tensor, share: float) -> Tensor:
    """Give a `share` of (B, 3, s, s) pieces a new colour and less texture, like fur or cloth."""
    count, device, middle = len(pieces), pieces.device, slice(48, 80)
    brightness, chance = torch.rand(2, count, 1, 1, 1, device=device)
    colour = brightness**1.5 + torch.randn(count, 3, 1, 1, device=device) * 0.07
    texture = pieces - pieces[..., middle, middle].mean((2, 3), keepdim=True)
    plain = colour + texture * log_uniform(0.15, 1.2, count, 1, 1, 1, device=device)
    return plain.clamp_(0, 1).where(chance < share, pieces)


def cut(pieces: Tensor, config: SceneConfig) -> Sprites:
    """Shape (B, K, 3, s, s) pieces of frames."""
    shape, device = pieces.shape[:2], pieces.device
    count, pieces = shape.numel(), pieces.flatten(0, 1)
    roughness = torch.rand(*shape, device=device)
    radius = log_uniform(*config.sprite_radius, *shape, device=device)
    narrow = (radius / log_uniform(1, 5, *shape, device=device)).clamp(min=2.5)
    ragged = smooth_noise(count, 1, 6, 32, device) + smooth_noise(count, 1, 16, 32, device) * 0.5
    bulge = functional.interpolate(ragged, SPRITE_SIDE, mode="bilinear")
    bulge *= roughness.view(-1, 1, 1, 1) * 0.4
    texels = torch.cat([_repaint(pieces, config.plain_sprites), bulge], dim=1)
    return Sprites(
        texels=texels.unflatten(0, shape),
        radii=torch.stack([radius * 1.2, narrow], dim=-1),
        sharpness=narrow / log_uniform(0.8, 2.5, *shape, device=device),
    )


def paste(images: Tensor, sprites: Sprites, layer: int, warps: Warp, gains: Tensor) -> Tensor:
    """Paint one `layer` of the sprites into (B, V, 3, S, S) images; return the (B, V, S, S) cover.

    In each view it is lit by its (B, V) `gains`.
    """
    texels, radii, sharpness = (field[:, layer] for field in sprites)
    offsets = warps.offsets()
    distance = torch.hypot(*(offsets / radii.view(-1, 1, 2, 1, 1)).unbind(2))
    scene, view, y, x = near = (distance < REACH).nonzero(as_tuple=True)
    xy = (offsets[scene, view, :, y, x] + SPRITE_SIDE / 2).clamp_(0.5, SPRITE_SIDE - 0.5)
    xy[:, 1] += scene * SPRITE_SIDE
    values = sample(texels.transpose(0, 1).flatten(1, 2)[None], xy[None])[0]
    opacity = ((values[3] - distance[near] + 1) * sharpness[scene] + 0.5).clamp_(0, 1)
    colours = (values[:3] * gains[scene, view]).T
    images[scene, view, :, y, x] = images[scene, view, :, y, x].lerp_(colours, opacity[:, None])
    return torch.zeros_like(distance, dtype=torch.bool).index_put_(near, opacity > 0.5)
