"""Sampling and following fields. Training and tracking share these conventions.

Positions are (x, y) in pixels with (0, 0) at the image's top-left corner, so the first pixel's
centre is (0.5, 0.5). This module is the only place that converts them for `grid_sample`.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

Size = tuple[int, int]
"""Width and height in pixels."""


def size_of(field: Tensor) -> Size:
    """Width and height of a (..., H, W) tensor."""
    return field.shape[-1], field.shape[-2]


def pixel_centres(size: Size, device: torch.device | None = None, stride: int = 1) -> Tensor:
    """The (H, W, 2) centres, in pixels, of a grid of `size` cells, each `stride` pixels wide."""
    axes = [(torch.arange(cells, device=device) + 0.5) * stride for cells in size]
    return torch.stack(torch.meshgrid(*axes, indexing="xy"), dim=-1)


def ring(radius: float, count: int, turn: float = 0) -> Tensor:
    """(count, 2) offsets spread evenly round a circle, the first at `turn` radians."""
    angles = torch.arange(count) * math.tau / count + turn
    return torch.stack([angles.cos(), angles.sin()], dim=1) * radius


def inside(xy: Tensor, size: Size) -> Tensor:
    """Whether each of the (..., 2) positions lies in a frame of `size`."""
    x, y = xy.unbind(-1)
    return (x >= 0) & (x <= size[0]) & (y >= 0) & (y <= size[1])


def sample(
    field: Tensor,
    xy: Tensor,
    extent: Size | None = None,
    *,
    mode: str = "bilinear",
    padding: str = "border",
) -> Tensor:
    """Read a (B, C, H, W) field at (B, ..., 2) positions, giving (B, C, ...).

    `extent` is the size in pixels that the field covers, when that is not its own size.
    """
    width, height = extent or size_of(field)
    if padding == "border" and field.device.type == "mps":  # Apple GPUs lack border padding
        margin = xy.new_tensor([width / field.shape[-1], height / field.shape[-2]]) / 2
        xy, padding = xy.clamp(margin, xy.new_tensor([width, height]) - margin), "zeros"
    grid = xy.reshape(len(xy), 1, xy.shape[1:-1].numel(), 2) * (2 / width)
    if width != height:
        grid[..., 1] *= width / height
    values = functional.grid_sample(field, grid.sub_(1), mode, padding, align_corners=False)
    return values.view(*field.shape[:2], *xy.shape[1:-1])


def follow(xy: Tensor, flows: Iterable[Tensor]) -> list[Tensor]:
    """Walk (B, ..., 2) positions along (B, 2, H, W) flows in turn; return every stop, start too.

    This is the composition of flows. A walk that ends on its first frame is a cycle, and the
    distance between its last and first stops is the cycle's error.
    """
    stops = [xy]
    for flow in flows:
        stops.append(stops[-1] + sample(flow, stops[-1]).movedim(1, -1))
    return stops


def length(vectors: Tensor) -> Tensor:
    """Euclidean length of (..., 2) vectors, with a finite gradient at zero."""
    x, y = vectors.unbind(-1)
    return (x * x + y * y + 1e-8).sqrt()


def to_grey(images: Tensor) -> Tensor:
    """(B, 3, H, W) RGB to (B, 1, H, W) luma, in the same units."""
    red, green, blue = images.split(1, dim=1)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114).contiguous()


def resize_field(field: Tensor, size: Size) -> Tensor:
    """Scale a (B, C, H, W) field to `size`, averaging when it shrinks. Values are left alone."""
    if size == size_of(field):
        return field
    shrinks = size[0] < field.shape[-1] and field.device.type != "mps"
    return functional.interpolate(field, size[::-1], mode="bilinear", antialias=shrinks)


def resize_flow(flow: Tensor, size: Size) -> Tensor:
    """Scale (B, 2, H, W) flow to `size`, and into that size's pixels."""
    scale = flow.new_tensor(size) / flow.new_tensor(size_of(flow))
    return resize_field(flow, size) * scale[:, None, None]
