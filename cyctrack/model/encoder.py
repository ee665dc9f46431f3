"""The convolutional encoder, which runs once per frame."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from cyctrack.model.config import ModelConfig
from cyctrack.model.rectifier import Rectifier

DETAIL_KNEE = 0.03
"""Grey-level contrast at which the detail channel starts to saturate, so faint texture counts."""


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        self.rectify = Rectifier()

    def forward(self, features: Tensor) -> Tensor:
        return self.rectify(self.second(self.rectify(self.first(features))).add_(features))


def _halve(inputs: int, outputs: int) -> nn.Sequential:
    """An even kernel keeps each cell centred on the pixels that it covers."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 4, 2, 1), Rectifier())


def _mix(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(width, width, 3, padding=1), Rectifier())


def _blur(grey: Tensor) -> Tensor:
    """A 5 x 5 binomial blur, as sums of neighbours: a one-channel convolution is far slower."""
    blurred = functional.pad(grey, [2] * 4, "replicate")
    for _ in range(4):
        blurred = blurred[..., 1:] + blurred[..., :-1]
        blurred = blurred[..., 1:, :] + blurred[..., :-1, :]
    return blurred / 256


class Encoder(nn.Module):
    """A small feature pyramid network.

    It has no normalisation layers: a frame's features do not depend on the rest of its batch,
    and there is nothing to fold away before inference.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        fine, small, medium, coarse = config.widths
        coarse_blocks = [ResidualBlock(coarse) for _ in range(config.coarse_blocks)]
        self.stages = nn.ModuleList(
            [
                nn.Sequential(_halve(4, fine), _mix(fine)),
                nn.Sequential(_halve(fine, small), ResidualBlock(small)),
                nn.Sequential(_halve(small, medium), ResidualBlock(medium)),
                nn.Sequential(_halve(medium, coarse), *coarse_blocks),
            ]
        )
        self.top_down = nn.ModuleList(
            nn.Conv2d(above, below, 1) for below, above in pairwise(config.widths)
        )
        self.mixers = nn.ModuleList([Rectifier(), _mix(small), _mix(medium)])
        self.heads = nn.ModuleList(
            nn.Conv2d(width, config.feature_channels, 1) for width in config.widths
        )
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module.bias is not None:
                nn.init.kaiming_normal_(module.weight, a=0.7)
                nn.init.zeros_(module.bias)

    def forward(self, images: Tensor, grey: Tensor) -> tuple[list[Tensor], Tensor]:
        """Encode (B, 3, H, W) RGB and its (B, 1, H, W) luma, both in 0..1, sides multiples of 16.

        Returns a (B, C, H / stride, W / stride) map for each stride, and the stride-8 context.
        """
        with torch.autocast(images.device.type, enabled=False):
            detail = functional.softsign((grey - _blur(grey)) / DETAIL_KNEE)
            features = torch.cat([images * 3 - 1.35, detail * 2], dim=1)
        features = features.contiguous(memory_format=torch.channels_last)
        levels = []
        for stage in self.stages:
            features = stage(features)
            levels.append(features)
        for level in reversed(range(len(self.top_down))):
            above = self.top_down[level](levels[level + 1])
            above = functional.interpolate(above, scale_factor=2, mode="bilinear")
            levels[level] = self.mixers[level](above.add_(levels[level]))
        return [head(level) for head, level in zip(self.heads, levels, strict=True)], levels[2]
