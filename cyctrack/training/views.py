"""Known changes of view: warps whose inverse we can compute, and changes of light and lens.

Everything here draws from torch's global generator, on the device of its arguments.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.model.alignment import patch_offsets
from cyctrack.model.sampling import length, sample, to_grey

ELASTIC_CELL = 16
"""Pixels between the control points of an elastic bend."""
INVERSION_STEPS = 8
"""Bends are gentle enough for this many fixed-point steps to invert them to 0.01 pixels."""
MAX_GRAIN = 0.02
"""Grey levels, of 1. More than this everywhere is texture, not noise."""


def log_uniform(low: float, high: float, *shape: int, device: torch.device) -> Tensor:
    return torch.empty(shape, device=device).uniform_(math.log(low), math.log(high)).exp()


def random_vectors(lengths: Tensor) -> Tensor:
    """(..., 2) vectors of the given lengths, in random directions."""
    angle = torch.rand_like(lengths) * math.tau
    return torch.stack([angle.cos(), angle.sin()], dim=-1) * lengths[..., None]


def smooth_noise(count: int, channels: int, cells: int, side: int, device: torch.device) -> Tensor:
    """(count, channels, side, side) of noise with about unit variance, `cells` bumps across."""
    coarse = torch.randn(count, channels, cells, cells, device=device)
    return functional.interpolate(coarse, (side, side), mode="bilinear") * 1.4


def linear_map(angle: Tensor, log_scales: Tensor, axis: Tensor) -> Tensor:
    """(..., 2, 2): stretch by (..., 2) `log_scales` along a direction `axis`, then turn."""

    def rotation(radians: Tensor) -> Tensor:
        cos, sin = radians.cos(), radians.sin()
        return torch.stack([cos, -sin, sin, cos], dim=-1).unflatten(-1, (2, 2))

    return rotation(angle + axis) * log_scales.exp()[..., None, :] @ rotation(-axis)


def random_deformation(strength: Tensor) -> Tensor:
    """(..., 2, 2) random turn, zoom and shear, each with a spread of about `strength`."""
    turn, zoom, shear = torch.randn(3, *strength.shape, device=strength.device).clamp(-2.2, 2.2)
    log_scales = torch.stack([zoom + 0.6 * shear, zoom - 0.6 * shear], dim=-1) * strength[..., None]
    return linear_map(turn * strength, log_scales, torch.rand_like(strength) * math.pi)


def random_bend(pixels: Tensor, side: int) -> Tensor:
    """(..., 2, g, g) control displacements for a view of `side`, of about `pixels` each."""
    count, cells = pixels.numel(), max(side // ELASTIC_CELL, 2)
    fine = torch.randn(count, 2, cells, cells, device=pixels.device).clamp(-1.5, 1.5)
    broad = smooth_noise(count, 2, max(cells // 3, 1), cells, pixels.device).clamp(-2, 2)
    return (fine + 2 * broad).view(*pixels.shape, 2, cells, cells) * pixels[..., None, None, None]


@dataclass(frozen=True)
class Warp:
    """Maps a square view onto its source: `matrix @ (xy + bend(xy) - anchor) + origin`.

    All fields share leading dimensions, written `...` here, and so do the positions given.
    """

    matrix: Tensor
    """(..., 2, 2)."""
    anchor: Tensor
    """(..., 2): where `origin` appears in the view, in pixels."""
    origin: Tensor
    """(..., 2): a position in the source, in its pixels."""
    bend: Tensor
    """(..., 2, g, g): elastic displacement over the view, in pixels."""
    side: int

    def __getitem__(self, index: Any) -> Self:
        fields = self.matrix, self.anchor, self.origin, self.bend
        matrix, anchor, origin, bend = (field[index] for field in fields)
        return type(self)(matrix, anchor, origin, bend, self.side)

    def scaled(self, share: float) -> Self:
        """A `share` of the way from the plain view of the source to this one."""
        matrix = torch.eye(2, device=self.matrix.device).lerp(self.matrix, share)
        anchor = self.origin.lerp(self.anchor, share)
        return type(self)(matrix, anchor, self.origin, self.bend * share, self.side)

    def _bend_at(self, xy: Tensor) -> Tensor:
        bends = self.bend.flatten(0, -4)
        return sample(bends, xy.reshape(len(bends), -1, 2), (self.side,) * 2).mT.reshape(xy.shape)

    def to_source(self, xy: Tensor) -> Tensor:
        """(..., N, 2) positions in the view to positions in the source."""
        centred = xy + self._bend_at(xy) - self.anchor[..., None, :]
        return centred @ self.matrix.mT + self.origin[..., None, :]

    def to_view(self, xy: Tensor) -> Tensor:
        """(..., N, 2) positions in the source to positions in the view."""
        inverse = torch.linalg.inv_ex(self.matrix).inverse
        unbent = (xy - self.origin[..., None, :]) @ inverse.mT + self.anchor[..., None, :]
        view = unbent
        for _ in range(INVERSION_STEPS):
            view = unbent - self._bend_at(view)
        return view

    def offsets(self) -> Tensor:
        """(..., 2, side, side): each view pixel's position in the source, less `origin`."""
        bends = (self.matrix @ self.bend.flatten(-2)).view(-1, *self.bend.shape[-3:])
        offsets = functional.interpolate(bends, self.side, mode="bilinear")
        offsets = offsets.view(*self.anchor.shape, self.side, self.side)
        centres = torch.arange(self.side, device=offsets.device) + 0.5
        centred = centres - self.anchor[..., None]
        across, down = (self.matrix[..., None] * centred[..., None, :, :]).unbind(-2)
        return offsets.add_(across[..., None, :]).add_(down[..., None])

    def render(self, sources: Tensor) -> Tensor:
        """View (..., C, H, W) sources, mirrored at their edges, giving (..., C, side, side)."""
        xy = (self.offsets() + self.origin[..., None, None]).flatten(0, -4).movedim(1, -1)
        views = sample(sources.flatten(0, -4), xy, padding="reflection")
        return views.unflatten(0, self.anchor.shape[:-1])


