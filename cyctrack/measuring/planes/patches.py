"""Comparing pairs of small patches, whatever their brightness and contrast.

So shadows do no harm, and whatever covers some cells leaves the others untouched.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.measuring.units import Floats

PATCH = 13
"""Samples along a cell's side."""
GRAIN, FAINT = 0.7, 0.15
"""Grey levels, and levels per sample, that count as noise even where a codec has frozen them."""
UNLIKE, ALIKE = 0.3, 0.65
"""Correlation of two patches' gradients from which a cell starts to count, and matches."""
INDEPENDENT, MIN_ERROR = 8, 0.05
"""A patch's noise is that of so few samples, and its place never surer than so many samples."""


def _planes(patches: NDArray[Any], known: NDArray[Any]) -> NDArray[Any]:
    """(K, 3, PATCH²): (K, PATCH + 2, PATCH + 2) patches and their gradients, less their means."""
    across = (patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]) / 2
    down = (patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]) / 2
    planes = np.stack([patches[:, 1:-1, 1:-1], across, down], 1).reshape(len(patches), 3, -1)
    planes -= planes @ known.swapaxes(1, 2) / known.sum(2, keepdims=True).clip(1)
    return np.asarray(planes * known)


def compare(
    before: NDArray[Any], now: NDArray[Any], ways: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The shift in samples, firmness, weight and likeness of each of K pairs of patches.

    (K, 2, 2) `ways` project onto the directions in which each is to be believed.
    """
    valid = np.isfinite(before + now)
    whole = valid[:, 1:-1, 2:] & valid[:, 1:-1, :-2] & valid[:, 2:, 1:-1] & valid[:, :-2, 1:-1]
    known = whole.reshape(len(whole), 1, -1).astype(np.float32)
    planes = np.concatenate([_planes(np.where(valid, each, 0), known) for each in (before, now)], 1)
    counts = known.sum((1, 2)).astype(float)
    products = planes @ planes.swapaxes(1, 2) / counts.clip(1)[:, None, None]
    powers = np.einsum("kii->ki", products).reshape(-1, 2, 3)
    slopes = powers[..., 1:].sum(2) + FAINT**2
    likeness = (products[:, 1, 4] + products[:, 2, 5]) / np.sqrt(slopes.prod(1))
    likeness *= counts > PATCH**2 / 4
    gains = 1 / np.sqrt(powers[..., 0] + FAINT**2)
    # The difference at equal contrast, and the mean gradient, with which a step is second-order.
    mix = np.array([[1, 0, 0, -1, 0, 0], [0, 0.5, 0, 0, 0.5, 0], [0, 0, 0.5, 0, 0, 0.5]])
    mix = mix * gains.repeat(3, 1)[:, None]
    normal = mix @ products @ mix.swapaxes(1, 2)
    tensor, pull = ways @ normal[:, 1:, 1:] @ ways, ways @ normal[:, 1:, :1]
    energy = np.einsum("kii->k", tensor)[:, None, None] / 2 + 1e-9
    shift = np.linalg.solve(tensor + 0.01 * energy * np.eye(2), pull)
    unexplained = normal[:, 0, 0] - (shift * pull).sum((1, 2)) + GRAIN**2 * gains.prod(1)
    variance = unexplained / INDEPENDENT / energy.ravel() + MIN_ERROR**2
    weight = ((likeness - UNLIKE) / (1 - UNLIKE)).clip(0) ** 2 / variance
    return shift[..., 0], tensor / energy, weight, likeness
