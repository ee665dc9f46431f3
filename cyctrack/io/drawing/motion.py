"""Measurements plotted over time, beside the paths themselves."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from cyctrack.io.drawing.figures import save_figure
from cyctrack.io.drawing.painter import drawable_name
from cyctrack.io.drawing.plot import MAX_NAMED, MAX_PLOTTED, ink_colour

if TYPE_CHECKING:
    from cyctrack.measuring.measurements import Measurements


def _legend(axes: Axes, names: list[str]) -> None:
    if len(names) <= MAX_NAMED:
        legend = axes.legend(axes.lines, ["-"] * len(names), fontsize="small", loc="upper right")
        for name, text in zip(names, legend.get_texts(), strict=True):
            text.set(text=name, parse_math=False)


def _draw(axes: Axes, x: NDArray[Any], y: NDArray[Any], **style: Any) -> None:
    """A line with gaps, and a dot for each sample that has no neighbour to join."""
    known = np.pad(np.isfinite(y), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    axes.plot(x, y, linewidth=1.2, marker=".", markersize=3, markevery=alone, **style)


def write_motion_plot(measured: Measurements, path: Path) -> None:
    """Plot each point's path, position, speed and acceleration, and the distances and angles."""
    unit, count = measured.unit, len(measured.ids)
    shown = range(0, count, -(-count // MAX_PLOTTED))
    names = {name: drawable_name(name, point) for point, name in enumerate(measured.ids)}
    of_points = {
        f"x ({unit})": measured.position[..., 0],
        f"y ({unit})": measured.position[..., 1],
        f"speed ({unit}/s)": measured.speed,
        f"ax ({unit}/s²)": measured.acceleration[..., 0],
        f"ay ({unit}/s²)": measured.acceleration[..., 1],
    }
    between = {f"distance ({unit})": measured.distances, "angle (degrees)": measured.angles}
    between = {label: series for label, series in between.items() if series}
    labels = [*of_points, *between]
    figure = Figure(figsize=(14, 1.7 * len(labels)), layout="constrained")
    panels = figure.subplot_mosaic([["paths", label] for label in labels], width_ratios=[2, 3])
    for point in shown:
        _draw(panels["paths"], *measured.position[point].T, color=ink_colour(point))
        for label, values in of_points.items():
            _draw(panels[label], measured.times, values[point], color=ink_colour(point))
    _legend(panels["paths"], [names[measured.ids[point]] for point in shown])
    for label, series in between.items():
        for values in series.values():
            _draw(panels[label], measured.times, values)
        _legend(panels[label], [", ".join(names[name] for name in ids) for ids in series])
    for label in labels:
        panels[label].sharex(panels[labels[0]])
        panels[label].set_ylabel(label)
        panels[label].ticklabel_format(useOffset=False)
        panels[label].tick_params(labelbottom=label == labels[-1])
    panels[labels[-1]].set_xlabel("time (s)")
    panels["paths"].set(xlabel=labels[0], ylabel=labels[1])
    panels["paths"].set_aspect("equal", "datalim")
    if unit == "px":
        panels["paths"].invert_yaxis()
        panels[labels[1]].invert_yaxis()
    if len(shown) < count:
        panels["paths"].set_title(f"{len(shown)} of {count} points")
    save_figure(figure, path)
