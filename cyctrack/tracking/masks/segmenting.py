"""Taking a video's frames through the mask carrier, on several cores."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.errors import InputError
from cyctrack.io.exports.mask_files import Segmented
from cyctrack.io.video.source import Frame, Frames, Video
from cyctrack.model.threads import workers_for
from cyctrack.parallel import Workers
from cyctrack.tracking.masks.carrier import MaskCarrier, Sight
from cyctrack.tracking.masks.edges import labelled, snapped
from cyctrack.tracking.masks.hops import Floats, Hop
from cyctrack.tracking.views import Viewer, encode

EXAMINE_EVERY = 3
"""Frames. The network sees no others, unless the flow fails."""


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


class _Seen(NamedTuple):
    frame: Frame
    sight: Sight
    due: bool


class _Segmenter:
    def __init__(self, given: dict[int, Pixels], viewer: Viewer) -> None:
        self.given, self.viewer, self.first = given, viewer, min(given)
        counts = sum(np.bincount(mask.ravel(), minlength=256) for mask in given.values())
        self.values = (1 + np.flatnonzero(np.asarray(counts)[1:])).astype(np.uint8)

    def _shares(self, labels: Pixels) -> Floats:
        size = self.viewer.working_size
        method = cv2.INTER_AREA if size[0] < labels.shape[1] else cv2.INTER_LINEAR
        planes = ((labels == value).astype(np.float32) for value in self.values)
        return np.stack([cv2.resize(plane, size, interpolation=method) for plane in planes])

    def _look(self, frame: Frame) -> _Seen:
        sight = Sight(self.viewer.working_pixels(frame), partial(encode, self.viewer.network))
        if due := (frame.index - self.first) % EXAMINE_EVERY == 0:
            sight.encoded()
        return _Seen(frame, sight, due)

    def _labels(self, seen: _Seen, shares: Floats) -> Pixels:
        """A frame's labels, with the given mask's objects wherever that has them."""
        told = self.given.get(seen.frame.index)
        shares = shares if seen.due else snapped(shares, seen.sight.picture)
        labels = labelled(shares, self.values, self.viewer.size)
        return labels if told is None else np.where(told, told, labels * ~np.isin(labels, told))

    def _carried(self, frames: Frames, workers: Workers) -> Iterator[tuple[_Seen, Floats]]:
        def hop(pair: tuple[_Seen, _Seen]) -> tuple[_Seen, Hop]:
            return pair[1], Hop.between(pair[0].sight.picture, pair[1].sight.picture)

        with closing(frames):
            looks = workers.map(self._look, frames, EXAMINE_EVERY * workers.count)
            first = next(looks)
            carrier = MaskCarrier(first.sight, self._shares(self.given[self.first]))
            for seen, way in workers.map(hop, pairwise(chain([first], looks))):
                shares = carrier.step(seen.sight, way, seen.due)
                if seen.frame.index in self.given:
                    carrier.tell(seen.sight, self._shares(self._labels(seen, shares)))
                yield seen, shares

    def after_first(self, frames: Frames, workers: Workers, backward: bool) -> Iterator[Segmented]:
        """The results for `frames`, but for the first of them, whose mask is given."""

        def result(carried: tuple[_Seen, Floats]) -> Segmented:
            return Segmented(carried[0].frame, self._labels(*carried), backward)

        return workers.map(result, self._carried(frames, workers))


def segment_video(
    video: Video, masks: Mapping[int, ArrayLike], viewer: Viewer, start: int, stop: int | None
) -> Generator[Segmented]:
    """Carry the (H, W) labels given for some frames back to `start`, and then on to `stop`."""
    given = _checked(masks, video.size)
    segmenter, first = _Segmenter(given, viewer), min(given)

    def both_ways() -> Generator[Segmented]:
        video.frame(max(given))
        with workers_for(viewer.network.device) as workers:
            if first > start:
                frames = video.frames_backward(start, first + 1)
                yield from segmenter.after_first(frames, workers, backward=True)
            yield Segmented(video.frame(first), given[first], backward=False)
            yield from segmenter.after_first(video.frames(first, stop), workers, backward=False)

    return both_ways()
