"""Winograd's 3 x 3 convolution (Lavin and Gray, 2016), for CPUs that compute in float32.

There torch's direct convolution already runs at the core's peak, so only less arithmetic is faster.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

TILE = 4
SPAN = TILE + 2
"""Sides of a tile of outputs, and of the inputs that it reads."""
NODES = 0, 1, -1, 2, -0.5
"""Where the polynomials are evaluated, besides infinity. These keep the rounding error small."""
MIN_CHANNELS = 64
"""With fewer, moving the tiles about costs more than is saved."""


def _evaluation(terms: int) -> Tensor:
    """(SPAN², terms²): from a two-dimensional polynomial's coefficients to its values."""
    powers = torch.tensor(NODES, dtype=torch.float64)[:, None] ** torch.arange(terms)
    along_one_side = torch.cat([powers, torch.eye(terms)[-1:]])
    return torch.kron(along_one_side, along_one_side)


class Winograd(nn.Module):
    """Stands in, without gradients, for a convolution that it `suits`."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        assert convolution.bias is not None
        weights = convolution.weight.detach().permute(2, 3, 1, 0)
        self.weights = nn.Buffer(torch.tensordot(_evaluation(3).float(), weights.flatten(0, 1), 1))
        self.bias = nn.Buffer(convolution.bias.detach())
        self.into = _evaluation(SPAN).inverse().T.float()
        self.out_of = _evaluation(TILE).T.float()

    @staticmethod
    def suits(layer: nn.Conv2d) -> bool:
        shape = layer.kernel_size, layer.stride, layer.dilation, layer.padding
        wide = min(layer.in_channels, layer.out_channels) >= MIN_CHANNELS
        return wide and shape == ((3, 3), (1, 1), (1, 1), (1, 1))

    def forward(self, features: Tensor) -> Tensor:
        channels, height, width = features.shape[1:]
        padding = [0, 0, 1, 1 + -width % TILE, 1, 1 + -height % TILE]
        padded = functional.pad(features.movedim(1, -1), padding)
        tiles = padded.unfold(1, SPAN, TILE).unfold(2, SPAN, TILE).permute(4, 5, 0, 1, 2, 3)
        values = (self.into @ tiles.reshape(SPAN**2, -1)).view(SPAN**2, -1, channels)
        sums = self.out_of @ (values @ self.weights).flatten(1)
        sums = sums.view(TILE, TILE, *tiles.shape[2:5], -1).permute(2, 3, 0, 4, 1, 5)
        result = torch.add(sums, self.bias, out=sums.new_empty(sums.shape))
        return result.flatten(3, 4).flatten(1, 2)[:, :height, :width].movedim(-1, 1)
