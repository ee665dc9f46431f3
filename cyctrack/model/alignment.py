"""The Gauss-Newton step that aligns a pixel patch. It has no weights of its own."""

import torch
from torch import Tensor

from cyctrack.model.sampling import pixel_centres

DAMPING = 2e-5
"""Added to the Hessian, in (grey level per pixel)², so that a plain patch suggests no move."""


def patch_offsets(side: int) -> Tensor:
    """The (side, side, 2) offsets in pixels of a patch's samples from its centre."""
    return pixel_centres((side, side)) - side / 2


def patch_gradients(bordered: Tensor) -> Tensor:
    """(..., S + 2, S + 2) grey values to the (..., 2, S²) x and y gradients of the inner ones."""
    across = bordered[..., 1:-1, 2:] - bordered[..., 1:-1, :-2]
    down = bordered[..., 2:, 1:-1] - bordered[..., :-2, 1:-1]
    return torch.stack([across, down], dim=-3).flatten(-2) / 2


def translation_solver(gradients: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Prepare the weighted least-squares shift for a patch, ignoring changes of brightness.

    `gradients` is (..., 2, P) and `weights` is (..., P), summing to one. Returns the (..., 2, P)
    matrix that maps `template - observed` to a move in pixels, and the Hessian's (..., 3) entries
    xx, yy and xy.
    """
    weights = weights[..., None, :]
    centred = gradients - (gradients * weights).sum(-1, keepdim=True)
    weighted = centred * weights
    diagonal = (weighted * centred).sum(-1, keepdim=True) + DAMPING
    cross = (weighted[..., :1, :] * centred[..., 1:, :]).sum(-1, keepdim=True)
    determinant = diagonal[..., :1, :] * diagonal[..., 1:, :] - cross * cross
    solver = (diagonal.flip(-2) * weighted - cross * weighted.flip(-2)) / determinant
    return solver, torch.cat([diagonal, cross], dim=-2)[..., 0]
