"""The sub-pixel step for dense flow: TV-L1 refinement on the frames' own pixels."""

import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.model.sampling import inside, pixel_centres, resize_field, sample, size_of

DATA_WEIGHT = 60.0
"""Of the brightness residual, in grey levels of 0..1, against the flow's total variation."""
COUPLING = 0.25
ITERATIONS = 12
"""Primal-dual steps after each warp."""
SHADING_SHARE = 0.9
SHADING_SIZE = 4
"""This share of the blur at this many pixels is removed, so that changing light is not motion."""
EDGE_SHARPNESS = 10.0
"""How quickly a grey-level step frees the flow to jump."""


def _texture(grey: Tensor) -> Tensor:
    width, height = size_of(grey)
    small = resize_field(grey, (-(-width // SHADING_SIZE), -(-height // SHADING_SIZE)))
    return grey - SHADING_SHARE * resize_field(small, (width, height))


def _gradients(grey: Tensor) -> Tensor:
    padded = functional.pad(grey, [1] * 4, "replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    return torch.cat([across, padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]], dim=1) / 2


def _median(flow: Tensor) -> Tensor:
    """A 3 x 3 median, by rows and then by columns."""
    flow = functional.pad(flow, [1] * 4, "replicate")
    for axis in (-1, -2):
        a, b, c = (flow.narrow(axis, start, flow.shape[axis] - 2) for start in range(3))
        flow = torch.maximum(a.minimum(b), a.maximum(b).minimum(c))
    return flow


def refine_flow(flow: Tensor, source: Tensor, target: Tensor, trust: Tensor, warps: int) -> Tensor:
    """Improve (1, 2, H, W) flow between (1, 1, H, W) grey frames in 0..1.

    Where the (1, 1, H, W) `trust` is zero the pixels are ignored, and flow is filled in.
    """
    size = size_of(source)
    centres = pixel_centres(size, flow.device)
    freedom = (-EDGE_SHARPNESS * _gradients(source).square().sum(1, keepdim=True).sqrt()).exp()
    freedom = freedom.clamp_(min=0.1)
    source, target = _texture(source), _texture(target)
    own_gradients = _gradients(source)
    # The dual variables, each with a leading line of zeros that makes divergence a subtraction.
    across, down = flow.new_zeros(2, 1, 2, size[1] + 1, size[0] + 1)
    inner_across, inner_down = across[..., 1:, 1:-1], down[..., 1:-1, 1:]
    bounds = [(-bound, bound) for bound in (freedom[..., :-1], freedom[..., :-1, :])]
    for _ in range(warps):
        xy = centres + flow.movedim(1, -1)
        warped = sample(target, xy, mode="bicubic" if flow.device.type != "mps" else "bilinear")
        gradients = (own_gradients + _gradients(warped)) / 2
        offset = warped - source - (gradients * flow).sum(1, keepdim=True)
        inverse = -1 / (gradients.square().sum(1, keepdim=True) + 1e-7)
        upper = trust * inside(xy, size) * (DATA_WEIGHT * COUPLING)
        lower, (gx, gy) = -upper, gradients.split(1, dim=1)
        flow = flow.clone()
        for _ in range(ITERATIONS):
            residual = torch.addcmul(offset, gx, flow[:, :1]).addcmul_(gy, flow[:, 1:])
            flow.addcmul_(gradients, residual.mul_(inverse).clamp_(lower, upper))
            flow.add_(across[..., 1:, 1:], alpha=COUPLING).sub_(
                across[..., 1:, :-1], alpha=COUPLING
            )
            flow.add_(down[..., 1:, 1:], alpha=COUPLING).sub_(down[..., :-1, 1:], alpha=COUPLING)
            inner_across.add_(flow.diff(dim=-1), alpha=0.2 / COUPLING).clamp_(*bounds[0])
            inner_down.add_(flow.diff(dim=-2), alpha=0.2 / COUPLING).clamp_(*bounds[1])
        flow = _median(flow)
    return flow
