"""The sub-pixel step for dense flow: variational refinement on the frames' own pixels."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels, Size

Vectors = NDArray[np.float32]
"""(H, W, 2): x and y displacement in pixels."""

SMOOTHNESS = 10.0
"""Half of OpenCV's default, since the network's flow is already clean and has sharp edges."""
BRIGHTNESS_WEIGHT = 1.0
"""Gradients weigh 10. They count for more, so that changing light is not taken for motion."""
OVERSHOOT = 1.9
"""Of each relaxation. OpenCV's 1.6 is slow to remove the smooth errors of enlarged flow."""
FURTHER_OCTAVE = 1.3
"""Frames this much wider than the flow are first refined at half their size."""
STEPS = 3
"""Reweightings after each warp. Another warp gains more than further ones."""
LARGE_ABOVE, LARGE_SHARE = 2.5, 0.75
"""Frames this much wider than the flow are refined up to this share of their size, in about half
the time. Video holds little finer detail."""
STRIP_PIXELS = 2**19
"""The solver holds some 40 planes, so it takes a large frame a strip at a time."""
OVERLAP = 16
"""Rows beyond its flow's reach that a strip shares with the next, so that no seam shows."""


def resize_vectors(flow: Vectors, size: Size) -> Vectors:
    """Scale flow to `size`, and into that size's pixels."""
    height, width = flow.shape[:2]
    if size == (width, height):
        return flow
    scaled = cv2.transform(flow, np.diag([size[0] / width, size[1] / height]))
    return np.asarray(cv2.resize(scaled, size), np.float32)


def refine(flow: Vectors, source: Pixels, target: Pixels, warps: int) -> Vectors:
    """Improve flow between two (H, W) grey frames of its own size."""
    solver = cv2.VariationalRefinement.create()
    solver.setAlpha(SMOOTHNESS)
    solver.setDelta(BRIGHTNESS_WEIGHT)
    solver.setOmega(OVERSHOOT)
    solver.setFixedPointIterations(STEPS)
    refined, height = np.empty_like(flow), len(flow)
    rows = math.ceil(height / math.ceil(source.size / STRIP_PIXELS))
    for top in range(0, height, rows):
        reach = np.abs(flow[top : top + rows : 4, ::4, 1]).max()
        margin = math.ceil(reach) + OVERLAP
        # The solver sweeps a chessboard, whose colours an odd first row would swap.
        strip = slice(max(top - margin, 0) // 2 * 2, top + rows + margin)
        part = flow[strip].copy()
        for _ in range(warps):
            solver.calc(source[strip], target[strip], part)
        refined[top : top + rows] = part[top - strip.start :][:rows]
    return refined


def _by_octaves(flow: Vectors, source: Pixels, target: Pixels, size: Size, warps: int) -> Vectors:
    resized = (cv2.resize(grey, size, interpolation=cv2.INTER_AREA) for grey in (source, target))
    greys = [np.asarray(grey, np.uint8) for grey in resized]
    if size[0] > flow.shape[1] * FURTHER_OCTAVE and min(size) > 1:
        flow = _by_octaves(flow, greys[0], greys[1], (size[0] // 2, size[1] // 2), warps)
        warps = math.ceil(warps / 2)  # here they cost four times as much, and have less to mend
    return refine(resize_vectors(flow, size), greys[0], greys[1], warps)


def refine_upward(flow: Vectors, source: Pixels, target: Pixels, warps: int) -> Vectors:
    """Bring flow to the size of two (H, W) grey frames, refining it an octave at a time."""
    height, width = source.shape
    share = LARGE_SHARE if width > flow.shape[1] * LARGE_ABOVE else 1
    finest = math.ceil(width * share), math.ceil(height * share)
    return resize_vectors(_by_octaves(flow, source, target, finest, warps), (width, height))
