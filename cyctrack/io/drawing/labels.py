"""Placing names where they hide the least: off the points, their animal and one another."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from cyctrack.data.coordinates import Pixels, Size

DIRECTIONS = np.array([(1, -1), (-1, -1), (1, 1), (-1, 1), (1, 0), (-1, 0), (0, -1), (0, 1)])
"""In order of preference: a diagonal leader is seldom mistaken for a trail."""
DISTANCES = (1.5, 3, 4.5, 6.5)
"""From a point to its label, in text heights. Even the nearest clears a fly in 1080p."""
BODY = 1.2
"""Text heights round a point that are taken to be its animal."""
CELLS = 3
"""To a text height, in the coarse map of what is worth seeing."""
FULL_CONTRAST = 40
"""Grey levels from its surroundings at which a cell is surely something, and not background."""
# Costs, against 1 for a label that lies wholly on something that stands out.
ON_POINT, ON_LABEL, PER_HEIGHT = 6, 8, 0.06
STAYING = 0.3
"""What a new place must gain, so that labels do not flicker."""


def _worth_seeing(pixels: Pixels, xy: NDArray[np.float64], cell: int) -> NDArray[np.float64]:
    """A summed-area table of the cost of covering each cell of `cell` pixels."""
    grey = Image.fromarray(pixels[cell // 2 :: cell, cell // 2 :: cell]).convert("L")
    surroundings = grey.filter(ImageFilter.BoxBlur(4 * CELLS))
    contrast = np.abs(np.asarray(grey, float) - np.asarray(surroundings))
    cost, reach = np.minimum(contrast / FULL_CONTRAST, 1), round(BODY * CELLS)
    for x, y in (xy // cell).astype(int).tolist():
        cost[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1] = ON_POINT
    return np.pad(cost.cumsum(0).cumsum(1), (1, 0))


class LabelPlacer:
    """Chooses among a few places round each point, for labels of the given sizes in pixels."""

    def __init__(self, sizes: Sequence[Size], text_height: int) -> None:
        self.sizes, self.cell = np.array(sizes), max(round(text_height / CELLS), 1)
        sides = np.tile(DIRECTIONS, (len(DISTANCES), 1))
        distances = np.repeat(DISTANCES, len(DIRECTIONS))
        gaps = sides * (text_height * distances / np.hypot(*sides.T))[:, None]
        self.offsets = gaps + (sides - 1) / 2 * self.sizes[:, None]
        """(N, places, 2): from a point to its label's top-left corner."""
        self.preference = PER_HEIGHT * distances + np.arange(len(sides)) * 1e-3
        self.chosen = np.full(len(sizes), -1)

    def _boxes(
        self, points: NDArray[np.int64], xy: NDArray[np.float64], size: Size
    ) -> NDArray[np.int64]:
        """(n, places, 4): left, top, right and bottom, pushed inside the picture."""
        sizes = self.sizes[points, None]
        corners = np.minimum(xy[:, None] + self.offsets[points], size - sizes).clip(0)
        return np.concatenate([corners, corners + sizes], axis=-1).astype(np.int64)

    def place(
        self, pixels: Pixels, points: NDArray[np.int64], xy: NDArray[np.float64], keep: bool = False
    ) -> NDArray[np.int64]:
        """(n, 4) boxes for `points`, at (n, 2) `xy`. With `keep`, they only move along."""
        boxes = self._boxes(points, xy, (pixels.shape[1], pixels.shape[0]))
        if keep and (self.chosen[points] >= 0).all():
            return np.asarray(boxes[np.arange(len(points)), self.chosen[points]])
        table = _worth_seeing(pixels, xy, self.cell)
        cells = np.minimum(
            (boxes / self.cell).round().astype(int), np.tile(table.shape[::-1], 2) - 1
        )
        left, top, right, bottom = np.moveaxis(cells, -1, 0)
        covered = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
        costs = covered / ((right - left) * (bottom - top)).clip(1) + self.preference
        placed = np.zeros((len(points), 4), np.int64)
        for row, point in enumerate(points.tolist()):
            mine, others = boxes[row, :, None], placed[:row]
            ends = np.minimum(mine[..., 2:], others[:, 2:])
            overlap = (ends - np.maximum(mine[..., :2], others[:, :2])).clip(0).prod(-1).sum(-1)
            cost = costs[row] + ON_LABEL * overlap / self.sizes[point].prod() + (overlap > 0)
            if self.chosen[point] >= 0:
                cost[self.chosen[point]] -= STAYING
            self.chosen[point] = cost.argmin()
            placed[row] = boxes[row, self.chosen[point]]
        return placed
