"""The point head: finds a remembered point in a frame, one refinement step at a time."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cyctrack.model.alignment import patch_gradients, patch_offsets, translation_solver
from cyctrack.model.config import DENSE_LEVEL, STRIDES, ModelConfig
from cyctrack.model.correlation import SoftArgmax, all_pairs
from cyctrack.model.frames import Encoded
from cyctrack.model.rectifier import Rectifier
from cyctrack.model.sampling import sample

PATCH_SPREADS = (1.5, 3.0)
"""Initial Gaussian widths, in pixels, of the two learned weightings of the alignment patch."""

MAX_ALIGNMENT_STEP = 2.0
"""Pixels. The linearisation behind Gauss-Newton means nothing further out."""

SEARCH_SHARPNESS = 12.0
"""From the two coarse levels' summed similarity to logits."""


class Match(NamedTuple):
    """Where N points are in each of B frames."""

    xy: Tensor
    """(B, N, 2) pixels."""
    log_error: Tensor
    """(B, N): logarithm of the expected error in pixels, if the point is found."""
    logit: Tensor
    """(B, N): log odds that the point is visible and `xy` is on it."""


def _log_energy(energy: Tensor) -> Tensor:
    """Squared grey levels, from sensor noise to full contrast, onto about -1..1."""
    return (energy + 1e-5).log() / 4 + 1.7


def _colour_distance(difference: Tensor) -> Tensor:
    """(..., 3, P) differences of luma and chroma to (..., P) values of about 0..3."""
    return (difference.abs().sum(-2) * 20 + 1).log()


