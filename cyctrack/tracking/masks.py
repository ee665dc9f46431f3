"""Carrying label masks through a video.

Labels move with the dense flow where its cycle closes. Feature affinity with a memory of frames
fills in what the flow cannot explain, and pulls drifting labels back.
"""

from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cyctrack.errors import InputError
from cyctrack.io.mask_files import Segmented
from cyctrack.io.source import Frames, Pixels, Size, Video
from cyctrack.model.devices import mixed_precision
from cyctrack.model.frames import Encoded
from cyctrack.model.sampling import pixel_centres, resize_field, sample, size_of
from cyctrack.tracking.dense import Link, link_both_ways
from cyctrack.tracking.observer import Observation, Observer
from cyctrack.tracking.workers import Workers, workers_for


@dataclass(frozen=True)
class MaskSettings:
    stride: int = 8
    """Working pixels between the cells that are compared."""
    recent: int = 3
    period: int = 4
    """The memory holds the given masks and this many recent frames, taken this far apart."""
    purity: float = 0.7
    temperature: float = 0.03
    colour: float = 4.0
    """Weight of squared colour difference against feature similarity."""
    reach: float = 100.0
    """Working pixels from a cell's origin at which its similarity is lowered by 0.1."""
    flow_share: float = 0.7
    """How far a pixel whose cycle closes trusts the flow over the affinity."""
    sharpen: float = 1.3
    """Power applied to the probabilities on each frame, against the blur of resampling."""
    edge_size: int = 4
    edge_noise: float = 1e-3
    """Window, in pixels, and regularisation of the guided filter that snaps labels to edges."""
    after: bool = False
    iterations: int = 3
    levels: tuple[float, ...] = (0, 1, 1, 1)


SETTINGS = MaskSettings()
CELLS_AT_ONCE = 256
MAX_GIVEN = 4
"""Given masks kept in memory: the first and the latest."""


class _Remembered(NamedTuple):
    keys: Tensor
    """(M, C) features of its cells."""
    labels: Tensor
    """(M, K) probabilities."""
    xy: Tensor
    """(M, 2): where the flow has since carried each cell."""


