"""Moving label probabilities from one working frame to the next.

Labels move with the dense flow where its cycle closes. Feature affinity with a memory of frames
fills in what the flow cannot explain, and pulls drifting labels back.
"""

from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from cyctrack.model.devices import mixed_precision
from cyctrack.model.frames import Encoded
from cyctrack.model.sampling import pixel_centres, resize_field, sample, size_of
from cyctrack.tracking.dense import Link

CELL = 5
"""Working pixels between the places compared. Finer is better, at the fourth power of the cost."""
MAX_GIVEN, RECENT, PERIOD = 4, 3, 4
"""The memory holds this many given masks, and this many recent frames taken this far apart."""
PURITY = 0.7
"""A cell speaks for a label that fills it this much, relative to the fullest cell."""
COLOUR_WEIGHT = 12.0
"""Of squared colour difference against feature similarity. Tracking features ignore colour."""
REACH = 200.0
"""Working pixels from where a cell should be by now, at which its similarity is lowered by 0.1."""
TEMPERATURE = 0.04
FLOW_SHARE = 0.5
"""How far a pixel whose cycle closes trusts the flow over the affinity."""
SHARPEN = 1.3
"""Power applied to the probabilities on each frame, against the blur of resampling."""
EDGE_WINDOW, EDGE_NOISE = 4, 1e-3
"""Size in pixels and regularisation of the guided filter that snaps labels to edges."""
TYPICAL_BEST = 0.8
"""Taken off every similarity, so that the best ones lie where bfloat16 is precise."""
CELLS_AT_ONCE = 512
EVIDENCE, RECOGNISED = 8, 0.7
"""After a cut, the objects are in view if this many cells are this similar to theirs."""


class _Remembered(NamedTuple):
    features: Tensor
    """(M, C), of unit length."""
    colours: Tensor
    """(M, 3)."""
    labels: Tensor
    """(M, K) probabilities."""
    xy: Tensor
    """(M, 2): where the flow has since carried each cell."""


