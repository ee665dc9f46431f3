"""Frames as the two heads see them."""

from dataclasses import dataclass, replace
from typing import Any, Self

from torch import Tensor

from cyctrack.model.correlation import Pyramid
from cyctrack.model.sampling import Size, size_of


@dataclass(frozen=True)
class Encoded:
    """B frames after the encoder."""

    pyramid: Pyramid
    context: Tensor
    """(B, C, h, w) at stride 8, which starts the dense head's hidden state."""
    pixels: Tensor
    """(B, 3, H, W), unpadded: luma in 0..1, then red and blue less luma."""

    @property
    def grey(self) -> Tensor:
        return self.pixels[:, :1]

    @property
    def size(self) -> Size:
        return size_of(self.pixels)

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, frames: Any) -> Self:
        """Select frames with a slice or an index tensor."""
        return replace(
            self,
            pyramid=self.pyramid[frames],
            context=self.context[frames],
            pixels=self.pixels[frames],
        )
