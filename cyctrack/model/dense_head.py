"""The dense head: RAFT's recurrent flow update at stride 8, with convex upsampling."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cyctrack.model.config import DENSE_LEVEL, STRIDES, ModelConfig
from cyctrack.model.correlation import SoftArgmax
from cyctrack.model.frames import Encoded
from cyctrack.model.rectifier import Rectifier
from cyctrack.model.sampling import Size, pixel_centres, sample, size_of

STRIDE = STRIDES[DENSE_LEVEL]
FIRST_LEVEL = DENSE_LEVEL - 1
"""The finest level that the dense head correlates."""


class Flow(NamedTuple):
    """Motion of every pixel, or cell, of B frames."""

    flow: Tensor
    """(B, 2, H, W): x and y displacement in pixels."""
    log_error: Tensor
    """(B, 1, H, W): logarithm of the expected error in pixels."""
    logit: Tensor
    """(B, 1, H, W): log odds of being visible in the other frame."""


class ConvGRU(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Conv2d(2 * width, 2 * width, 1)
        self.candidate = nn.Conv2d(2 * width, width, 3, padding=1)

    def forward(self, hidden_state: Tensor, inputs: Tensor) -> Tensor:
        update, reset = self.gates(torch.cat([hidden_state, inputs], dim=1)).sigmoid().chunk(2, 1)
        candidate = self.candidate(torch.cat([reset * hidden_state, inputs], dim=1)).tanh()
        return torch.lerp(hidden_state, candidate, update)


def flow_at(flow: Tensor, xy: Tensor) -> Tensor:
    """The (B, N, 2) moves at (B, N, 2) pixel positions, from (B, 2, h, w) flow of cells."""
    return sample(flow, xy / STRIDE).mT


def _local_mean(field: Tensor) -> Tensor:
    return functional.avg_pool2d(functional.pad(field, [2] * 4, "replicate"), 5, stride=1)


class DenseHead(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.radius = config.radius
        width, levels = config.dense_width, len(STRIDES) - FIRST_LEVEL
        self.soft_argmax = SoftArgmax(radius=config.radius, first_level=FIRST_LEVEL)
        self.context = nn.Conv2d(config.widths[DENSE_LEVEL], 2 * width, 1)
        self.evidence = nn.Conv2d(levels * ((2 * config.radius + 1) ** 2 + 2) + 2, width, 1)
        self.motion = nn.Conv2d(width, width, 3, padding=2, dilation=2)
        self.rectify = Rectifier()
        self.gru = ConvGRU(width)
        self.output = nn.Conv2d(width, levels + 6, 1)
        self.upsampling = nn.Conv2d(2 * width, 9 * STRIDE**2, 1)
        for layer in (self.output, self.upsampling):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def forward(
        self,
        source: Encoded,
        target: Encoded,
        iterations: int,
        start: Tensor | None = None,
    ) -> tuple[list[Flow], Tensor]:
        """Refine the stride-8 flow from `source` to `target`, from zero or a (B, 2, h, w) `start`.

        Returns each iteration's estimate, and the state that `upsample` needs.
        """
        hidden_state, context = self.context(source.context).chunk(2, dim=1)
        hidden_state = hidden_state.tanh()
        batch, _, rows, columns = context.shape
        cells = pixel_centres(size_of(source.context), context.device, STRIDE).flatten(0, 1)
        descriptors = source.pyramid.describe(cells.expand(batch, -1, -1), FIRST_LEVEL)
        flow = cells.new_zeros(batch, 2, rows, columns) if start is None else start

        def as_map(values: Tensor) -> Tensor:
            return values.reshape(batch, rows, columns, -1).movedim(-1, 1)

        estimates = []
        for _ in range(iterations):
            flow = flow.detach()
            windows = target.pyramid.correlate(descriptors, cells + flow.flatten(2).mT, self.radius)
            peaks = self.soft_argmax(windows)
            roughness = ((flow - _local_mean(flow)) / STRIDE).flatten(2).mT
            evidence = torch.cat([windows.flatten(2) * 2 - 1, peaks.flatten(2), roughness], dim=-1)
            motion = self.rectify(self.evidence(as_map(evidence)) + context)
            hidden_state = self.gru(hidden_state, motion + self.rectify(self.motion(motion)))
            output = self.output(hidden_state).float()
            move, log_error, logit, trust, borrow = output[:, :6].split([2, 1, 1, 1, 1], dim=1)
            moves = as_map(peaks * self.soft_argmax.strides).unflatten(1, (-1, 2))
            flow = flow + move * 2 + (moves * (output[:, 6:, None] + 0.25)).sum(1)
            # Plain or hidden cells borrow the motion of their trusted neighbours.
            trust = (trust * 2).sigmoid() + 1e-3
            nearby = _local_mean(torch.cat([flow * trust, trust], dim=1))
            flow = torch.lerp(flow, nearby[:, :2] / nearby[:, 2:], (borrow * 2).sigmoid())
            estimates.append(Flow(flow, log_error, logit))
        return estimates, torch.cat([hidden_state, context], dim=1)

    def upsample(self, coarse: Flow, state: Tensor, size: Size) -> Flow:
        """Give each pixel of a frame of `size` a learned convex mix of its nine nearest cells."""
        batch, _, rows, columns = state.shape
        weights = self.upsampling(state).float().movedim(1, -1).reshape(-1, 9, STRIDE**2)
        padded = functional.pad(torch.cat(coarse, dim=1), [1] * 4, "replicate")
        neighbours = functional.unfold(padded, 3).mT.reshape(-1, 4, 9)
        with torch.autocast(state.device.type, enabled=False):
            mixed = neighbours @ (weights * 2).softmax(1)
        blocks = mixed.view(batch, rows, columns, -1, STRIDE, STRIDE).permute(0, 3, 1, 4, 2, 5)
        fields = blocks.reshape(batch, -1, rows * STRIDE, columns * STRIDE)
        fields = fields[..., : size[1], : size[0]]
        return Flow(*fields.split([2, 1, 1], dim=1))
