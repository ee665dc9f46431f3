"""Carrying label masks through a video."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from itertools import chain, pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.errors import InputError
from cyctrack.io.exports.mask_files import Segmented
from cyctrack.io.video.source import Frames, Video
from cyctrack.model.sampling import resize_field
from cyctrack.model.threads import workers_for
from cyctrack.parallel import Workers
from cyctrack.tracking.camera import SAME_SHOT, Camera, camera_between
from cyctrack.tracking.dense import Link, link_both_ways
from cyctrack.tracking.mask_carrier import MaskCarrier
from cyctrack.tracking.views import View, Viewer

FLOW_ITERATIONS = 3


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
    video: Video, masks: Mapping[int, ArrayLike], viewer: Viewer, start: int, stop: int | None
) -> Generator[Segmented, None, None]:
    """Carry the (H, W) labels given for some frames back to `start`, and then on to `stop`."""
    given, network = _checked(masks, video.size), viewer.network
    values = np.unique(np.concatenate([[0], *map(np.unique, given.values())])).astype(np.uint8)

    def one_hot(labels: Pixels) -> Tensor:
        planes = (
            torch.from_numpy(labels == value).to(network.device)[None, None].float()
            for value in values
        )
        return torch.cat([resize_field(plane, viewer.working_size) for plane in planes], dim=1)

    def decide(labels: Tensor) -> Pixels:
        present = (labels[0].amax((1, 2)) > 0.1).nonzero()[:, 0]
        full = resize_field(
            labels[:, present].contiguous(memory_format=torch.channels_last), video.size
        )
        return np.asarray(
            values[present.cpu().numpy()][full[0].movedim(0, -1).argmax(-1).cpu().numpy()]
        )

    def link(pair: tuple[View, View]) -> tuple[View, Camera, Link, Link]:
        before, after = pair
        links = link_both_ways(network, before.encoded, after.encoded, FLOW_ITERATIONS)
        return after, camera_between(before.glance, after.glance), *links

    def carry(frames: Frames, workers: Workers, backward: bool) -> Iterator[Segmented]:
        with closing(frames):
            seen = viewer.watch(frames, workers)
            first = next(seen)
            carrier = MaskCarrier(first.encoded, one_hot(given[first.frame.index]))
            if not backward:
                yield Segmented(first.frame, given[first.frame.index], backward)
            shot = None  # the gist of the objects' shot, while another is shown
            for current, camera, forward, back in workers.map(link, pairwise(chain([first], seen))):
                if shot is None and camera.cut and camera.gists:
                    shot = camera.gists[0]
                if shot is None:
                    carrier.step(current.encoded, forward, back)
                elif shot @ current.glance.gist > SAME_SHOT or carrier.knows(current.encoded):
                    carrier.find_again(current.encoded)
                    shot = None
                labels = decide(carrier.labels) * (shot is None)
                if (told := given.get(current.frame.index)) is not None:
                    labels = np.where(told > 0, told, labels * ~np.isin(labels, told))
                    carrier.tell(current.encoded, one_hot(labels))
                    shot = None
                yield Segmented(current.frame, labels, backward)

    def both_ways() -> Generator[Segmented, None, None]:
        video.frame(max(given))
        with workers_for(network.device) as workers:
            if min(given) > start:
                yield from carry(video.frames_backward(start, min(given) + 1), workers, True)
            yield from carry(video.frames(min(given), stop), workers, False)

    return both_ways()
