"""The loss terms. Every weight that masks a term is detached, so hiding pixels earns nothing."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.model.sampling import follow, inside, length, pixel_centres, sample, size_of

Penalty = Literal["robust", "squared"]

ROBUST_KNEE = 0.3
"""Pixels. The robust penalty is linear below this error and logarithmic above."""
MASK_FLOOR = 0.05
"""A pixel called hidden keeps this weight, so that a mask of zeros is a mask of ones."""
CENSUS_SIDE = 7
EDGE_SHARPNESS = 50.0
"""How quickly a grey-level step, in 0..1, frees the flow from smoothness."""


def penalise(error: Tensor, penalty: Penalty = "robust") -> Tensor:
    """The cost of errors given in pixels; zero at zero."""
    if penalty == "squared":
        return error.square()
    return (error / ROBUST_KNEE).log1p() + 0.03 * error


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    weights = weights.detach().to(values.dtype)
    return (values * weights).sum() / weights.sum().clamp(min=1e-6)


class Cycle(NamedTuple):
    """A walk of (B, N) points around a closed route."""

    error: Tensor
    """Pixels between where each point ends and where it should."""
    stops: list[Tensor]
    """(B, N, 2) positions on each frame of the route."""
    in_view: Tensor
    """Whether a point's true home is in the last view."""


def walk_cycle[Frame](
    model: Callable[[Frame, Frame], Tensor], route: Sequence[Frame], start: Tensor, home: Tensor
) -> Cycle:
    """Follow the flows of `model`, (B, 2, H, W) in pixels, from (B, N, 2) `start` along `route`.

    The route's last frame is its first again. `home` is where `start` lies in that last frame:
    `start` itself in the paper, and elsewhere once the view has changed, so zero flow misses it.
    """
    flows = [model(source, target) for source, target in pairwise(route)]
    stops = follow(start, flows)
    return Cycle(length(stops[-1] - home), stops, inside(home, size_of(flows[-1])))


def cycle_loss(cycle: Cycle, visible: Tensor | None = None, penalty: Penalty = "robust") -> Tensor:
    """The paper's equation 1, L = E_x ρ(‖B(F(x)) - x‖), for a route of any length.

    `visible` is the (B, N) learned mask in 0..1. With ρ squared and no mask it is the paper's own.
    """
    weights = cycle.in_view if visible is None else cycle.in_view * visible.clamp(min=MASK_FLOOR)
    return weighted_mean(penalise(cycle.error, penalty), weights)


def _census(grey: Tensor) -> Tensor:
    """(B, 1, H, W) in 0..1 to the soft signs of 7 x 7 neighbours, at every second pixel."""
    neighbours = functional.unfold(grey * 255, CENSUS_SIDE, stride=2)
    difference = neighbours - neighbours[:, CENSUS_SIDE**2 // 2, None]
    return difference * (0.81 + difference.square()).rsqrt()


def census_loss(source: Tensor, target: Tensor, flow: Tensor, visible: Tensor) -> Tensor:
    """Soft Hamming distance between `source` and `target` pulled back along `flow`.

    The images are (B, 1, H, W) grey and `visible` is (B, 1, H, W), all in 0..1; `flow` is
    (B, 2, H, W) in pixels.
    """
    xy = pixel_centres(size_of(flow), flow.device) + flow.movedim(1, -1)
    distance = (_census(source) - _census(sample(target, xy))).square()
    hamming = (distance / (0.1 + distance)).sum(1)
    margin = CENSUS_SIDE // 2
    weights = visible[:, 0].clamp(min=MASK_FLOOR) * inside(xy, size_of(flow))
    weights = weights[:, margin:-margin:2, margin:-margin:2].flatten(1)
    return weighted_mean((hamming + 0.01) ** 0.4 - 0.01**0.4, weights)


def smoothness_loss(grey: Tensor, flow: Tensor) -> Tensor:
    """First differences of (B, 2, H, W) flow, forgiven at the edges of (B, 1, H, W) `grey`."""
    across, down = (
        (flow.diff(dim=axis).abs() * (-EDGE_SHARPNESS * grey.diff(dim=axis).abs()).exp()).mean()
        for axis in (-1, -2)
    )
    return across + down


def visibility_loss(logit: Tensor, visible: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy against a target that the network cannot move."""
    target = visible.detach().float()
    losses = functional.binary_cross_entropy_with_logits(logit, target, reduction="none")
    return weighted_mean(losses, weights)


def uncertainty_loss(log_error: Tensor, error: Tensor, weights: Tensor) -> Tensor:
    """Laplace negative log-likelihood, least when `exp(log_error)` is the mean error."""
    log_error = log_error.clamp(-4, 4)
    return weighted_mean((error.detach() + 0.02) * (-log_error).exp() + log_error, weights)


def contrastive_loss(logits: Tensor, cells: Tensor, weights: Tensor) -> Tensor:
    """Make each of the (B, N, h, w) maps peak at its (B, N, 2) true position, given in cells."""
    at_truth = sample(logits.flatten(0, 1)[:, None], cells.flatten(0, 1)[:, None])
    return weighted_mean(torch.logsumexp(logits, (2, 3)) - at_truth.view_as(weights), weights)
