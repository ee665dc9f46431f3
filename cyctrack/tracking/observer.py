"""From a source's frames to what the network makes of them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cyctrack.data.coordinates import Box, Pixels, Size, check_crop
from cyctrack.errors import InputError
from cyctrack.io.video.source import Frame
from cyctrack.model.devices import for_inference, mixed_precision
from cyctrack.model.frames import Encoded
from cyctrack.model.network import Network
from cyctrack.parallel import Workers
from cyctrack.tracking.follower import Follower
from cyctrack.tracking.presets import Preset

BATCH_PIXELS = 300_000
MAX_BATCH = 4
"""Small frames are encoded together, because each call also makes the other threads wait."""
HELD_PIXELS = 8_400_000
"""Of the source, in one batch: a 4K frame."""


def as_tensor(pixels: Pixels, device: torch.device) -> Tensor:
    """(H, W, 3) or (B, H, W, 3) uint8 to (B, 3, H, W) in 0..1."""
    images = torch.tensor(pixels, device=device).view(-1, *pixels.shape[-3:])
    return images.movedim(-1, 1).contiguous().float().div_(255)


def encode(network: Network, *frames: Pixels) -> Encoded:
    with mixed_precision(network.device):
        return network.encode(as_tensor(np.stack(frames), network.device))


def _batches(frames: Iterable[Frame], size: int) -> Iterator[list[Frame]]:
    """Like `itertools.batched`, but the frames before a damaged one still arrive."""
    batch: list[Frame] = []
    try:
        for frame in frames:
            batch.append(frame)
            if len(batch) == size:
                yield batch
                batch = []
    except InputError:
        yield from filter(None, [batch])
        raise
    yield from filter(None, [batch])


class Observation(NamedTuple):
    frame: Frame
    encoded: Encoded
    luma: Pixels | None
    """The full-resolution frame, if the network saw a reduced one."""


class Framing:
    """Converts between the source's pixels and the working frame's."""

    def __init__(
        self,
        device: torch.device,
        preset: Preset,
        size: Size,
        resolution: int | None = None,
        crop: Box | None = None,
    ) -> None:
        self.device, self.size, self.box = device, size, check_crop(crop, size)
        self.working_size = preset.working_size(self.box[2:], resolution)
        self.corner = torch.tensor(self.box[:2])
        self.scale = torch.tensor(self.box[2:]) / torch.tensor(self.working_size)
        """Source pixels per working pixel, in x and y."""

    def working_pixels(self, frame: Frame) -> Pixels:
        whole, size = self.box[2:] == self.size, self.working_size
        return frame.rgb(size) if whole else frame.region(self.box, size)

    def to_working(self, xy: Tensor) -> Tensor:
        return ((xy - self.corner) / self.scale).to(self.device)

    def to_source(self, xy: Tensor) -> Tensor:
        return xy.cpu() * self.scale + self.corner


class Observer(Framing):
    """Shows the working frames to the network."""

    def __init__(
        self,
        network: Network,
        preset: Preset,
        size: Size,
        resolution: int | None = None,
        crop: Box | None = None,
    ) -> None:
        super().__init__(network.device, preset, size, resolution, crop)
        self.network = for_inference(network)
        self.follower = Follower(self.network, preset)
        self.reduces = bool(self.scale.min() > preset.subpixel_above)

    @torch.inference_mode()
    def look(
        self, frames: Sequence[Frame], with_luma: bool = True, batch: int = 1
    ) -> list[Observation]:
        """A short `batch` is filled up: rounding depends on its size, and resuming must not."""
        pixels = [self.working_pixels(frame) for frame in frames]
        encoded = encode(self.network, *pixels, *pixels[-1:] * (batch - len(pixels)))
        with_luma = with_luma and self.reduces
        return [
            Observation(frame, encoded[index : index + 1], frame.luma() if with_luma else None)
            for index, frame in enumerate(frames)
        ]

    def watch(
        self, frames: Iterable[Frame], workers: Workers, with_luma: bool = True
    ) -> Iterator[Observation]:
        """Observe `frames` in order, a batch to each worker."""
        count = min(BATCH_PIXELS // prod(self.working_size), HELD_PIXELS // prod(self.size))
        batch = min(max(count, 1), MAX_BATCH)
        look = partial(self.look, with_luma=with_luma, batch=batch)
        return chain.from_iterable(workers.map(look, _batches(frames, batch)))
