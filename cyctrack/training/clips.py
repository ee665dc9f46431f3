"""A bounded, ever-changing pool of short clips, read from the corpus as training goes."""

import random
from collections import deque
from collections.abc import Callable, Sequence
from itertools import repeat
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cyctrack.errors import InputError
from cyctrack.io.video.opening import open_video
from cyctrack.io.video.source import resize
from cyctrack.model.sampling import pixel_centres, sample
from cyctrack.parallel import Workers
from cyctrack.training.config import DataConfig

CUT_CHANGE = 15.0, 60.0
"""Mean grey levels, of 255, between thumbnails: less is never a scene cut, and more always is."""
CUT_CONTRAST = 3.0
"""In between, a cut changes the picture this many times more than the clip's typical frame does."""
OWN_SPRITE_SHARE = 0.3
"""Share of occluders cut from their own background, which are the hardest to tell from it."""
READ_AHEAD = 2


def longest_shot(frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The longest run of (T, H, W, 3) frames without a scene cut."""
    if len(frames) < 2:
        return frames
    thumbnails = np.stack([resize(frame, (16, 16)) for frame in frames])
    change = np.abs(np.diff(thumbnails.astype(np.float32), axis=0)).mean((1, 2, 3))
    typical = np.sort(change)[(len(change) - 1) // 2]
    cuts = np.flatnonzero(change > np.clip(CUT_CONTRAST * typical, *CUT_CHANGE))
    return max(np.split(frames, cuts + 1), key=len)


def read_clip(path: Path, config: DataConfig, rng: random.Random) -> Tensor:
    """A random shot of a video as (T, 3, S, S) uint8, cut square, squeezed and maybe mirrored."""
    video, side = open_video(path), config.frame_size
    short = min(video.size)
    width, height = (
        round(extent * side / rng.uniform(short, min(extent, 2 * short))) for extent in video.size
    )
    frames = np.stack(video.excerpt(rng.random(), config.clip_length, (width, height)))
    left, top = rng.randint(0, width - side), rng.randint(0, height - side)
    frames = longest_shot(frames[:, top : top + side, left : left + side])
    if len(frames) < 2:
        raise InputError(f"{path}: has only one frame")
    clip = torch.from_numpy(frames).movedim(-1, 1).contiguous()
    return clip.flip(-1) if rng.random() < 0.5 else clip


class ClipPool:
    """Holds `config.pool` clips on the device and replaces them in turn.

    Videos are decoded on a thread of their own, in an order that depends on `seed` alone.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        config: DataConfig,
        *,
        seed: str,
        device: torch.device,
        warn: Callable[[str], None],
    ) -> None:
        self.config, self.device, self.warn = config, device, warn
        self.paths, self.order = list(paths), deque[Path]()
        self.clips: deque[Tensor] = deque(maxlen=config.pool)
        self.reader_rng, self.rng = random.Random(f"read {seed}"), random.Random(f"draw {seed}")
        self.reader = Workers(1)
        self.incoming = self.reader.map(lambda _: self._read(), repeat(None), READ_AHEAD)
        self.credit = 0.0

    def _read(self) -> Tensor:
        while self.paths:
            if not self.order:
                self.order.extend(self.reader_rng.sample(self.paths, len(self.paths)))
            path = self.order.pop()
            try:
                return read_clip(path, self.config, self.reader_rng)
            except (InputError, OSError) as error:
                self.warn(f"skipping {error}")
                self.paths.remove(path)
        raise InputError("none of the videos could be read")

    def advance(self) -> None:
        """Call before each step. The pool fills at a clip a step, then turns over more slowly."""
        full = len(self.clips) == self.config.pool
        self.credit += max(1 / self.config.refresh_every, 0 if full else 1)
        while self.credit >= 1:
            self.credit -= 1
            self.clips.append(next(self.incoming).to(self.device))

    def close(self) -> None:
        self.reader.close()

    def _frame(self) -> Tensor:
        clip = self.rng.choice(self.clips)
        return clip[self.rng.randrange(len(clip))]

    def sprites(self, backgrounds: Sequence[Tensor], count: int, side: int) -> Tensor:
        """(B, count, 3, side, side) pieces of frames in 0..1, for B (3, S, S) uint8 backgrounds."""
        if not count:
            return torch.empty(len(backgrounds), 0, 3, side, side, device=self.device)
        frames = [
            background if self.rng.random() < OWN_SPRITE_SHARE else self._frame()
            for background in backgrounds
            for _ in range(count)
        ]
        # Most are shrunk, because the things that people follow are rich in detail.
        spare = self.config.frame_size - side
        size, left, top = torch.rand(3, len(frames), 1, 1, device=self.device)
        corner = torch.stack([left, top], dim=-1) * (1 - size[..., None]) * spare
        xy = (
            pixel_centres((side, side), self.device) * (1 + size[..., None] * spare / side) + corner
        )
        return sample(torch.stack(frames).float(), xy).div_(255).unflatten(0, (-1, count))

    def layers(self, batch: int, count: int, side: int) -> tuple[Tensor, Tensor]:
        """(batch, 3, S, S) random frames in 0..1, and `count` sprites for each."""
        frames = [self._frame() for _ in range(batch)]
        return torch.stack(frames) / 255, self.sprites(frames, count, side)

    def stretch(self, length: int, max_gap: int) -> Tensor:
        """(length, 3, S, S) uint8: evenly spaced frames of one clip, forward or backward.

        A clip that is too short is walked to and fro.
        """
        clip = self.rng.choice(self.clips)
        last = len(clip) - 1
        gap = self.rng.randint(1, max(1, min(max_gap, last // (length - 1))))
        first = self.rng.randint(0, max(0, last - gap * (length - 1)))
        indices = [last - abs((first + gap * step) % (2 * last) - last) for step in range(length)]
        return torch.stack([clip[index] for index in indices[:: self.rng.choice((1, -1))]])

    def stretches(self, batch: int, length: int, max_gap: int) -> Tensor:
        """(batch, length, 3, S, S) in 0..1."""
        return torch.stack([self.stretch(length, max_gap) for _ in range(batch)]) / 255