class PointHead(nn.Module):
    """Each level's correlation peak and two patch alignments suggest moves; the head gates them.

    Peaks are measured against the template's peak in its own frame. So every suggestion is zero
    when the frame has not changed, whatever the texture, and a still point does not creep.
    """

    offsets: Tensor
    log_weights: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.radius = config.radius
        width, levels, patches = config.point_width, len(STRIDES), len(PATCH_SPREADS)
        windows, pixels = levels * (2 * config.radius + 1) ** 2, config.patch_size**2
        self.soft_argmax = SoftArgmax(radius=config.radius)
        self.support = nn.Linear(windows + pixels, patches * pixels)
        self.context = nn.Linear(windows + pixels + 4 * patches, width)
        self.evidence = nn.Linear(windows + pixels + 2 * levels + 4 * patches, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.output = nn.Linear(width, 2 * (levels + patches) + 4)
        self.rectify = Rectifier(axis=-1)
        for layer in (self.support, self.output):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)
        offsets = patch_offsets(config.patch_size + 2)
        distances = offsets[1:-1, 1:-1].square().sum(-1).flatten()
        log_weights = -distances / (2 * torch.tensor(PATCH_SPREADS)[:, None] ** 2)
        self.register_buffer("offsets", offsets, persistent=False)
        self.register_buffer("log_weights", log_weights, persistent=False)
        features = levels * config.feature_channels
        self.parts = [features, 2 * levels, width, 3 * pixels, 3 * patches * pixels]

    @property
    def template_size(self) -> int:
        return sum(self.parts)

    def descriptors(self, templates: Tensor) -> Tensor:
        """The (..., L, C) features held in (..., D) templates."""
        return templates[..., : self.parts[0]].unflatten(-1, (len(STRIDES), -1))

    def remember(self, frames: Encoded, xy: Tensor) -> Tensor:
        """Make (B, N, D) templates: all that is needed to find the (B, N, 2) positions again."""
        descriptors = frames.pyramid.describe(xy)
        windows = frames.pyramid.correlate(descriptors, xy, self.radius)
        bordered = sample(frames.pixels, xy[:, :, None, None] + self.offsets).transpose(1, 2)
        patch = bordered[..., 1:-1, 1:-1].flatten(-2)
        gradients = patch_gradients(bordered[:, :, 0])
        contrast = patch - patch[..., patch.shape[-1] // 2, None]
        surroundings = torch.cat([windows.flatten(2) * 2 - 1, _colour_distance(contrast)], dim=-1)
        support = self.support(surroundings)
        weights = (support.unflatten(-1, self.log_weights.shape) + self.log_weights).softmax(-1)
        solver, hessian = translation_solver(gradients[:, :, None], weights)
        variance = (weights * contrast[:, :, :1].square()).sum(-1)
        texture = [
            _log_energy(torch.cat([hessian[..., :2].flatten(2), variance], dim=-1)),
            hessian[..., 2] * (hessian[..., 0] * hessian[..., 1]).rsqrt(),
        ]
        context = self.context(torch.cat([surroundings, *texture], dim=-1))
        parts = descriptors, self.soft_argmax(windows), context.float(), patch, solver, weights
        return torch.cat([part.flatten(2) for part in parts], dim=-1)

    def forward(self, templates: Tensor, frames: Encoded, xy: Tensor) -> Match:
        """Take one step from (B, N, 2) pixel positions towards the (B, N, D) templates' points.

        With K times as many templates as positions, each K in a row start from one position.
        """
        sharing, patches = templates.shape[1] // xy.shape[1], len(PATCH_SPREADS)
        around = xy.detach()[:, :, None] + self.offsets[1:-1, 1:-1].flatten(0, 1)
        observed = sample(frames.pixels, around).transpose(1, 2)[:, :, None]
        xy = xy.detach().repeat_interleave(sharing, 1) if sharing > 1 else xy.detach()
        descriptors, own_peaks, context, patch, solver = templates.split(self.parts, dim=-1)
        windows = frames.pyramid.correlate(self.descriptors(descriptors), xy, self.radius)
        peaks = self.soft_argmax(windows) - own_peaks.unflatten(-1, (-1, 2))

        patch = patch.unflatten(-1, (3, -1)).unflatten(1, (-1, sharing))
        difference = (patch - observed).flatten(1, 2)
        residual = difference[:, :, :1]
        solver = solver.unflatten(-1, (3 * patches, -1))
        shifts, brightness = (solver * residual).sum(-1).split([2 * patches, patches], dim=-1)
        shifts = shifts.clamp(-MAX_ALIGNMENT_STEP, MAX_ALIGNMENT_STEP)
        residual = residual - brightness[..., None]
        energy = (solver[:, :, 2 * patches :] * residual * residual).sum(-1)

        evidence = [windows.flatten(2) * 2 - 1, peaks.flatten(2), shifts, brightness * 4]
        evidence += [_log_energy(energy), _colour_distance(difference)]
        hidden = self.rectify(self.evidence(torch.cat(evidence, dim=-1)).add_(context))
        for layer in self.layers:
            hidden = hidden + self.rectify(layer(hidden))
        output = self.output(hidden).float()

        moves = torch.cat([peaks * self.soft_argmax.strides, shifts.unflatten(-1, (-1, 2))], dim=2)
        gates = output[..., 4:].unflatten(-1, (-1, 2)) + 1 / moves.shape[2]
        # The free move may rescue a large error, but must vanish when all suggestions do.
        reach = moves.detach().abs().sum(-1).mean(-1, keepdim=True).clamp(max=4)
        move = (gates * moves).sum(2) + output[..., :2] * reach
        return Match(xy + move, output[..., 2], output[..., 3])

    def search(self, templates: Tensor, frames: Encoded) -> tuple[Tensor, Tensor]:
        """Look for (B, N, D) templates anywhere in their frames.

        Returns the best (B, N, 2) cell centres in pixels, and the (B, N, h, w) logits of all cells.
        """
        fine, coarse = (frames.pyramid.level(level) for level in (DENSE_LEVEL, DENSE_LEVEL + 1))
        coarse = functional.interpolate(coarse.movedim(-1, 1), scale_factor=2, mode="bilinear")
        descriptors = self.descriptors(templates)[:, :, DENSE_LEVEL:].flatten(2) * SEARCH_SHARPNESS
        logits = all_pairs(descriptors, torch.cat([fine, coarse.movedim(1, -1)], dim=-1))
        best, columns = logits.flatten(2).argmax(-1), logits.shape[-1]
        cells = torch.stack([best % columns, best // columns], dim=-1)
        return (cells + 0.5) * STRIDES[DENSE_LEVEL], logits
