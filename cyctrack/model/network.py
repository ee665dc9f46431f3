"""The whole model."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cyctrack.model.config import STRIDES, ModelConfig
from cyctrack.model.correlation import Pyramid
from cyctrack.model.dense_head import DenseHead, Flow
from cyctrack.model.encoder import Encoder
from cyctrack.model.frames import Encoded
from cyctrack.model.point_head import PointHead
from cyctrack.model.sampling import size_of, to_grey


class Network(nn.Module):
    """One encoder, a dense RAFT head and a point head."""

    def __init__(self, config: ModelConfig | None = None) -> None:
        super().__init__()
        self.config = config or ModelConfig()
        self.encoder = Encoder(self.config)
        self.dense_head = DenseHead(self.config)
        self.point_head = PointHead(self.config)
        self.to(memory_format=torch.channels_last)

    @property
    def device(self) -> torch.device:
        return self.point_head.offsets.device

    def encode(self, images: Tensor) -> Encoded:
        """Encode (B, 3, H, W) RGB frames in 0..1, of any size."""
        width, height = size_of(images)
        padding = [0, -width % STRIDES[-1], 0, -height % STRIDES[-1]]
        padded = functional.pad(images, padding, "replicate") if any(padding) else images
        grey = to_grey(padded)
        levels, context = self.encoder(padded, grey)
        pixels = torch.cat([grey, padded[:, ::2] - grey], dim=1)[..., :height, :width]
        return Encoded(Pyramid.pack(levels, size_of(padded)), context, pixels)

    def flow(
        self, source: Encoded, target: Encoded, iterations: int, start: Tensor | None = None
    ) -> Flow:
        """Flow, uncertainty and visibility of every pixel of `source` in `target`."""
        estimates, state = self.dense_head(source, target, iterations, start)
        return self.dense_head.upsample(estimates[-1], state, source.size)
