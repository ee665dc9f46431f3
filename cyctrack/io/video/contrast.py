"""Bringing deep and oddly shaped images to 8-bit RGB without crushing them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels

Window = tuple[float, float]
"""The values that become black and white. One window serves a whole video, so nothing flickers."""

PERCENTILES = (0.05, 99.99)
"""Ignores a few dead or hot pixels, but not a few bright beads on a dark field."""
SAMPLES_PER_FRAME = 2**20
CONTRAST_SAMPLES = 9
"""Frames, spread over the video, from which its contrast window is measured."""


def spread(length: int) -> list[int]:
    """The numbers of the sample frames."""
    return np.unique(np.linspace(0, length - 1, CONTRAST_SAMPLES, dtype=int)).tolist() * (
        length > 0
    )


def _colour(image: NDArray[Any]) -> NDArray[Any]:
    """(H, W[, C]) to (H, W, 1 or 3), dropping alpha."""
    image = np.atleast_3d(image)
    return image[..., :3] if image.shape[-1] >= 3 else image[..., :1]


def _values(images: Iterable[NDArray[Any]]) -> NDArray[np.float32]:
    # A stride prime to 6 favours no channel, and no column of a sensor's mosaic.
    strided = (
        _colour(image).ravel()[:: (image.size // SAMPLES_PER_FRAME + 4) // 6 * 6 + 1]
        for image in images
    )
    values = np.concatenate([sample.astype(np.float32) for sample in strided])
    return np.asarray(values[np.isfinite(values)])


def contrast_window(images: Iterable[NDArray[Any]]) -> Window:
    """The range that sample images really use. Sensors seldom fill their 16 bits."""
    values = _values(images)
    if not values.size:
        return 0.0, 1.0
    low, high = np.percentile(values, PERCENTILES).tolist()
    return low, high if high > low else max(float(values.max()), low + 1e-6)


def to_rgb(image: NDArray[Any], window: Window | None) -> Pixels:
    """(H, W[, C]) of any type to (H, W, 3) uint8. Without a window it must be uint8 already."""
    image = _colour(image)
    if window is not None:
        scaled = (image.astype(np.float32) - window[0]) * (255 / (window[1] - window[0]))
        image = np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(image, (*image.shape[:2], 3)))


WELL_EXPOSED = (0.25, 1.0)
"""Linear light is left at its exposure if its 95th percentile lies in this range."""
SHOULDER = 0.8
"""Above this, light rolls off towards white, so that highlights keep their texture."""


def exposure(images: Iterable[NDArray[Any]]) -> float:
    """The gain that brings linear light, judged by sample images, into view."""
    values = _values(images)
    lit = values[values > 0]
    bright = float(np.percentile(lit, 95)) if lit.size else 1.0
    return float(np.clip(bright, *WELL_EXPOSED)) / bright


def light_to_rgb(image: NDArray[Any], gain: float) -> Pixels:
    """(H, W[, C]) linear light to (H, W, 3) uint8 sRGB."""
    light = np.nan_to_num(_colour(image) * np.float32(gain)).clip(0)
    room = 1 - SHOULDER
    light = np.minimum(light, 1 - room**2 / (np.maximum(light, SHOULDER) - SHOULDER + room))
    return to_rgb(
        np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055), (0, 1)
    )
