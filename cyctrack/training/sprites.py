"""Foreground layers: ragged ellipses cut from pieces of real frames."""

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


def _repaint(sprites: Tensor, share: float) -> Tensor:
    """Give a `share` of (B, 3, s, s) sprites a new colour and less texture, like fur or cloth."""
    count, device, middle = len(sprites), sprites.device, slice(48, 80)
    brightness, chance = torch.rand(2, count, 1, 1, 1, device=device)
    colour = brightness**1.5 + torch.randn(count, 3, 1, 1, device=device) * 0.07
    texture = sprites - sprites[..., middle, middle].mean((2, 3), keepdim=True)
    plain = colour + texture * log_uniform(0.15, 1.2, count, 1, 1, 1, device=device)
    return plain.clamp_(0, 1).where(chance < share, sprites)


def paste(
    images: Tensor, sprites: Tensor, warps: Warp, gains: Tensor, rolls: Tensor, config: SceneConfig
) -> Tensor:
    """Paint (B, 3, s, s) sprites into (B, V, 3, S, S) images; return the (B, V, S, S) cover.

    In each view a sprite is lit by its (B, V) `gains`, and its outline slips over its texture by
    (B, V, 2) `rolls`, of about one, as a body's does when it turns away.
    """
    count, device = len(sprites), sprites.device
    radius = log_uniform(*config.sprite_radius, count, device=device)
    narrow = (radius / log_uniform(1, 5, count, device=device)).clamp(min=2.5)
    sharpness = narrow / log_uniform(0.8, 2.5, count, device=device)
    roughness, roundness = torch.rand(2, count, device=device)
    ragged = smooth_noise(count, 1, 6, 32, device) + smooth_noise(count, 1, 16, 32, device) * 0.5
    ragged = functional.interpolate(ragged, SPRITE_SIDE, mode="bilinear")
    ragged *= roughness.view(-1, 1, 1, 1) * 0.4
    strip = torch.cat([_repaint(sprites, config.plain_sprites), ragged], dim=1)
    strip = strip.transpose(0, 1).flatten(1, 2)[None]

    offsets = warps.offsets()
    slips = rolls * (roundness * narrow.clamp(max=20) * config.max_roll).view(-1, 1, 1)
    radii = torch.stack([radius * 1.2, narrow], dim=-1).view(-1, 1, 2, 1, 1)
    distance = torch.hypot(*((offsets + slips[..., None, None]) / radii).unbind(2))
    scene, view, y, x = near = (distance < REACH).nonzero(as_tuple=True)
    xy = (offsets[scene, view, :, y, x] + SPRITE_SIDE / 2).clamp_(0.5, SPRITE_SIDE - 0.5)
    xy[:, 1] += scene * SPRITE_SIDE
    values = sample(strip, xy[None])[0]
    opacity = ((values[3] - distance[near] + 1) * sharpness[scene] + 0.5).clamp_(0, 1)
    colours = (values[:3] * gains[scene, view]).T
    images[scene, view, :, y, x] = images[scene, view, :, y, x].lerp_(colours, opacity[:, None])
    return torch.zeros_like(distance, dtype=torch.bool).index_put_(near, opacity > 0.5)
