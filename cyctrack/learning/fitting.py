"""Fitting a detector to crops. The result depends on the seed, and not on the number of cores."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.learning.detector import STRIDE, Detector, as_input
from cyctrack.learning.examples import CROP, Cropper
from cyctrack.model.devices import for_inference, mixed_precision
from cyctrack.model.sampling import pixel_centres
from cyctrack.parallel import Workers

SHARDS, CROPS = 2, 2
"""Each step is shared between this many workers, with this many crops each."""
RATE, WEIGHT_DECAY, MAX_GRADIENT = 2e-3, 0.02, 5.0
WARM_UP = 0.08
TARGET_SPREAD = 0.6 * STRIDE
"""Pixels. Any less, and the target's centre of mass would lean towards a cell's centre."""

_CELLS = pixel_centres((CROP // STRIDE, CROP // STRIDE), stride=STRIDE).flatten(0, 1)


def heatmap_loss(logits: Tensor, xy: Tensor, taught: Tensor) -> Tensor:
    """The cross-entropy of (B, N, h, w) log odds, with one more bin for "not here".

    The points are at (B, N, 2) pixels of the crops, or NaN, and only those (B, N) `taught` count.
    """
    logits = logits.flatten(2)
    inside = ((xy >= 0) & (xy <= CROP)).all(-1)
    offsets = xy[inside][:, None] - _CELLS.to(xy.device)
    target = (offsets.square().sum(-1) / (-2 * TARGET_SPREAD**2)).softmax(-1)
    total = functional.softplus(logits.logsumexp(-1))
    return total[taught].sum() - (target * logits[inside]).sum()


@torch.inference_mode(False)
@torch.enable_grad()
def _gradients(detector: Detector, cropper: Cropper, seed: Sequence[int]) -> tuple[Tensor, ...]:
    rng, device = np.random.default_rng(seed), detector.neck.weight.device
    crops = [cropper.cut(rng) for _ in range(CROPS)]
    inputs = zip(*(as_input(crop.picture, crop.cues) for crop in crops), strict=True)
    xy = torch.tensor(np.stack([crop.xy for crop in crops]), device=device)
    taught = torch.tensor(np.stack([crop.taught for crop in crops]), device=device)
    with mixed_precision(device):
        logits = detector(*(torch.cat(each).to(device) for each in inputs))
    loss = heatmap_loss(logits, xy, taught) / (SHARDS * CROPS * xy.shape[1] ** 0.5)
    return torch.autograd.grad(loss, detector.fitted())


def fit(
    detector: Detector, cropper: Cropper, steps: int, seed: Sequence[int], workers: Workers
) -> Iterator[None]:
    """Change `detector` in place, yielding after each step. Gradients come from a quicker copy."""
    with torch.inference_mode(False):
        quick = for_inference(detector).requires_grad_()
    parameters, copies = detector.fitted(), quick.fitted()
    for parameter in parameters:
        parameter.grad = torch.zeros_like(parameter)
    optimizer = torch.optim.AdamW(
        parameters, RATE, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
    )
    for step in range(steps):
        share = (step + 0.5) / steps
        optimizer.param_groups[0]["lr"] = RATE * min(share / WARM_UP, 1, 1.5 * (1 - share))
        seeds = ([*seed, step, shard] for shard in range(SHARDS))
        shards = workers.map(partial(_gradients, quick, cropper), seeds, SHARDS)
        with torch.no_grad():
            for parameter, first, *others in zip(parameters, *shards, strict=True):
                cast(Tensor, parameter.grad).copy_(sum(others, first))
            torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT, foreach=True)
            optimizer.step()
            for copy, parameter in zip(copies, parameters, strict=True):
                copy.copy_(parameter)
        yield
    optimizer.zero_grad()
