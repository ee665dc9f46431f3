"""A video as the detector sees it: working frames, each with two cues to what moves."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import cv2
import numpy as np

from cyctrack.data.coordinates import Pixels
from cyctrack.io.video.source import DamagedVideoError, Video
from cyctrack.parallel import in_background
from cyctrack.tracking.backdrop import Backdrop, Backdrops, Foreground
from cyctrack.tracking.camera import Glance, camera_between
from cyctrack.tracking.views import Framing

SEEK_BEYOND = 64
"""Frames. A shorter gap between two that are wanted is decoded through."""


def grey_of(picture: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), np.uint8)


class Shot(NamedTuple):
    """One (H, W, 3) working frame, between its neighbours. The first and last have only one."""

    frame: int
    before: Pixels | None
    picture: Pixels
    after: Pixels | None
    backdrop: Backdrop | None

    def cues(self) -> Pixels:
        """(H, W, 2) levels: the difference from the backdrop, and the lesser from the neighbours.

        Under a moving camera the first is zero, and the camera's motion is taken out of the second.
        """
        grey = grey_of(self.picture)
        foreground = self.backdrop and Foreground.of(self.picture, self.backdrop)
        changes = []
        for picture in (self.before, self.after):
            if picture is not None:
                other = grey_of(picture)
                if foreground is None:
                    step = camera_between(Glance.of(picture), Glance.of(self.picture)).matrix
                    size, border = grey.shape[::-1], cv2.BORDER_TRANSPARENT
                    other = cv2.warpAffine(
                        other, step[:2].numpy(), size, grey.copy(), borderMode=border
                    ).view(np.uint8)
                changes.append(cv2.absdiff(grey, other))
        cues = np.zeros((*grey.shape, 2), np.uint8)
        cues[..., 0] = foreground.standout[0, 0].numpy() if foreground else 0
        cues[..., 1] = np.minimum(changes[0], changes[-1]) if changes else 0
        return cues


class Footage:
    """The frames of a video from `start` to `end`. Damage cuts them short, and sets `damage`."""

    def __init__(self, video: Video, framing: Framing, start: int, end: int | None) -> None:
        video.check_range(start, end)
        self.video, self.framing, self.end = video, framing, end
        self.times = np.asarray(video.times(start, None if end is None else end + 1), np.float64)
        self.frames = range(start, start + len(self.times))
        self.damage: DamagedVideoError | None = None
        if not self.frames:
            video.frame(start)
            raise video.past_the_end(start)
        self.backdrops = Backdrops(video, self.frames, framing.working_pixels)

    def _pictures(self, wanted: Sequence[int]) -> Generator[tuple[int, Pixels]]:
        """The `wanted` frames and their neighbours, in order."""
        needed = np.unique(np.add.outer(wanted, [-1, 0, 1]))
        last = self.frames.stop if self.end is None else self.end
        needed = needed[(needed >= self.frames.start) & (needed <= last)]
        try:
            for run in np.split(needed, np.flatnonzero(np.diff(needed) > SEEK_BEYOND) + 1):
                with closing(self.video.frames(int(run[0]), int(run[-1]) + 1)) as frames:
                    for frame in frames:
                        if run[run.searchsorted(frame.index)] == frame.index:
                            yield frame.index, self.framing.working_pixels(frame)
        except DamagedVideoError as damage:
            if damage.frame <= self.frames.start:
                raise
            self.damage = damage
            self.frames = range(self.frames.start, min(damage.frame, self.frames.stop))

    def shots(self, wanted: Sequence[int]) -> Generator[Shot]:
        """The `wanted` frames, which are in order, as far as any damage."""
        if len(wanted):
            with closing(self._pictures(wanted)) as pictures, in_background(pictures) as decoded:
                yield from self._between_neighbours(wanted, decoded)

    def _between_neighbours(
        self, wanted: Sequence[int], decoded: Iterator[tuple[int, Pixels]]
    ) -> Iterator[Shot]:
        held: dict[int, Pixels] = {}
        for frame in wanted:
            held = {index: picture for index, picture in held.items() if index >= frame - 1}
            while max(held, default=-1) <= frame and (further := next(decoded, None)):
                held[further[0]] = further[1]
            if frame not in held:
                return
            before, after = held.get(frame - 1), held.get(frame + 1)
            yield Shot(frame, before, held[frame], after, self.backdrops.at(frame))
