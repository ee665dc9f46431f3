"""Teaching both heads along legs whose other end is known."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from cyctrack.model.config import DENSE_LEVEL, STRIDES
from cyctrack.model.correlation import all_pairs
from cyctrack.model.dense_head import flow_at
from cyctrack.model.frames import Encoded
from cyctrack.model.network import Network
from cyctrack.model.sampling import length, sample
from cyctrack.training import losses
from cyctrack.training.scenes import FAR, MAIN, NEAR, Scenes
from cyctrack.training.views import log_uniform, random_vectors

POINT_STEPS = 2
DENSE_ITERATIONS = 3
ITERATION_DECAY = 0.8
"""Each iteration counts this much of the next, as in RAFT."""
FOUND_WITHIN = 4.0
"""Pixels. A point that is visible but missed by more is to be reported as not found."""
HIDDEN_WEIGHT = 0.15
"""Weight of a hidden point's position: worth a guess from its neighbours, but no more."""
CONTRASTIVE_WEIGHT = 0.25
FINE_SHARPNESS = 20.0
"""From cosine similarity to logits, for the contrastive loss at stride 4."""
DENSE_WEIGHT = 0.7
DENSE_SAMPLES = 512
"""Pixels of each view at which dense flow is compared with the truth."""


class Legs(NamedTuple):
    """N points in each of B source views, and where they are in a target view."""

    source: Tensor
    """(B, N, 2) pixels."""
    target: Tensor
    """(B, N, 2) pixels."""
    visible: Tensor
    """(B, N): whether the target view shows the point."""
    decoy: Tensor
    """(B, N, 2): where the point would be had it moved with something else."""
    weight: Tensor
    """(B, N): 0 for points that only fill the batch."""
    slack: Tensor
    """(B, N) pixels by which `target` may itself be wrong; 0 on a known warp."""

    def take(self, rows: slice) -> Self:
        return type(self)(*(field[rows] for field in self))


def scene_legs(scenes: Scenes, source: int, target: int, xy: Tensor) -> Legs:
    """The legs from (B, N, 2) positions of one view to another view."""
    layer = scenes.layer_at(source, xy)
    moved = scenes.carry(xy, source, target, layer)
    neighbour = scenes.layer_at(source, xy + torch.randn_like(xy) * 8)
    decoy = scenes.carry(xy, source, target, neighbour)
    return Legs(
        xy,
        moved,
        scenes.shows(target, moved, layer),
        decoy,
        torch.ones_like(xy[..., 0]),
        torch.zeros_like(xy[..., 0]),
    )


def join_legs(parts: list[Legs]) -> Legs:
    return Legs(*(torch.cat(fields) for fields in zip(*parts, strict=True)))


POINT_PAIRS = ((MAIN, NEAR), (NEAR, FAR), (FAR, MAIN))
"""Source and target views. Each view is once a source and once a target."""


def tracking_starts(legs: Legs, best_match: Tensor) -> Tensor:
    """Starts like those met in tracking: close, far, on the wrong layer or at a look-alike."""
    shape, device = legs.weight.shape, legs.weight.device
    kind = torch.rand(*shape, 1, device=device)
    reach = torch.where(kind[..., 0] < 0.1, 40.0, 10.0)
    starts = legs.target + random_vectors(log_uniform(0.02, 1, *shape, device=device) * reach)
    starts = torch.where(kind > 0.65, legs.decoy + torch.randn_like(starts) * 0.5, starts)
    return torch.where(kind > 0.85, best_match, starts)


def point_losses(network: Network, frames: Encoded, legs: Legs, shift: int) -> dict[str, Tensor]:
    """Position, visibility and uncertainty of the point head, and the features' distinctness.

    The legs from each of the `frames` end on the frame `shift` places on, round the batch.
    """
    head = network.point_head
    templates = head.remember(frames, legs.source).roll(shift, 0)
    legs = Legs(*(field.roll(shift, 0) for field in legs))
    best_match, logits = head.search(templates, frames)
    seen, exact = legs.weight * legs.visible, legs.weight * (legs.slack == 0)
    finer = all_pairs(
        head.descriptors(templates)[:, :, 1] * FINE_SHARPNESS, frames.pyramid.level(1)
    )
    contrastive = losses.contrastive_loss(logits, legs.target / STRIDES[DENSE_LEVEL], seen)
    contrastive = contrastive + losses.contrastive_loss(finer, legs.target / STRIDES[1], seen) / 2

    xy = tracking_starts(legs, best_match)
    position = visibility = uncertainty = xy.new_zeros(())
    for _ in range(POINT_STEPS):
        # A hidden point is worth following only from nearby.
        guessable = legs.weight * HIDDEN_WEIGHT * (length(xy - legs.target) < 12)
        match = head(templates, frames, xy)
        xy, error = match.xy.detach(), length(match.xy - legs.target)
        found = legs.visible & (error < FOUND_WITHIN)
        position = position + losses.weighted_mean(
            losses.penalise((error - legs.slack).relu()), seen.maximum(guessable)
        )
        visibility = visibility + losses.visibility_loss(match.logit, found, exact)
        uncertainty = uncertainty + losses.uncertainty_loss(match.log_error, error, exact * found)
    return {
        "point/position": position / POINT_STEPS,
        "point/visibility": visibility / POINT_STEPS * 1.5,
        "point/uncertainty": uncertainty / POINT_STEPS * 0.3,
        "point/contrastive": contrastive * CONTRASTIVE_WEIGHT,
    }


def dense_losses(
    network: Network, source: Encoded, target: Encoded, legs: Legs
) -> dict[str, Tensor]:
    """Flow on every iteration, and visibility and uncertainty after upsampling."""
    head, moves = network.dense_head, legs.target - legs.source
    weights = legs.visible.float().clamp(min=2 * HIDDEN_WEIGHT)

    def flow_loss(iterations: list[Tensor]) -> Tensor:
        shares = ITERATION_DECAY ** torch.arange(len(iterations), device=moves.device).flip(0)
        costs = [
            losses.weighted_mean(losses.penalise(length(flow - moves)), weights)
            for flow in iterations
        ]
        return losses.weighted_mean(torch.stack(costs), shares)

    estimates, state = head(source, target, DENSE_ITERATIONS)
    fields = sample(torch.cat(head.upsample(estimates[-1], state, source.size), dim=1), legs.source)
    error = length(fields[:, :2].mT - moves)
    coarse = [flow_at(estimate.flow, legs.source) for estimate in estimates[:-1]]
    everywhere = torch.ones_like(weights)
    return {
        "dense/flow": flow_loss([*coarse, fields[:, :2].mT]) * DENSE_WEIGHT,
        "dense/visibility": losses.visibility_loss(fields[:, 3], legs.visible, everywhere) * 0.5,
        "dense/uncertainty": losses.uncertainty_loss(fields[:, 2], error, everywhere) * 0.1,
    }
