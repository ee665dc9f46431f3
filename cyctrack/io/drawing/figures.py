"""Still pictures: a frame with a pixel grid, and tracks plotted over time."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from cyctrack.data.coordinates import Box
from cyctrack.data.marks import Queries
from cyctrack.data.tracks import TrackResult
from cyctrack.files import atomic_path
from cyctrack.io.drawing.painter import MAX_LABELS, drawable_name, point_colour
from cyctrack.io.video.source import Frame

DOTS_PER_INCH = 100
MAX_LEGEND = 20
MAX_PLOTTED = 200


def _save(figure: Figure, path: Path) -> None:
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
    _save(figure, path)


def write_plot(result: TrackResult, path: Path) -> None:
    """Plot x and y over time, with gaps where a point is hidden."""
    figure = Figure(figsize=(10, 6))
    panels = figure.subplots(2, sharex=True)
    timed = not np.isnan(result.times).any()
    shown = range(0, len(result.ids), -(-len(result.ids) // MAX_PLOTTED))
    for axis, panel in enumerate(panels):
        for point in shown:
            values = np.where(result.visible[point], result.tracks[point, :, axis], np.nan)
            colour = np.array(point_colour(point)) / 300
            panel.plot(result.times if timed else result.frames, values, color=colour)
        panel.set_ylabel(f"{'xy'[axis]} (pixels)")
    panels[1].invert_yaxis()
    panels[1].set_xlabel("time (s)" if timed else "frame")
    if len(shown) < len(result.ids):
        panels[0].set_title(f"{len(shown)} of {len(result.ids)} points")
    elif len(shown) <= MAX_LEGEND:
        legend = figure.legend(
            panels[0].lines, ["-"] * len(shown), loc="center left", bbox_to_anchor=(0.9, 0.5)
        )
        for point, text in zip(shown, legend.get_texts(), strict=True):
            text.set(text=drawable_name(result.ids[point], point), parse_math=False)
    _save(figure, path)
