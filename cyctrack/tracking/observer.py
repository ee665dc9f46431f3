"""From a source's frames to what the network makes of them."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import NamedTuple

import torch
from torch import Tensor

from cyctrack.errors import InputError
from cyctrack.io.source import Box, Frame, Pixels, Size, check_crop
from cyctrack.model.devices import mixed_precision
from cyctrack.model.frames import Encoded
from cyctrack.model.network import Network
from cyctrack.tracking.follower import Follower, Motion
from cyctrack.tracking.presets import Preset
from cyctrack.tracking.workers import Workers


def as_tensor(pixels: Pixels, device: torch.device) -> Tensor:
    """(H, W, 3) uint8 to (1, 3, H, W) in 0..1."""
    return torch.tensor(pixels, device=device).movedim(-1, 0)[None].contiguous() / 255


def encode(network: Network, pixels: Pixels) -> Encoded:
    with mixed_precision(network.device):
        return network.encode(as_tensor(pixels, network.device))


class Observation(NamedTuple):
    frame: Frame
    encoded: Encoded
    luma: Pixels | None
    """The full-resolution frame, if the network saw a reduced one."""
    motion: Motion | None = None
    previous: Encoded | None = None


class Observer:
    """Owns the conversion between the source's pixels and the working frame's."""

    def __init__(
        self,
        network: Network,
        preset: Preset,
        size: Size,
        resolution: int | None = None,
        crop: Box | None = None,
    ) -> None:
        self.network, self.follower = network, Follower(network, preset)
        self.size, self.box = size, check_crop(crop, size)
        self.working_size = preset.working_size(self.box[2:], resolution)
        self.corner = torch.tensor(self.box[:2])
        self.scale = torch.tensor(self.box[2:]) / torch.tensor(self.working_size)
        """Source pixels per working pixel, in x and y."""
        self.reduces = bool(self.scale.min() > 1)

    def to_working(self, xy: Tensor) -> Tensor:
        return ((xy - self.corner) / self.scale).to(self.network.device)

    def to_source(self, xy: Tensor) -> Tensor:
        return xy.cpu() * self.scale + self.corner

    def look(self, frame: Frame) -> Observation:
        whole = self.box[2:] == self.size
        pixels = (
            frame.rgb(self.working_size) if whole else frame.region(self.box, self.working_size)
        )
        return Observation(
            frame, encode(self.network, pixels), frame.luma() if self.reduces else None
        )

    def link(self, previous: Observation, current: Observation) -> Observation:
        """Add the motion that leads from the previous frame to the current one."""
        with mixed_precision(self.network.device):
            motion = self.follower.motion(previous.encoded, current.encoded)
        return current._replace(motion=motion, previous=previous.encoded)

    def watch(self, frames: Iterable[Frame], workers: Workers) -> Iterator[Observation]:
        """Observe `frames` in order, each linked to the one before, several at a time."""

        def link(before: Future[Observation], current: Future[Observation]) -> Observation:
            return self.link(before.result(), current.result())

        def submitted() -> Iterator[Future[Observation]]:
            before = waiting = None
            try:
                for frame in frames:
                    # A link is queued a frame late, so that no worker waits for its encodings.
                    current = workers.submit(self.look, frame)
                    if waiting:
                        yield workers.submit(link, *waiting)
                    elif before is None:
                        yield current
                    before, waiting = current, (before, current) if before else None
            except InputError:
                if waiting:
                    yield workers.submit(link, *waiting)
                raise
            if waiting:
                yield workers.submit(link, *waiting)

        return workers.ahead(submitted())