def _guided(labels: Tensor, guide: Tensor) -> Tensor:
    """Snap (1, K, H, W) probabilities to the edges of a (1, 3, H, W) picture: a guided filter."""
    size = size_of(guide)
    small = tuple(-(-side // EDGE_WINDOW) for side in size)

    def mean(field: Tensor) -> Tensor:
        return resize_field(field, (small[0], small[1]))[0].movedim(0, -1)

    def products(a: Tensor, b: Tensor) -> Tensor:
        means = mean(a)[..., :, None] * mean(b)[..., None, :]
        return mean((a[:, :, None] * b[:, None]).flatten(1, 2)).view_as(means) - means

    covariance = products(guide, guide) + EDGE_NOISE * torch.eye(3, device=guide.device)
    slopes = torch.linalg.inv_ex(covariance).inverse @ products(guide, labels)
    offsets = mean(labels) - (mean(guide)[..., None] * slopes).sum(-2)
    model = torch.cat([slopes, offsets[..., None, :]], dim=-2).flatten(2).movedim(-1, 0)
    model = resize_field(model[None].contiguous(), size).unflatten(1, (4, -1))
    return ((model[:, :3] * guide[:, :, None]).sum(1) + model[:, 3]).clamp_(0, 1)


class MaskCarrier:
    """The probabilities of K labels, background first, on the latest working frame."""

    def __init__(self, frame: Encoded, labels: Tensor) -> None:
        self.cells = -(-frame.size[0] // CELL), -(-frame.size[1] // CELL)
        spacing = labels.new_tensor(frame.size) / labels.new_tensor(self.cells)
        self.xy = pixel_centres(self.cells, labels.device).flatten(0, 1) * spacing
        self.given: list[_Remembered] = []
        self.recent: deque[_Remembered] = deque(maxlen=RECENT)
        self.age = 0
        self.tell(frame, labels)

    def _per_cell(self, field: Tensor) -> Tensor:
        return resize_field(field, self.cells)[0].flatten(1).T

    def _describe(self, frame: Encoded) -> _Remembered:
        features = frame.pyramid.describe(self.xy[None], first_level=1)[0]
        colours = self._per_cell(frame.pixels) * self.xy.new_tensor([1, 2, 2])
        features = features.flatten(1) / features.shape[1] ** 0.5
        return _Remembered(features, colours, self._per_cell(self.labels), self.xy.clone())

    def tell(self, frame: Encoded, labels: Tensor) -> None:
        """Take (1, K, H, W) probabilities as the truth for the current frame."""
        self.labels = labels
        self.given = [*self.given[:1], *self.given[1:][2 - MAX_GIVEN :], self._describe(frame)]
        self.recent.clear()

    def _affinity(self, current: _Remembered) -> Tensor:
        """(1, K, h, w): each cell's similarity to the nearest remembered cell of each label.

        Similarity is the features' dot product less squared distances in colour and position,
        which one matrix product gives once each side carries its own squared length.
        """
        memory = _Remembered(*map(torch.cat, zip(*self.given, *self.recent, strict=True)))

        def vectors(cells: _Remembered) -> tuple[Tensor, Tensor, Tensor]:
            colours = (cells.colours - current.colours.mean(0)) * (2 * COLOUR_WEIGHT) ** 0.5
            plain = torch.cat([colours, (cells.xy - self.xy.mean(0)) * 0.2**0.5 / REACH], dim=1)
            own = -plain.square().sum(1, keepdim=True) / 2 - TYPICAL_BEST / 2
            return torch.cat([cells.features, plain], dim=1), own, torch.ones_like(own)

        (known, known_own, known_ones), (keys, own, ones) = vectors(memory), vectors(current)
        known, keys = torch.cat([known, known_own, known_ones], 1), torch.cat([keys, ones, own], 1)
        scores = keys.new_full((memory.labels.shape[1], len(keys)), -10)
        with mixed_precision(keys.device):
            for score, shares in zip(scores, memory.labels.T, strict=True):
                speakers = known[shares >= (shares.max() * PURITY).clamp(min=0.05)]
                for part in speakers.split(CELLS_AT_ONCE) if len(speakers) else ():
                    score.clamp_(min=(part @ keys.T).amax(0))
        return scores.view(1, -1, *self.cells[::-1])

    def knows(self, frame: Encoded) -> bool:
        """Whether a frame after a cut shows the remembered objects, and not merely their like."""
        alike = self._affinity(self._describe(frame))[0].flatten(1)
        found = alike[1:].amax(0).topk(min(EVIDENCE, alike.shape[1])).values
        return bool(found.mean() > RECOGNISED - TYPICAL_BEST)

    def _voted(self, frame: Encoded, current: _Remembered) -> Tensor:
        """(1, K, H, W) probabilities by affinity alone."""
        voted = (resize_field(self._affinity(current), frame.size) / TEMPERATURE).softmax(1)
        return _guided(voted, frame.pixels)

    def find_again(self, frame: Encoded) -> None:
        """Move on to a frame that no flow leads to."""
        self.labels = self._voted(frame, self._describe(frame))

    def step(self, frame: Encoded, forward: Link, backward: Link) -> None:
        """Move on to `frame`, given the links from the previous frame to it and back."""
        for remembered in (*self.given, *self.recent):
            remembered.xy.add_(sample(forward.flow, remembered.xy[None])[0].T)
        current = self._describe(frame)
        origins = pixel_centres(frame.size, self.xy.device) + backward.flow.movedim(1, -1)
        carried = sample(self.labels, origins)
        mixed = torch.lerp(self._voted(frame, current), carried, backward.visible * FLOW_SHARE)
        mixed = mixed.pow_(SHARPEN).add_(1e-6)
        self.labels = mixed / mixed.sum(1, keepdim=True)
        self.age += 1
        if self.age % PERIOD == 0:
            self.recent.append(current._replace(labels=self._per_cell(self.labels)))
