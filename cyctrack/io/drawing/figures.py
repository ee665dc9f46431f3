"""Still pictures: a frame under a pixel grid."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from cyctrack.data.coordinates import Box
from cyctrack.data.marks import Queries
from cyctrack.files import atomic_path
from cyctrack.io.drawing.painter import MAX_LABELS, drawable_name, point_colour
from cyctrack.io.video.source import Frame

DOTS_PER_INCH = 100


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=DOTS_PER_INCH, bbox_inches="tight")


def write_gridded_frame(frame: Frame, box: Box, queries: Queries | None, path: Path) -> None:
    """Show the part of `frame` in `box` under a labelled grid; other frames' marks are hollow."""
    left, top, width, height = box
    zoom = max(1, 1000 / max(width, height))
    figure = Figure(figsize=(width * zoom / DOTS_PER_INCH, height * zoom / DOTS_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1))
    extent = (left, left + width, top + height, top)
    axes.imshow(frame.region(box, (width, height)), extent=extent, interpolation="nearest")
    for axis, pixels in ((axes.xaxis, width), (axes.yaxis, height)):
        ticks = max(round(pixels * zoom / 55), 1)
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=True))
    outline = [withStroke(linewidth=1.6, foreground="black", alpha=0.5)]
    axes.grid(color="white", linewidth=0.5, alpha=0.7, path_effects=outline)
    axes.tick_params(top=True, right=True, labeltop=True, labelright=True)
    axes.set(xlabel="x (pixels)", ylabel="y (pixels)", title=f"frame {frame.index}")
    axes.autoscale(False)
    if queries is not None:
        colours = np.array([point_colour(point) for point in queries.point]) / 255
        here = queries.frame == frame.index
        axes.scatter(*queries.xy.T, facecolors=np.column_stack([colours, here]), edgecolors=colours)
        for row, point in enumerate(queries.point if len(queries.point) <= MAX_LABELS else []):
            name = drawable_name(queries.ids[point], point)
            axes.annotate(
                name if here[row] else f"{name} (frame {queries.frame[row]})",
                tuple(queries.xy[row]),
                (5, 5),
                textcoords="offset points",
                color=colours[row],
                path_effects=[withStroke(linewidth=2.5, foreground="black")],
                parse_math=False,
            )
    save_figure(figure, path)