def grain_of(images: Tensor) -> Tensor:
    """(B,): about the sensor noise of (B, 3, H, W) images, from their quietest parts."""
    grey = to_grey(images)
    detail = (grey[..., 2:-2, 2:-2] - functional.avg_pool2d(grey, 5, stride=1)).abs()
    return (functional.avg_pool2d(detail, 16).flatten(1).quantile(0.2, dim=1) * 2).clamp(
        max=MAX_GRAIN
    )


def regrain(images: Tensor, grain: Tensor) -> Tensor:
    """Add fresh noise, of about (B,) `grain`, to (B, 3, S, S) images in 0..1.

    A warp carries a frame's noise along with its picture, which real motion does not. Unless that
    noise is drowned, the network learns to follow it, and then fails on faint footage.
    """
    count, _, side, _ = images.shape
    coarse = torch.randn(count, 1, side * 2 // 3, side * 2 // 3, device=images.device)
    level = grain * log_uniform(0.8, 1.8, count, device=images.device)
    noise = functional.interpolate(coarse, side, mode="bicubic") * level.view(-1, 1, 1, 1)
    return noise.add(images).clamp_(0, 1)


def relight(images: Tensor, strength: Tensor) -> Tensor:
    """Give (B, 3, S, S) images in 0..1 new light, blur and noise, by (B,) `strength` in 0..1."""
    count, _, side, _ = images.shape
    device, amount = images.device, strength.view(-1, 1, 1, 1)

    def chance(probability: float) -> Tensor:
        return torch.rand(count, device=device) < probability

    shadows = (smooth_noise(count, 1, 7, side, device) * 2).tanh() * 0.12
    shading = smooth_noise(count, 1, 3, side, device) * 0.12 + shadows
    tint = torch.randn(count, 3, 1, 1, device=device) * 0.05
    exposure, haze = torch.randn(2, count, 1, 1, 1, device=device)
    images = images * ((shading + exposure * 0.18) * amount).exp() * (1 + tint * amount)

    # A streak in a random direction, of random width: motion blur and defocus in one kernel.
    offsets = patch_offsets(7).to(device)
    along = random_vectors(torch.ones(count, device=device))[:, None, None]
    streak = (log_uniform(0.3, 2.5, count, device=device) * chance(0.35) + 0.2).view(-1, 1, 1)
    defocus = (log_uniform(0.2, 1.0, count, device=device) * chance(0.2) + 0.2).view(-1, 1, 1)
    lengthwise = (offsets * along).sum(-1).square()
    across = length(offsets).square() - lengthwise
    kernels = (-lengthwise / (streak**2 + defocus**2) / 2 - across / defocus**2 / 2).exp()
    kernels = (kernels / kernels.sum((1, 2), keepdim=True))[:, None]
    planes = functional.pad(images.transpose(0, 1), [3] * 4, "replicate")
    images = functional.conv2d(planes, kernels, groups=count).transpose(0, 1)

    grain = torch.randn(count, 1, side, side, device=device)
    blotches = smooth_noise(count, 3, side // 4, side, device) * 0.5
    noise = (grain + blotches) * log_uniform(0.001, 0.02, count, 1, 1, 1, device=device)
    return (images + noise + haze * 0.04 * amount).clamp_(0, 1)
