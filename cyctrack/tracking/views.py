"""From a source's frames to what the network makes of them."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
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
from cyctrack.tracking.backdrop import Backdrop, Backdrops, Foreground
from cyctrack.tracking.camera import STILL, Camera, Glance, camera_between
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


def encode_images(network: Network, images: Tensor) -> Encoded:
    """Encode (B, 3, H, W) images in 0..1."""
    with mixed_precision(network.device):
        return network.encode(images.to(network.device))


def encode(network: Network, *frames: Pixels) -> Encoded:
    return encode_images(network, as_tensor(np.stack(frames), network.device))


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


class Encoding:
    """A frame's features, which are made when first asked for unless they were made ahead."""

    def __init__(self, make: Callable[[], Encoded], made: Encoded | None) -> None:
        self._make, self._made, self._lock = make, made, threading.Lock()
        self.asked = False

    def get(self) -> Encoded:
        with self._lock, torch.inference_mode():
            self.asked, self._made = True, self._made or self._make()
            return self._made


class View(NamedTuple):
    """All that the stages know of one frame."""

    frame: Frame
    picture: Pixels
    """(H, W, 3): the working frame."""
    encoding: Encoding
    glance: Glance
    luma: Pixels | None = None
    """The full-resolution frame, if the network saw a reduced one."""
    foreground: Foreground | None = None
    """What stands out from the backdrop, if the camera is still."""

    @property
    def encoded(self) -> Encoded:
        return self.encoding.get()


class Framing:
    """Converts between the source's pixels and the working frame's."""

    def __init__(
        self,
        preset: Preset,
        size: Size,
        resolution: int | None = None,
        crop: Box | None = None,
    ) -> None:
        self.size, self.box = size, check_crop(crop, size)
        self.working_size = preset.working_size(self.box[2:], resolution)
        self.corner = torch.tensor(self.box[:2])
        self.scale = torch.tensor(self.box[2:]) / torch.tensor(self.working_size)
        """Source pixels per working pixel, in x and y."""

    def working_pixels(self, frame: Frame) -> Pixels:
        whole, size = self.box[2:] == self.size, self.working_size
        return frame.rgb(size) if whole else frame.region(self.box, size)

    def to_working(self, xy: Tensor) -> Tensor:
        return (xy - self.corner) / self.scale

    def to_source(self, xy: Tensor) -> Tensor:
        return xy * self.scale + self.corner


class Viewer(Framing):
    """Shows a source's frames to the network, at a preset's working size."""

    def __init__(
        self,
        network: Network,
        preset: Preset,
        size: Size,
        resolution: int | None = None,
        crop: Box | None = None,
    ) -> None:
        super().__init__(preset, size, resolution, crop)
        self.network, self.preset = for_inference(network, integers=True), preset
        self.reduces = bool(self.scale.min() > preset.subpixel_above)
        count = min(BATCH_PIXELS // prod(self.working_size), HELD_PIXELS // prod(self.size))
        self.batch = min(max(count, 1), MAX_BATCH)
        self.eager = preset.glides != "always"
        """Whether to encode ahead the frames on which points may glide. No result depends on it."""

    def may_glide(self, frame: Frame) -> bool:
        return self.preset.glides != "never" and frame.index % 2 == 1

    @torch.inference_mode()
    def look(self, frames: Sequence[Frame], batch: int = 1) -> list[View]:
        """A short `batch` is filled up: rounding depends on its size, and resuming must not.

        A frame on which points may glide is encoded alone, and only if the last such was needed.
        """
        pictures = [self.working_pixels(frame) for frame in frames]
        keys = [at for at, frame in enumerate(frames) if not self.may_glide(frame)]
        made: dict[int, Encoded] = {}
        if keys:
            size = batch if self.preset.glides == "never" else -(-batch // 2)
            filled = [pictures[at] for at in keys + keys[-1:] * (size - len(keys))]
            encoded = encode(self.network, *filled)
            made = {at: encoded[row : row + 1] for row, at in enumerate(keys)}
        views = []
        for at, (frame, picture) in enumerate(zip(frames, pictures, strict=True)):
            make = partial(encode, self.network, picture)
            ready = made.get(at) or (make() if self.eager else None)
            views.append(View(frame, picture, Encoding(make, ready), Glance.of(picture)))
        return views

    def watch(self, frames: Iterable[Frame], workers: Workers) -> Iterator[View]:
        """Look at `frames` in order, a batch to each worker."""
        look = partial(self.look, batch=self.batch)
        return chain.from_iterable(workers.map(look, _batches(frames, self.batch)))

    def follow(
        self, frames: Iterable[Frame], workers: Workers, backdrops: Backdrops | None = None
    ) -> Iterator[tuple[View, Camera]]:
        """Like `watch`, with all that the point stages need and the camera's step to each frame."""

        def pairs() -> Iterator[tuple[View | None, View, Backdrop | None]]:
            for before, view in pairwise(chain([None], self.watch(frames, workers))):
                assert view is not None
                yield before, view, backdrops.at(view.frame.index) if backdrops else None

        def prepare(task: tuple[View | None, View, Backdrop | None]) -> tuple[View, Camera]:
            before, view, backdrop = task
            camera = camera_between(before.glance, view.glance) if before else STILL
            return self.for_points(view, backdrop), camera

        for view, camera in workers.map(prepare, pairs(), ahead=1):
            yield view, camera
            if self.may_glide(view.frame):
                self.eager = view.encoding.asked

    def for_points(self, view: View, backdrop: Backdrop | None = None) -> View:
        """Add what only the point stages need."""
        return view._replace(
            luma=view.frame.luma() if self.reduces else None,
            foreground=None if backdrop is None else Foreground.of(view.picture, backdrop),
        )
