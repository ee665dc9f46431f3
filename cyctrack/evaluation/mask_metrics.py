"""DAVIS's region similarity J and boundary accuracy F, for one object on one frame."""

import math

import numpy as np
from numpy.typing import NDArray

Region = NDArray[np.bool_]
BOUNDARY_TOLERANCE = 0.008
"""Share of the frame's diagonal within which two boundaries match."""


def region_similarity(truth: Region, guess: Region) -> float:
    union = np.count_nonzero(truth | guess)
    return np.count_nonzero(truth & guess) / union if union else 1.0


def boundary(region: Region) -> Region:
    """Pixels that differ from their east, south or south-east neighbour."""
    padded = np.pad(region, (0, 1), "edge")
    return np.asarray(
        (region != padded[:-1, 1:]) | (region != padded[1:, :-1]) | (region != padded[1:, 1:])
    )


def _share_near(pixels: Region, others: Region, radius: int) -> float:
    """The share of `pixels` that have one of `others` within a disk of `radius`."""
    rows, columns = np.nonzero(pixels)
    padded, near = np.pad(others, radius), np.zeros(len(rows), bool)
    for down in range(-radius, radius + 1):
        reach = math.isqrt(radius**2 - down**2)
        span = np.arange(radius - reach, radius + reach + 1)
        near |= padded[rows[:, None] + radius + down, columns[:, None] + span].any(axis=1)
    return float(near.mean())


def boundary_accuracy(truth: Region, guess: Region) -> float:
    radius = math.ceil(BOUNDARY_TOLERANCE * math.hypot(*truth.shape))
    true_edge, edge = boundary(truth), boundary(guess)
    if not (true_edge.any() and edge.any()):
        return float(true_edge.any() == edge.any())
    precision, recall = _share_near(edge, true_edge, radius), _share_near(true_edge, edge, radius)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0
