"""From soft shares of each object on the working frame to labels that follow the picture."""

from itertools import combinations_with_replacement
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.tracking.masks.hops import Floats

EDGE_CELL, EDGE_NOISE = 3, 1e-3
"""The guided filter fits colours over 3 x 3 cells of this many pixels, with this regularisation."""
PRESENT = 0.1
"""Below this share an object is taken to be elsewhere."""

Window = tuple[slice, slice]


def window_of(region: NDArray[np.bool_], margin: int) -> Window | None:
    """The rows and columns that hold an (H, W) region and a margin, unless it is empty."""
    left, top, width, height = cv2.boundingRect(region.view(np.uint8))
    rows = slice(max(top - margin, 0), min(top + height + margin, region.shape[0]))
    columns = slice(max(left - margin, 0), min(left + width + margin, region.shape[1]))
    return (rows, columns) if width else None


def _guided(share: Floats, picture: Pixels) -> Floats:
    """He et al.'s guided filter: the best local fit of (h, w) shares by (h, w, 3) colours."""
    size = share.shape[::-1]
    small = [-(-side // EDGE_CELL) for side in size]

    def mean(field: NDArray[Any]) -> NDArray[Any]:
        return cv2.resize(cv2.blur(field, (3 * EDGE_CELL,) * 2), small)

    channels = cv2.split(cv2.cvtColor(picture, cv2.COLOR_RGB2YCrCb) * np.float32(1 / 255))
    means, level = [mean(channel) for channel in channels], mean(share)
    spread = {}
    for i, j in combinations_with_replacement(range(3), 2):
        product = mean(channels[i] * channels[j]) - means[i] * means[j]
        spread[i, j] = spread[j, i] = product + EDGE_NOISE * (i == j)
    others = (1, 2), (2, 0), (0, 1)
    cofactors = [
        [spread[a, c] * spread[b, d] - spread[a, d] * spread[b, c] for c, d in others]
        for a, b in others
    ]
    determinant = sum(spread[0, i] * cofactors[0][i] for i in range(3))
    shared = [mean(channels[i] * share) - means[i] * level for i in range(3)]
    slopes: list[Any] = [
        sum(row[i] * shared[i] for i in range(3)) / determinant for row in cofactors
    ]
    fitted = cv2.resize(level - sum(slopes[i] * means[i] for i in range(3)), size)
    for slope, channel in zip(slopes, channels, strict=True):
        fitted += cv2.resize(slope, size) * channel
    return np.asarray(fitted.clip(0, 1), np.float32)


def snapped(shares: Floats, picture: Pixels) -> Floats:
    """(K, H, W) shares of objects, with their outlines moved to the picture's edges."""
    result = np.zeros_like(shares)
    for share, new in zip(shares, result, strict=True):
        if window := window_of(share > PRESENT, 3 * EDGE_CELL):
            new[window] = _guided(share[window], picture[window])
    return result


def labelled(shares: Floats, values: Pixels, size: Size) -> Pixels:
    """(H, W) at `size`: the value of the object with most share, or 0 where more is left over."""
    best = cv2.resize(1 - shares.sum(axis=0), size)
    labels = np.zeros(best.shape, np.uint8)
    scale = np.divide(shares.shape[:0:-1], size)
    for share, value in zip(shares, values, strict=True):
        if window := window_of(share > PRESENT, 1):
            rows, columns = window
            corner = np.rint([columns.start, rows.start] / scale).astype(int)
            right, bottom = np.ceil([columns.stop, rows.stop] / scale).astype(int)
            area = np.s_[corner[1] : bottom, corner[0] : right]
            if best[area].size:
                own = cv2.warpAffine(
                    share,
                    np.column_stack([np.diag(scale), (corner + 0.5) * scale - 0.5]),
                    best[area].shape[::-1],
                    flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                    borderMode=cv2.BORDER_REPLICATE,
                )
                np.copyto(labels[area], value, where=own > best[area])
                np.maximum(best[area], own, out=best[area])
    return labels
