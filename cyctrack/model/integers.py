"""Convolutions in eight-bit integers, for x86 processors without bfloat16.

Each image is scaled by its own range. So nothing is calibrated, any weights get the same speed, and
an image's features do not depend on the rest of its batch.
"""

import cv2
import torch
from torch import Tensor, nn

WEIGHT_LEVELS = 63
"""Either way from zero. AVX2 adds two products in 16 bits, which larger weights would overflow."""
WORTH_IT_ABOVE = 12_000_000
"""Multiplications in one image's convolution. A smaller one is quicker in float32."""


def has_integer_kernels() -> bool:
    vectors = torch.backends.cpu.get_cpu_capability()
    return vectors in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()


class IntegerConvolution(nn.Module):
    """Stands in for a convolution on the CPU, without gradients. It takes and gives float32."""

    def __init__(self, exact: nn.Conv2d) -> None:
        super().__init__()
        self.exact, weight = exact, exact.weight.detach()
        self.geometry = list(exact.stride), list(exact.padding), list(exact.dilation), exact.groups
        self.scales = weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / WEIGHT_LEVELS
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        levels = (weight / self.scales.view(-1, 1, 1, 1)).round().to(torch.int8).contiguous()
        self.packed = torch.ops.onednn.qconv_prepack(levels, self.scales, 1.0, 0, *self.geometry)
        self.cost = weight.numel() / (exact.stride[0] * exact.stride[1])

    def _convolve(self, image: Tensor) -> Tensor:
        """(H, W, C) to (1, D, h, w)."""
        low, high = (float(end) for end in image.aminmax())
        step = (max(high, 0) - min(low, 0)) / 254 or 1.0
        zero = -int(min(low, 0) // step)
        rounded = cv2.convertScaleAbs(image.flatten(1).numpy(), alpha=1 / step, beta=zero)
        levels = torch.from_numpy(rounded).view(1, *image.shape).movedim(-1, 1)
        weights = self.packed, self.scales, self.zeros, self.exact.bias
        as_floats = 1.0, 0, torch.float32, "none", (), ""
        return torch.ops.onednn.qconv2d_pointwise(
            levels, step, zero, *weights, *self.geometry, *as_floats
        )

    def forward(self, images: Tensor) -> Tensor:
        if self.cost * images.shape[2] * images.shape[3] < WORTH_IT_ABOVE:
            return self.exact(images)
        first, *rest = map(self._convolve, images.movedim(1, -1).contiguous())
        return torch.cat([first, *rest]) if rest else first


def use_integers(module: nn.Module) -> None:
    """Replace the convolutions of `module` that gain by it: not those of 1 x 1, or of the image."""
    for name, child in module.named_children():
        if not isinstance(child, nn.Conv2d):
            use_integers(child)
        elif child.kernel_size != (1, 1) and child.in_channels >= 16:
            setattr(module, name, IntegerConvolution(child))
