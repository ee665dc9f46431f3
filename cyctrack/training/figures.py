"""Jointed figures: three sprites in a row become a far limb, a body and a near limb of one skin."""

import torch
from torch import Tensor

from cyctrack.training.sprites import Sprites
from cyctrack.training.views import Warp, chances, linear_map, log_uniform, random_vectors

SMALLEST_BODY = 12.0
"""Pixels of radius. Smaller sprites stay on their own."""
SWING = 0.7
"""Spread in radians of a limb's swing, at a change of 1."""


def join(sprites: Sprites, warps: Warp, changes: Tensor, share: float) -> tuple[Sprites, Warp]:
    """Make limbs of the sprites on either side of a `share` of every third one.

    `warps` and `changes`, by which limbs swing, are (B, V, K), for the K sprites alone.
    """
    (batch, count), device = sprites.sharpness.shape, changes.device
    layers = torch.arange(count, device=device)
    body = (layers // 3 * 3 + 1).clamp(max=count - 1)
    radii = sprites.radii[:, body]
    limb = chances(share, batch, count, device=device)[:, body] & (layers != body)
    limb &= radii[..., 0] > SMALLEST_BODY

    long = radii[..., 0] * log_uniform(0.4, 0.9, batch, count, device=device)
    thin = (long / log_uniform(2.5, 8, batch, count, device=device)).clamp(min=2.0)
    direction = random_vectors(torch.ones_like(long))
    swing = torch.randn_like(changes).clamp(-2, 2) * changes * SWING
    angle = swing - direction[:, None, :, 1].atan2(direction[:, None, :, 0])
    trunk = warps[:, :, body]
    turned = linear_map(angle, torch.zeros_like(trunk.anchor), angle) @ trunk.matrix
    joint = (direction * radii * 0.75)[:, None, :, :, None]
    root = torch.stack([-0.8 * long, 0 * long], dim=-1)[:, None, :, :, None]
    to_joint = torch.linalg.inv_ex(trunk.matrix).inverse @ joint
    anchor = trunk.anchor + (to_joint - torch.linalg.inv_ex(turned).inverse @ root)[..., 0]

    def of_limbs(new: Tensor, old: Tensor, chosen: Tensor = limb) -> Tensor:
        return new.where(chosen.view(*chosen.shape, *[1] * (old.ndim - chosen.ndim)), old)

    in_views = limb[:, None]
    return (
        Sprites(
            of_limbs(sprites.colours[:, body], sprites.colours),
            sprites.bulge,
            of_limbs(torch.stack([long, thin], dim=-1), sprites.radii),
            of_limbs(thin / 1.2, sprites.sharpness),
        ),
        Warp(
            of_limbs(turned, warps.matrix, in_views),
            of_limbs(anchor, warps.anchor, in_views),
            warps.origin,
            of_limbs(trunk.bend, warps.bend, in_views),
            warps.side,
        ),
    )
