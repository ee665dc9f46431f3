"""Searching the source's own pixels for a thing that is too small for the network to see."""

import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.io.source import Pixels
from cyctrack.tracking.subpixel import PATCH, read_windows

CORE = 13
"""Side in pixels of the middle of a point's patch, which is what is sought."""
REACH = 22
"""Pixels searched each way."""
MIN_CONTRAST = 0.015
"""Standard deviation in grey levels of 0..1. A plainer patch may be nothing but noise."""
FOUND_BELOW = 0.3
"""The share of the patch's variance that a find may leave unexplained, at whole pixels."""
RIVAL_FACTOR = 3.0
RIVAL_DISTANCE = 3
"""A place further than this from the find must fit that many times worse. So a point on an edge,
or in a repeating pattern, is left to the network."""


def _box_mean(images: Tensor) -> Tensor:
    rows = functional.avg_pool2d(images, (CORE, 1), stride=1)
    return functional.avg_pool2d(rows, (1, CORE), stride=1)


def seek(patches: Tensor, luma: Pixels, near: Tensor) -> tuple[Tensor, Tensor]:
    """Look for (N, PATCH²) patches around (N, 2) positions of an (H, W) frame.

    Returns the (N, 2) best pixel centres, and the (N,) share of variance that each leaves
    unexplained: infinite where the find is not beyond doubt.
    """
    middle = slice((PATCH - CORE) // 2, (PATCH + CORE) // 2)
    cores = patches.view(-1, 1, PATCH, PATCH)[..., middle, middle]
    cores = cores - cores.mean((2, 3), keepdim=True)
    energy = cores.square().mean((1, 2, 3))
    windows, corners = read_windows(luma, near, CORE + 2 * REACH)
    windows = windows.transpose(0, 1).contiguous(memory_format=torch.channels_last) - 0.5
    shared = functional.conv2d(windows, cores / CORE**2, groups=len(cores))
    variance = _box_mean(windows.square()) - _box_mean(windows).square()
    misfits = (variance - 2 * shared)[0] / energy[:, None, None].clamp(min=1e-6) + 1
    misfit, best = misfits.flatten(1).min(1)
    steps = torch.arange(2 * REACH + 1)
    x, y = best % len(steps), best // len(steps)
    across, down = ((steps - at[:, None]).abs() <= RIVAL_DISTANCE for at in (x, y))
    rival = misfits.masked_fill(down[:, :, None] & across[:, None], torch.inf).amin((1, 2))
    sure = (misfit < FOUND_BELOW) & (rival > RIVAL_FACTOR * misfit.clamp(min=0.05))
    sure &= energy > MIN_CONTRAST**2
    return corners + torch.stack([x, y], dim=1) + CORE / 2, misfit.where(sure, torch.inf)
