"""Other trackers, each as a function from frames and (N, 2) points to its last positions.

Each checks its round trip, as a tracker must to report visibility. They exist to be timed.
"""

from itertools import pairwise

import cv2
import numpy as np


def _chain(move, frames, xy):
    for a, b in pairwise(frames):
        there = move(a, b, xy)
        move(b, a, there)
        xy = there
    return xy


def _grey(frames):
    return (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames)


def _along(flow, xy):
    shift = cv2.remap(flow, xy[None] - 0.5, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return xy + shift[0]


def lucas_kanade_step(a, b, xy):
    return cv2.calcOpticalFlowPyrLK(a, b, xy - 0.5, None, winSize=(11, 11))[0] + 0.5


def lucas_kanade(frames, xy):
    return _chain(lucas_kanade_step, _grey(frames), xy)


def dis(frames, xy):
    estimator = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return _chain(lambda a, b, xy: _along(estimator.calc(a, b, None), xy), _grey(frames), xy)


def raft_small(frames, xy):
    """torchvision's, with 12 iterations. Random weights take the same time as trained ones."""
    import torch
    from torchvision.models import optical_flow

    model = optical_flow.raft_small().eval()
    images = (torch.from_numpy(frame).movedim(-1, 0)[None] / 127.5 - 1 for frame in frames)

    @torch.inference_mode()
    def move(a, b, xy):
        return _along(np.ascontiguousarray(model(a, b)[-1][0].movedim(0, -1)), xy)

    return _chain(move, images, xy)
