"""Torch tensors as other trackers' users have them, turned into the arrays that ours takes."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cyctrack.data.coordinates import Pixels
from cyctrack.errors import InputError

CHANNELS = 1, 3
ROUNDING = 1e-3
"""The share of a range by which values may pass its ends."""
UNCLEAR_UP_TO = 8.0
"""A video whose greatest value is above 1, but below this, is neither in 0..1 nor in 0..255."""


def _without_batch(tensor: Tensor, dimensions: int, what: str) -> Tensor:
    if tensor.ndim == dimensions + 1:
        if len(tensor) != 1:
            raise InputError(f"{what} is a batch of {len(tensor)}; give one video at a time")
        tensor = tensor[0]
    return tensor.detach()


def _white(video: Tensor) -> int:
    """The value of white: 1 or 255."""
    low, high = float(video.min()), float(video.max())
    white = 1 if video.is_floating_point() and high <= 1 + ROUNDING else 255
    unclear = video.is_floating_point() and white == 255 and high < UNCLEAR_UP_TO
    if unclear or not -ROUNDING <= low / white <= high / white <= 1 + ROUNDING:
        raise InputError(
            f"the video tensor has values from {low:g} to {high:g}, which is neither 0..1 nor "
            "0..255; undo any normalisation, and clamp it to its range"
        )
    return white


def frames_of(tensor: Tensor) -> Pixels:
    """(T, H, W, 3) from (T, C, H, W) or (T, H, W, C), in a batch of one or in none."""
    video = _without_batch(tensor, 4, "the video tensor")
    axes = [axis for axis in (1, 3) if video.ndim == 4 and video.shape[axis] in CHANNELS]
    if len(axes) != 1 or not video.numel():
        raise InputError(
            f"the video tensor has shape {tuple(tensor.shape)}; it must be (T, C, H, W) or "
            "(T, H, W, C), with 1 or 3 channels on just one of those axes"
        )
    video, scale = video.movedim(axes[0], -1), 255 / _white(video)
    frames = np.empty((*video.shape[:3], 3), np.uint8)
    for index, frame in enumerate(video):
        frames[index] = (frame.float() * scale).round().clamp(0, 255).to("cpu", torch.uint8).numpy()
    return frames


def rows_of(tensor: Tensor) -> NDArray[Any]:
    """(N, 2) or (N, 3) from the same, in a batch of one or in none."""
    return _without_batch(tensor, 2, "the points tensor").cpu().double().numpy()
