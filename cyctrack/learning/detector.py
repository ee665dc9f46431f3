"""The network that is fitted to the user's points: the tracker's encoder, under a small head."""

from collections.abc import Sequence
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cyctrack.data.coordinates import Pixels
from cyctrack.learning.footage import grey_of
from cyctrack.model.config import STRIDES, ModelConfig
from cyctrack.model.encoder import DETAIL_KNEE, Encoder

LEVEL = 1
STRIDE = STRIDES[LEVEL]
"""Working pixels per cell of a heatmap."""
HEAD_WIDTH = 64
UNLIKELY = -8.0
"""A new point's log odds in each cell, so that a crop as a whole starts at about even odds."""
CUE_KNEE = 24
"""Levels at which a cue starts to saturate."""
EXTRAS = 4
"""Channels that join after the first stage: two of hue, which it hardly heeds, and two cues."""

_HUES = np.array([[1, -1, 0], [-0.5, -0.5, 1]], np.float32) / 64
_LEVELS = np.arange(256, dtype=np.float32)
_COLOUR, _CUE = _LEVELS / 255 * 3 - 1.35, 3 * _LEVELS / (_LEVELS + CUE_KNEE)


def as_input(picture: Pixels, cues: Pixels) -> tuple[Tensor, Tensor]:
    """An (H, W, 3) picture and its (H, W, 2) cues, padded to whole cells of the coarsest level.

    Returns the (1, 4, H, W) channels that the encoder knows, and (1, 4, H / 2, W / 2) `EXTRAS`.
    """
    below, right = (-side % STRIDES[-1] for side in picture.shape[:2])
    picture, cues = (
        cv2.copyMakeBorder(each, 0, below, 0, right, cv2.BORDER_REPLICATE).view(np.uint8)
        for each in (picture, cues)
    )
    grey = grey_of(picture).astype(np.float32)
    detail = grey - cv2.GaussianBlur(grey, (5, 5), 0, borderType=cv2.BORDER_REPLICATE)
    detail = 2 * detail / (np.abs(detail) + 255 * DETAIL_KNEE)
    halved = [cv2.resize(each, None, fx=0.5, fy=0.5) for each in (picture, cues)]
    extras = cv2.merge(
        [cv2.transform(halved[0].astype(np.float32), _HUES), cv2.LUT(halved[1], _CUE)]
    )
    channels = cv2.merge([cv2.LUT(picture, _COLOUR), detail]), extras
    image, rest = (torch.from_numpy(each)[None].movedim(-1, 1) for each in channels)
    return image, rest


class Detector(nn.Module):
    """For each point, every cell's log odds against the point being nowhere in view."""

    def __init__(self, config: ModelConfig, points: int) -> None:
        super().__init__()
        encoder, self.config = Encoder(config), config
        self.stages, self.top_down = encoder.stages, encoder.top_down[LEVEL:]
        self.mixers = encoder.mixers[LEVEL:]
        widened = nn.Conv2d(config.widths[0] + EXTRAS, config.widths[1], 4, 2, 1)
        self.stages.get_submodule("1.0").add_module("0", widened)
        self.neck = nn.Conv2d(config.widths[LEVEL], HEAD_WIDTH, 1)
        self.heatmaps = nn.Conv2d(HEAD_WIDTH, points, 1)
        self.heatmaps.state_dict()["bias"].fill_(UNLIKELY)
        self.to(memory_format=torch.channels_last)

    @classmethod
    def from_encoder(cls, encoder: Encoder, config: ModelConfig, points: int) -> Self:
        """The `EXTRAS` start at zero weight, so that the encoder's features start as they were."""
        detector = cls(config, points)
        used = {"top_down": encoder.top_down[LEVEL:], "mixers": encoder.mixers[LEVEL:]}
        tensors = nn.ModuleDict({"stages": encoder.stages, **used}).state_dict()
        first = "stages.1.0.0.weight"
        tensors[first] = functional.pad(tensors[first], [0, 0, 0, 0, 0, EXTRAS])
        detector.load_state_dict(detector.state_dict() | tensors)
        return detector

    def rearranged(self, old: Sequence[str], new: Sequence[str]) -> Self:
        """A copy on the CPU for the points `new`, with fresh heatmaps for those not in `old`."""
        detector, tensors = type(self)(self.config, len(new)), self.state_dict()
        for name, fresh in detector.heatmaps.state_dict(prefix="heatmaps.").items():
            rows = dict(zip(old, tensors[name].cpu(), strict=True))
            tensors[name] = torch.stack([rows.get(key, fresh[at]) for at, key in enumerate(new)])
        detector.load_state_dict(tensors)
        return detector

    def fitted(self) -> list[nn.Parameter]:
        """All but the first stage, whose edges and colours suit any footage and are dear to fit."""
        return [each for name, each in self.named_parameters() if not name.startswith("stages.0.")]

    def forward(self, images: Tensor, extras: Tensor) -> Tensor:
        """From a batch of `as_input` to (B, N, H / STRIDE, W / STRIDE) log odds."""
        with torch.no_grad():
            first = self.stages[0](images.contiguous(memory_format=torch.channels_last))
            features = torch.cat([first, extras.to(first.dtype)], dim=1)
        levels = [features := features.contiguous(memory_format=torch.channels_last)]
        for stage in list(self.stages)[1:]:
            levels.append(features := stage(features))
        for level in reversed(range(len(self.top_down))):
            above = functional.interpolate(
                self.top_down[level](features), scale_factor=2, mode="bilinear"
            )
            features = self.mixers[level](above.add_(levels[LEVEL + level]))
        return self.heatmaps(self.neck(features).relu_()).float()
