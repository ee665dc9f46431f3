"""The last step, on the source's own pixels: align each point's patch, allowing it to deform.

A patch is kept for as long as it still fits, so error does not add up from frame to frame. The
result may only adjust an estimate, never replace it. This runs on the CPU, where the
full-resolution frame is, and converts nothing but small windows of it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from cyctrack.data.coordinates import Pixels
from cyctrack.model.alignment import patch_gradients, patch_offsets
from cyctrack.model.sampling import length, sample
from cyctrack.tracking.points.course import turned
from cyctrack.tracking.points.rows import Rows

PATCH = 19
WINDOW = 32
"""Source pixels read around a point: the patch, with room to move and grow."""
SPREAD = 8.5
"""Pixels: the radius at which the patch's weight falls away, so a 20-pixel thing can fill it."""
ITERATIONS = 3
MIN_SPREAD = 0.35
"""Working pixels by which this step may always doubt the estimate that it is given."""
DAMPING = torch.tensor([1e-6] * 2 + [3e-5] * 4)
"""On the shift and on the four terms of deformation, in (grey level per pixel)²."""
FITS_BELOW = 0.3
RENEW_ABOVE = 0.2
"""Shares of a patch's variance left unexplained. It is renewed before it stops fitting."""
MAX_DEFORMATION = 0.3
INDEPENDENT_PIXELS = 12.0
"""Neighbouring residuals are correlated, so a patch is worth about this many measurements."""

_BORDERED = patch_offsets(PATCH + 2)
_OFFSETS = _BORDERED[1:-1, 1:-1].flatten(0, 1)
_WEIGHTS = (-((length(_OFFSETS) / SPREAD) ** 6)).softmax(0)
_BASIS = torch.cat([torch.ones(PATCH**2, 1), _OFFSETS], dim=1)


@dataclass
class Patches(Rows):
    """The full-resolution patches of N points."""

    patch: Tensor
    """(N, P) grey values, less their mean."""
    solver: Tensor
    """(N, 6, P): from residuals to a step in shift and deformation."""
    covariance: Tensor
    """(N, 2, 2) of the shift, per unit of residual variance."""
    shape: Tensor
    """(N, 2, 2): how the patch has deformed since it was taken."""
    correction: Tensor
    """(N, 2): what was last added to the network's estimate."""


def read_windows(pixels: Pixels, xy: Tensor, side: int = WINDOW) -> tuple[Tensor, Tensor]:
    """(N, C, side, side) uint8 values of a grey or colour frame, and their (N, 2) corners.

    Each is centred on one of the (N, 2) positions, or as near to it as the frame's edges allow.
    """
    pixels = np.atleast_3d(pixels)
    if min(pixels.shape[:2]) < side:
        padding = [(0, max(side - extent, 0)) for extent in pixels.shape[:2]]
        pixels = np.pad(pixels, [*padding, (0, 0)], "edge")
    last = np.array(pixels.shape[1::-1]) - side
    corners = (xy.numpy().round() - side // 2).clip(0, last).astype(np.int64)
    windows = sliding_window_view(pixels, (side, side), (0, 1))[corners[:, 1], corners[:, 0]]
    return torch.from_numpy(np.ascontiguousarray(windows)), torch.from_numpy(corners)


def _mean(values: Tensor) -> Tensor:
    return (values * _WEIGHTS).sum(-1, keepdim=True)


def take_patches(luma: Pixels, xy: Tensor) -> Patches:
    """The patches at (N, 2) positions, in source pixels, of an (H, W) frame."""
    windows, corners = read_windows(luma, xy)
    bordered = sample(windows / 255, (xy - corners)[:, None, None] + _BORDERED)[:, 0]
    patch, gradients = bordered[:, 1:-1, 1:-1].flatten(1), patch_gradients(bordered)
    basis = (_BASIS / torch.tensor([1, SPREAD, SPREAD])).T
    jacobian = (basis[:, None] * gradients[:, None]).flatten(1, 2)
    jacobian = jacobian - _mean(jacobian)
    inverse = torch.linalg.inv((jacobian * _WEIGHTS) @ jacobian.mT + DAMPING.diag())
    solver = inverse @ (jacobian * _WEIGHTS)
    solver[:, 2:] /= SPREAD
    identity = torch.eye(2).repeat(len(xy), 1, 1)
    return Patches(
        patch - _mean(patch),
        solver,
        inverse[:, :2, :2].clone(),
        identity,
        torch.zeros_like(xy),
    )


class Fit(NamedTuple):
    """N patches aligned to a frame."""

    xy: Tensor
    """(N, 2) source pixels."""
    shape: Tensor
    """(N, 2, 2)."""
    noise: Tensor
    """(N,): the variance that is left unexplained."""
    misfit: Tensor
    """(N,): that, as a share of the patch's variance."""


def align(patches: Patches, luma: Pixels, start: Tensor, spin: Tensor) -> Fit:
    """Align the patches from (N, 2) positions of an (H, W) frame, turned by (N,) radians more."""
    windows, corners = read_windows(luma, start)
    windows = windows / 255
    # Rows: the centre, then where a step in x and a step in y lead.
    pose = torch.cat([(start - corners)[:, None], turned(patches.shape, spin[:, None])], dim=1)
    energy = _mean(patches.patch.square()) + 1e-6
    for _ in range(ITERATIONS):
        observed = sample(windows, _BASIS @ pose)[:, 0]
        observed = observed - _mean(observed)
        gain = (energy / (_mean(observed.square()) + 1e-6)).sqrt()
        residual = patches.patch - observed * gain
        step = (residual[:, None] @ patches.solver.mT).view(-1, 3, 2).clamp(-1.5, 1.5)
        pose = pose + step @ pose[:, 1:]
    noise = _mean(residual.square())[:, 0]
    return Fit(pose[:, 0] + corners, pose[:, 1:], noise, noise / energy[:, 0])


def refine(
    patches: Patches, fit: Fit, luma: Pixels, xy: Tensor, spread: Tensor, visible: Tensor
) -> Tensor:
    """Improve (N, 2) estimates whose errors are about (N,) `spread`, all in source pixels.

    Updates the patches of the `visible` points in place.
    """
    shift, shape, misfit = fit.xy - xy, fit.shape, fit.misfit
    deformation = (shape - torch.eye(2)).abs().amax((1, 2))
    fits = visible & (misfit < FITS_BELOW) & (length(shift) < 3 * spread)
    fits &= deformation < 2 * MAX_DEFORMATION

    # A Kalman update: along an edge, or on a plain patch, the network's estimate stands.
    prior = spread.square().view(-1, 1, 1) * torch.eye(2)
    measured = patches.covariance * (fit.noise.view(-1, 1, 1) + 1e-5) / INDEPENDENT_PIXELS
    correction = (prior @ torch.linalg.solve(prior + measured, shift[..., None]))[..., 0]
    patches.correction[:] = correction.where(fits[:, None], patches.correction * 0.5)
    patches.shape[:] = shape.where(fits[:, None, None], patches.shape)
    refined = xy + patches.correction
    stale = (
        visible & (~fits | (misfit > RENEW_ABOVE) | (deformation > MAX_DEFORMATION))
    ).nonzero()[:, 0]
    if len(stale):
        fresh = take_patches(luma, refined[stale])
        fresh.correction = patches.correction[stale]
        patches[stale] = fresh
    return refined
