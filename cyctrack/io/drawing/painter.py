"""Drawing points, their names and their trails on frames."""

import colorsys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from cyctrack.data.coordinates import Pixels, Size
from cyctrack.io.drawing.labels import LabelPlacer
from cyctrack.io.text import printable

MAX_LABELS = 100
"""With more points than this, names would hide the picture."""
MAX_LABEL_LENGTH = 24
LABELS_PER_FRAME = 20
"""More are placed afresh only every few frames, since placing takes longer than drawing."""
SUPERSAMPLING = 4
Colour = tuple[int, int, int]


def point_colour(index: int) -> Colour:
    """Bright colours, each far in hue from those just before it."""
    red, green, blue = colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.8, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


@cache
def font(pixels: int) -> ImageFont.FreeTypeFont:
    """matplotlib's DejaVu Sans, which covers far more scripts than Pillow's own font."""
    spec = find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    return ImageFont.truetype(
        Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", pixels
    )


def drawable_name(name: str, index: int) -> str:
    """A name as it is drawn: shortened, or `#index` if the font lacks its script."""
    name = printable(name)[:MAX_LABEL_LENGTH]
    missing = bytes(font(12).getmask("\U0010fffd"))
    return (
        f"#{index}" if any(bytes(font(12).getmask(letter)) == missing for letter in name) else name
    )


class Painter:
    """Stamps ready-made markers and labels, which is far quicker than drawing each afresh."""

    def __init__(self, names: Sequence[str], size: Size) -> None:
        crowded = len(names) > MAX_LABELS
        self.radius = max(round(min(size) / (250 if crowded else 200)), 2 if crowded else 4)
        self.colours = [point_colour(index) for index in range(len(names))]
        self.discs = [self._disc(filled) for filled in (False, True)]
        text_size = max(round(min(size) / 45), 10)
        shown = [] if crowded or not any(names) else list(map(drawable_name, names, count()))
        self.labels = [self._label(name, index, text_size) for index, name in enumerate(shown)]
        self.placer = (
            LabelPlacer([label.size for label in self.labels], text_size) if shown else None
        )
        self.painted = 0

    def _disc(self, filled: bool) -> tuple[Image.Image, Image.Image]:
        """Masks of a marker's dark rim and of its colour."""
        side = (2 * self.radius + 3) * SUPERSAMPLING
        rim, body = (Image.new("L", (side, side)) for _ in range(2))
        ring = SUPERSAMPLING * max(self.radius // 4, 1)
        for mask, inset, width in ((rim, 0, ring + SUPERSAMPLING), (body, SUPERSAMPLING, ring)):
            box = (inset, inset, side - inset - 1, side - inset - 1)
            ImageDraw.Draw(mask).ellipse(box, 255 if filled else None, 255, width)
        return rim.reduce(SUPERSAMPLING), body.reduce(SUPERSAMPLING)

    def _label(self, name: str, index: int, text_size: int) -> Image.Image:
        width = round(font(text_size).getlength(name))
        label = Image.new("RGBA", (width + 3, round(text_size * 1.25) + 2))
        ImageDraw.Draw(label).text(
            (1, 1), name, self.colours[index], font(text_size), stroke_width=1, stroke_fill="black"
        )
        return label

    def _paint_labels(
        self, image: Image.Image, pixels: Pixels, points: NDArray[np.int64], xy: NDArray[Any]
    ) -> None:
        """Each stands off from its point, at the end of a thin line."""
        if self.placer is None:
            return
        keep, draw = self.painted % (1 + len(points) // LABELS_PER_FRAME) > 0, ImageDraw.Draw(image)
        boxes = self.placer.place(pixels, points, xy, keep)
        self.painted += 1
        ends = xy.clip(boxes[:, :2], boxes[:, 2:])
        reach = np.hypot(*(ends - xy).T).clip(1)[:, None]
        leaders = np.hstack([xy + (ends - xy) * np.minimum(self.radius / reach, 1), ends])
        for point, leader in zip(points.tolist(), leaders.tolist(), strict=True):
            draw.line(leader, self.colours[point])
        for point, (left, top) in zip(points.tolist(), boxes[:, :2].tolist(), strict=True):
            image.paste(self.labels[point], (left, top), self.labels[point])

    def paint(
        self,
        pixels: Pixels,
        trails: NDArray[Any],
        visible: NDArray[np.bool_],
        points: NDArray[np.int64] | None = None,
    ) -> Pixels:
        """Draw (N, K, 2) positions, the current one last, with their (N, K) visibility.

        They are of the (N,) `points`, or else of all.
        """
        points = np.arange(len(trails)) if points is None else points
        colours = [self.colours[point] for point in points.tolist()]
        image = Image.fromarray(pixels)
        draw, reach = ImageDraw.Draw(image), self.radius + 1
        in_view = ((trails[:, -1] >= 0) & (trails[:, -1] <= image.size)).all(axis=1)
        lengths = visible[:, ::-1].cumprod(axis=1).sum(axis=1).tolist()
        corners = np.floor(np.nan_to_num(trails)).astype(int)
        for point in np.flatnonzero(in_view).tolist():
            if lengths[point] > 1:
                trail = corners[point, -lengths[point] :].ravel().tolist()
                draw.line(trail, colours[point], max(self.radius // 3, 1))
        self._paint_labels(image, pixels, points[in_view], corners[in_view, -1])
        for point in np.flatnonzero(in_view).tolist():
            x, y = corners[point, -1].tolist()
            rim, body = self.discs[lengths[point] > 0]
            draw.bitmap((x - reach, y - reach), rim, "black")
            draw.bitmap((x - reach, y - reach), body, colours[point])
        return np.asarray(image)