def _guided(labels: Tensor, guide: Tensor) -> Tensor:
    """Snap (1, K, H, W) probabilities to the edges of a (1, 3, H, W) picture: a guided filter."""
    size = size_of(guide)
    small = tuple(-(-side // SETTINGS.edge_size) for side in size)

    def mean(field: Tensor) -> Tensor:
        return resize_field(field, (small[0], small[1]))[0].movedim(0, -1)

    def products(a: Tensor, b: Tensor) -> Tensor:
        means = mean(a)[..., :, None] * mean(b)[..., None, :]
        return mean((a[:, :, None] * b[:, None]).flatten(1, 2)).view_as(means) - means

    covariance = products(guide, guide) + SETTINGS.edge_noise * torch.eye(3, device=guide.device)
    slopes = torch.linalg.inv_ex(covariance).inverse @ products(guide, labels)
    offsets = mean(labels) - (mean(guide)[..., None] * slopes).sum(-2)
    model = torch.cat([slopes, offsets[..., None, :]], dim=-2).flatten(2).movedim(-1, 0)
    model = resize_field(model[None].contiguous(), size).unflatten(1, (4, -1))
    return ((model[:, :3] * guide[:, :, None]).sum(1) + model[:, 3]).clamp_(0, 1)


class MaskCarrier:
    """The probabilities of K labels, background first, on the latest working frame."""

    def __init__(self, frame: Encoded, labels: Tensor) -> None:
        width, height = (-(-side // SETTINGS.stride) for side in frame.size)
        self.cells = width, height
        self.xy = pixel_centres(self.cells, labels.device).flatten(0, 1)
        self.xy = self.xy * labels.new_tensor([frame.size[0] / width, frame.size[1] / height])
        self.given: list[_Remembered] = []
        self.recent: deque[_Remembered] = deque(maxlen=SETTINGS.recent)
        self.age = 0
        self.tell(frame, labels)

    def _keys(self, frame: Encoded) -> Tensor:
        """(M, C), such that dot products are similarities less squared colour differences."""
        weights = self.xy.new_tensor(SETTINGS.levels)
        features = (
            frame.pyramid.describe(self.xy[None])[0] * (weights / weights.sum()).sqrt()[:, None]
        )
        colour = resize_field(frame.pixels, self.cells)[0].flatten(1).T
        colour = (colour - colour.new_tensor([0.45, 0, 0])) * colour.new_tensor([1, 2, 2])
        return torch.cat([features[:, 1:].flatten(1), colour * (2 * SETTINGS.colour) ** 0.5], dim=1)

    def _remember(self, keys: Tensor) -> _Remembered:
        return _Remembered(
            keys, resize_field(self.labels, self.cells)[0].flatten(1).T, self.xy.clone()
        )

    def tell(self, frame: Encoded, labels: Tensor) -> None:
        """Take (1, K, H, W) probabilities as the truth for the current frame."""
        self.labels = labels
        self.given = [
            *self.given[:1],
            *self.given[1:][2 - MAX_GIVEN :],
            self._remember(self._keys(frame)),
        ]
        self.recent.clear()

    def _vote(self, keys: Tensor) -> Tensor:
        """(1, K, h, w): the labels of the most similar remembered cells near each cell."""
        known, labels, xy = (
            torch.cat(parts) for parts in zip(*self.given, *self.recent, strict=True)
        )
        scale, centre = 0.2**0.5 / SETTINGS.reach, self.xy.mean(0)
        known = torch.cat([known, (xy - centre) * scale], dim=1)
        known = torch.cat([known, -known[:, -5:].square().sum(1, keepdim=True) / 2], dim=1)
        keys = torch.cat([keys, (self.xy - centre) * scale], dim=1)
        ones = torch.ones_like(keys[:, :1])
        keys = torch.cat([keys, ones, -keys[:, -5:].square().sum(1, keepdim=True) / 2 - 0.8], dim=1)
        known = torch.cat([known, torch.ones_like(known[:, :1])], dim=1)
        scores = []
        for shares in labels.T:
            # A cell speaks for a label that fills enough of it, or as much as fills any.
            cells = known[shares >= (shares.max() * SETTINGS.purity).clamp(min=0.05)]
            with mixed_precision(keys.device):
                nearest = [
                    (part @ keys.T).amax(0).float()
                    for part in cells.split(CELLS_AT_ONCE)
                    if len(part)
                ]
            scores.append(torch.stack([torch.full_like(keys[:, 0], -10), *nearest]).amax(0))
        return torch.stack(scores).view(1, -1, *self.cells[::-1])

    def step(self, frame: Encoded, forward: Link, backward: Link) -> None:
        """Move on to `frame`, given the links from the previous frame to it and back."""
        for remembered in (*self.given, *self.recent):
            remembered.xy.add_(sample(forward.flow, remembered.xy[None])[0].T)
        keys = self._keys(frame)
        voted = (resize_field(self._vote(keys), frame.size) / SETTINGS.temperature).softmax(1)
        if SETTINGS.edge_size:
            voted = _guided(voted, frame.pixels)
        origins = pixel_centres(frame.size, keys.device) + backward.flow.movedim(1, -1)
        mixed = torch.lerp(
            voted, sample(self.labels, origins), backward.visible * SETTINGS.flow_share
        )
        if SETTINGS.after:
            mixed = _guided(mixed, frame.pixels)
        mixed = mixed.pow_(SETTINGS.sharpen).add_(1e-6)
        self.labels = mixed / mixed.sum(1, keepdim=True)
        self.age += 1
        if self.age % SETTINGS.period == 0:
            self.recent.append(self._remember(keys))


def _checked(masks: Mapping[int, ArrayLike], size: Size) -> dict[int, Pixels]:
    arrays = {frame: np.asarray(mask) for frame, mask in masks.items()}
    for frame, mask in arrays.items():
        if (
            mask.shape != size[::-1]
            or mask.dtype.kind not in "bui"
            or not 0 <= mask.min() <= mask.max() < 256
        ):
            raise InputError(
                f"the mask of frame {frame} must be whole numbers from 0 to 255 of shape "
                f"{size[::-1]}, not {mask.dtype} {mask.shape}"
            )
    if not any(mask.any() for mask in arrays.values()):
        raise InputError("the mask is empty: all of it is background")
    return {frame: mask.astype(np.uint8) for frame, mask in arrays.items()}


def segment_video(
    video: Video, masks: Mapping[int, ArrayLike], observer: Observer, start: int, stop: int | None
) -> Generator[Segmented, None, None]:
    """Carry the (H, W) labels given for some frames back to `start`, and then on to `stop`."""
    given, network = _checked(masks, video.size), observer.network
    values = np.unique(np.concatenate([[0], *map(np.unique, given.values())])).astype(np.uint8)

    def one_hot(labels: Pixels) -> Tensor:
        planes = (
            torch.from_numpy(labels == value).to(network.device)[None, None].float()
            for value in values
        )
        return torch.cat([resize_field(plane, observer.working_size) for plane in planes], dim=1)

    def decide(labels: Tensor) -> Pixels:
        present = (labels[0].amax((1, 2)) > 0.1).nonzero()[:, 0]
        full = resize_field(
            labels[:, present].contiguous(memory_format=torch.channels_last), video.size
        )
        return np.asarray(
            values[present.cpu().numpy()][full[0].movedim(0, -1).argmax(-1).cpu().numpy()]
        )

    def link(pair: tuple[Observation, Observation]) -> tuple[Observation, Link, Link]:
        return pair[1], *link_both_ways(
            network, pair[0].encoded, pair[1].encoded, SETTINGS.iterations
        )

    def carry(frames: Frames, workers: Workers, backward: bool) -> Iterator[Segmented]:
        with closing(frames):
            seen = workers.map(observer.look, frames)
            first = next(seen)
            carrier = MaskCarrier(first.encoded, one_hot(given[first.frame.index]))
            if not backward:
                yield Segmented(first.frame, given[first.frame.index], backward)
            for current, *links in workers.map(link, pairwise(chain([first], seen))):
                carrier.step(current.encoded, *links)
                labels = decide(carrier.labels)
                if (told := given.get(current.frame.index)) is not None:
                    labels = np.where(told > 0, told, labels * ~np.isin(labels, told))
                    carrier.tell(current.encoded, one_hot(labels))
                yield Segmented(current.frame, labels, backward)

    def both_ways() -> Generator[Segmented, None, None]:
        video.frame(max(given))
        with workers_for(network.device) as workers:
            if min(given) > start:
                yield from carry(video.frames_backward(start, min(given) + 1), workers, True)
            yield from carry(video.frames(min(given), stop), workers, False)

    return both_ways()
