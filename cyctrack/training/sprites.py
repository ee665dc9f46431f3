"""Foreground layers: ragged ellipses cut from pieces of real frames."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.model.sampling import length, sample
from cyctrack.training.config import SceneConfig
from cyctrack.training.views import Warp, chances, log_uniform, random_vectors, smooth_noise

SPRITE_SIDE = 128
"""Side in pixels of the piece of a frame from which a foreground layer is cut."""
REACH = 2.0
"""Radii from its centre beyond which even a ragged outline covers nothing."""
FLAT, ROUND = 1e-3, 1.2
"""Curvatures, per radius. At its outline a round skin is foreshortened by nearly a half."""
LONGEST_STREAK, STREAK_TAPS = 12.0, 5
"""Pixels of motion blur, and the copies that are averaged along it."""


class Sprites(NamedTuple):
    """K foreground layers for each of B scenes."""

    colours: Tensor
    """(B, K, 3, s, s)."""
    bulge: Tensor
    """(B, K, 1, s, s): the radii by which the outline bulges there."""
    radii: Tensor
    """(B, K, 2) pixels, along x and y of the piece."""
    sharpness: Tensor
    """(B, K): opacity gained per radius."""


class Skins(NamedTuple):
    """How each layer's picture lies on it: flat, or draped on a body that rolls under its outline.

    Fields are (..., 2), along x and y of the layer.
    """

    curvature: Tensor
    """Per pixel."""
    roll: Tensor
    """Pixels of skin."""

    def to_skin(self, offsets: Tensor) -> Tensor:
        return (offsets * self.curvature).sinh() / self.curvature + self.roll

    def to_offsets(self, skin: Tensor) -> Tensor:
        return ((skin - self.roll) * self.curvature).asinh() / self.curvature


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
    return Sprites(
        colours=_repaint(pieces, config.plain_sprites).unflatten(0, shape),
        bulge=bulge.unflatten(0, shape),
        radii=torch.stack([radius * 1.2, narrow], dim=-1),
        sharpness=narrow / log_uniform(0.8, 2.5, *shape, device=device),
    )


def drape(radii: Tensor, changes: Tensor, share: float) -> Skins:
    """(B, V, K, 2) skins for sprites of (B, K, 2) radii, which roll by (B, V, K) `changes`."""
    radii = radii[:, None].expand(-1, changes.shape[1], -1, -1)
    is_round = chances(share, len(radii), 1, radii.shape[2], 1, device=radii.device)
    roll = torch.randn_like(radii).clamp(-2, 2) * changes[..., None] * radii * 0.55
    return Skins(torch.where(is_round, ROUND, FLAT) / radii, roll * is_round)


def _read(pieces: Tensor, scene: Tensor, offsets: Tensor) -> Tensor:
    """(C, ...) values of (B, C, s, s) pieces, mirrored at their edges, at (..., 2) offsets."""
    xy = SPRITE_SIDE - ((offsets + SPRITE_SIDE / 2) % (2 * SPRITE_SIDE) - SPRITE_SIDE).abs()
    xy.clamp_(0.5, SPRITE_SIDE - 0.5)[..., 1] += scene * SPRITE_SIDE
    return sample(pieces.transpose(0, 1).flatten(1, 2)[None], xy[None])[0]


def paste(
    images: Tensor, sprite: Sprites, skin: Skins, warps: Warp, gains: Tensor, blurred: float
) -> Tensor:
    """Paint one sprite into each of (B, V, 3, S, S) images; return the (B, V, S, S) cover.

    In each view it is lit by its (B, V) `gains`, and is streaked with a chance of `blurred`.
    """
    offsets, device = warps.offsets(), images.device
    distance = torch.hypot(*(offsets / sprite.radii.view(-1, 1, 2, 1, 1)).unbind(2))
    scene, view, y, x = near = (distance < REACH).nonzero(as_tuple=True)
    taps = offsets[scene, view, :, y, x][None]
    if blurred:
        longest = (sprite.radii.amin(-1, keepdim=True) * 1.5).clamp(max=LONGEST_STREAK)
        lengths = torch.rand_like(gains) * longest * chances(blurred, *gains.shape, device=device)
        steps = torch.linspace(-0.5, 0.5, STREAK_TAPS, device=device)[:, None, None]
        taps = taps + steps * random_vectors(lengths)[scene, view]
    depth = _read(sprite.bulge, scene, taps)[0] + 1 - length(taps / sprite.radii[scene])
    opacity = (depth * sprite.sharpness[scene] + 0.5).clamp_(0, 1).mean(0)
    on_skin = Skins(*(field[scene, view] for field in skin)).to_skin(taps)
    colours = (_read(sprite.colours, scene, on_skin).mean(1) * gains[scene, view]).T
    images[scene, view, :, y, x] = images[scene, view, :, y, x].lerp_(colours, opacity[:, None])
    return torch.zeros_like(distance, dtype=torch.bool).index_put_(near, opacity > 0.5)
