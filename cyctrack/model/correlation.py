"""The feature pyramid and the correlation lookup that both heads use. Always in float32."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from cyctrack.model.config import STRIDES
from cyctrack.model.sampling import Size, pixel_centres

SOFTMAX_SHARPNESS = 15.0
"""Initial scale from cosine similarity to logits; each level learns its own from here."""
SPARSE_DEVICES = "cpu", "cuda"
"""Where torch has a sampled matrix product, which is several times as fast as gathering."""
GATHER_PIECE = 2**17
"""Windows gathered at a time elsewhere: a gigabyte."""


class _Layout(NamedTuple):
    """Where each of L levels lies in a pyramid's table."""

    strides: Tensor  # (L, 1)
    limits: Tensor  # (L, 2, 1): the last column and row, border included
    steps: Tensor  # (L, 2, 1): table rows per step in x and in y
    starts: Tensor  # (L, 1)
    bounds: list[int]  # each level's first table row, then the total


@lru_cache(maxsize=32)
def _layout(size: Size, first_level: int, device: torch.device) -> _Layout:
    shapes = [(size[0] // stride + 2, size[1] // stride + 2) for stride in STRIDES]
    bounds = [0, *accumulate(width * height for width, height in shapes)]

    def levels(values: Sequence[Any]) -> Tensor:
        return torch.tensor(values[first_level:], dtype=torch.int32, device=device)[..., None]

    with torch.inference_mode(False):
        steps = levels([(1, width) for width, _ in shapes])
        return _Layout(
            levels(STRIDES).float(), levels(shapes) - 1, steps, levels(bounds[:-1]), bounds
        )


def _sampled_dot(table: Tensor, rows: Tensor, vectors: Tensor) -> Tensor:
    # The kernels take each entry on its own, so the repeats at a frame's border, which the CSR
    # format forbids, do no harm.
    starts = torch.arange(0, rows.numel() + 1, rows.shape[1], dtype=rows.dtype, device=rows.device)
    scores = torch.sparse_csr_tensor(
        starts,
        rows.flatten(),
        vectors.new_zeros(rows.numel()),
        (len(rows), len(table)),
        check_invariants=False,
    )
    torch.sparse.sampled_addmm(scores, vectors, table.T, out=scores)
    return scores.values().view(rows.shape)


with warnings.catch_warnings(action="ignore"):  # torch warns about CSR, on its first use only
    _sampled_dot(torch.zeros(1, 1), torch.zeros(1, 1, dtype=torch.int32), torch.zeros(1, 1))


class _GatherDot(torch.autograd.Function):
    """Dot (M, C) vectors with (M, K) chosen rows of a table, keeping no gathered copy."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor, vectors: Tensor) -> Tensor:
        context.save_for_backward(table, rows, vectors)
        if table.device.type in SPARSE_DEVICES:
            return _sampled_dot(table, rows, vectors)
        pieces = zip(rows.split(GATHER_PIECE), vectors.split(GATHER_PIECE), strict=True)
        return torch.cat(
            [functional.embedding(part, table) @ each[..., None] for part, each in pieces]
        )[..., 0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor]:
        table, rows, vectors = context.saved_tensors
        # Both gradients are weighted sums of rows, which `embedding_bag` fuses.
        gradient = gradient.contiguous()
        to_vectors = functional.embedding_bag(rows, table, mode="sum", per_sample_weights=gradient)
        ordered, order = rows.flatten().sort(stable=True)
        cells = torch.arange(len(table), dtype=rows.dtype, device=rows.device)
        to_table = functional.embedding_bag(
            order // rows.shape[1],
            vectors,
            torch.searchsorted(ordered, cells),
            mode="sum",
            per_sample_weights=gradient.flatten()[order],
        )
        return to_table, None, to_vectors


def _interpolate(corners: Tensor, fraction: Tensor) -> Tensor:
    """Shift (..., S + 1, S + 1) values by (..., 2) fractions of a cell, giving (..., S, S)."""
    across, down = fraction[..., None, None].unbind(-3)
    rows = torch.lerp(corners[..., :-1, :], corners[..., 1:, :], down)
    return torch.lerp(rows[..., :-1], rows[..., 1:], across)


@dataclass(frozen=True)
class Pyramid:
    """Unit-length features of B frames, all levels in one table, each inside a border of zeros."""

    table: Tensor
    """(B, cells, C)."""
    size: Size
    """Pixels covered: multiples of the coarsest stride."""

    @classmethod
    def pack(cls, levels: list[Tensor], size: Size) -> Self:
        """Build the table from one (B, C, h, w) map per stride."""
        if levels[0].requires_grad:
            cells = [functional.pad(level.movedim(1, -1), [0, 0, 1, 1, 1, 1]) for level in levels]
            table = torch.cat([level.flatten(1, 2) for level in cells], dim=1).float()
            return cls(table * ((table * table).sum(-1, keepdim=True) + 1e-6).rsqrt(), size)
        # Without gradients it can be done in place, in half the time.
        bounds = _layout(size, 0, levels[0].device).bounds
        shape = len(levels[0]), bounds[-1], levels[0].shape[1]
        pyramid = cls(torch.empty(shape, device=levels[0].device), size)
        for index, level in enumerate(levels):
            grid = pyramid._bordered(index)
            grid[:, :: grid.shape[1] - 1] = grid[:, :, :: grid.shape[2] - 1] = 0
            grid[:, 1:-1, 1:-1] = level.movedim(1, -1)
        lengths = torch.linalg.vector_norm(pyramid.table, dim=-1, keepdim=True)
        pyramid.table.mul_(lengths.square_().add_(1e-6).rsqrt_())
        return pyramid

    def __getitem__(self, frames: Any) -> Self:
        return replace(self, table=self.table[frames])

    def _bordered(self, index: int) -> Tensor:
        start, stop = _layout(self.size, 0, self.table.device).bounds[index : index + 2]
        return self.table[:, start:stop].unflatten(1, (self.size[1] // STRIDES[index] + 2, -1))

    def level(self, index: int) -> Tensor:
        """One level as a (B, h, w, C) map."""
        return self._bordered(index)[:, 1:-1, 1:-1]

    def _windows(self, xy: Tensor, radius: int, first_level: int) -> tuple[Tensor, Tensor]:
        """Rows (B, N, L, S, S) of the flat table around each position, and (B, N, L, 2) offsets."""
        device = self.table.device
        layout = _layout(self.size, first_level, device)
        cells = xy.detach()[:, :, None] / layout.strides + 0.5  # less half a cell, plus the border
        corner = cells.floor()
        span = torch.arange(-radius, radius + 2, dtype=torch.int32, device=device)
        lines = (corner.int()[..., None] + span).clamp_(min=0).minimum(layout.limits)
        columns, rows = (lines * layout.steps).unbind(-2)
        rows = rows + layout.starts
        if len(xy) > 1:
            frames = torch.arange(len(xy), dtype=rows.dtype, device=device) * self.table.shape[1]
            rows += frames.view(-1, 1, 1, 1)
        return rows[..., None] + columns[..., None, :], cells - corner

    def describe(self, xy: Tensor, first_level: int = 0) -> Tensor:
        """The (B, N, L, C) unit-length features at (B, N, 2) pixel positions."""
        rows, fraction = self._windows(xy, 0, first_level)
        corners = functional.embedding(rows, self.table.flatten(0, 1)).movedim(-1, -3)
        features = _interpolate(corners, fraction[..., None, :])[..., 0, 0]
        return functional.normalize(features, dim=-1, eps=1e-3)

    def correlate(self, descriptors: Tensor, xy: Tensor, radius: int) -> Tensor:
        """Compare (B, N, L, C) descriptors of the L coarsest levels around (B, N, 2) positions.

        Returns cosine similarities (B, N, L, (2 * radius + 1)²), zero outside the frame. No
        all-pairs volume is built, so the cost does not depend on the frame's size.
        """
        rows, fraction = self._windows(xy, radius, len(STRIDES) - descriptors.shape[2])
        with torch.autocast(xy.device.type, enabled=False):
            scores = _GatherDot.apply(
                self.table.flatten(0, 1), rows.flatten(0, 2).flatten(1), descriptors.flatten(0, 2)
            )
        return _interpolate(scores.view(rows.shape), fraction).flatten(-2)


def all_pairs(descriptors: Tensor, cells: Tensor) -> Tensor:
    """Compare (B, N, C) descriptors with every cell of (B, h, w, C) maps, giving (B, N, h, w)."""
    with torch.autocast(cells.device.type, enabled=False):
        return (descriptors @ cells.flatten(1, 2).mT).unflatten(-1, cells.shape[1:3])


class SoftArgmax(nn.Module):
    """Turns each level's correlation window into the move that it suggests."""

    offsets: Tensor
    strides: Tensor

    def __init__(self, *, radius: int, first_level: int = 0) -> None:
        super().__init__()
        side = 2 * radius + 1
        strides = torch.tensor(STRIDES[first_level:], dtype=torch.float32)[:, None]
        self.log_sharpness = nn.Parameter(torch.zeros_like(strides))
        offsets = pixel_centres((side, side)).flatten(0, 1) - side / 2
        self.register_buffer("offsets", offsets, persistent=False)
        self.register_buffer("strides", strides, persistent=False)

    def forward(self, windows: Tensor) -> Tensor:
        """(..., L, S²) similarities to (..., L, 2) moves, in cells of each level."""
        with torch.autocast(windows.device.type, enabled=False):
            sharpness = self.log_sharpness.exp() * SOFTMAX_SHARPNESS
            return (windows * sharpness).softmax(-1) @ self.offsets
