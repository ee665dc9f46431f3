"""Tracks plotted over time, with how sure each is and where it was marked."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from cyctrack.data.tracks import SURE_ABOVE, TrackResult
from cyctrack.io.drawing.figures import save_figure
from cyctrack.io.drawing.painter import drawable_name, point_colour

MAX_NAMED = 40
"""Points that the legend and the rows have room to name."""
MAX_PLOTTED = 200
MAX_COLUMNS = 800
"""Of the strip of states, so that each is a pixel wide or more."""
STATES = {"hidden": (0.25, 0.25, 0.25), "doubtful": (1, 0.65, 0.1), "sure": (0.8, 0.91, 0.8)}
"""Worst first, with their colours in the strip."""
SURE: dict[str, Any] = {"linewidth": 1.6}
DOUBTFUL: dict[str, Any] = {"linewidth": 1.2, "linestyle": ":"}
MARK: dict[str, Any] = {"linestyle": "", "marker": "o", "markeredgecolor": "black", "zorder": 3}
HIDDEN_MARK: dict[str, Any] = MARK | {"marker": "X", "color": "white", "markersize": 8}


def ink_colour(point: int) -> tuple[float, float, float]:
    """The overlay's, darkened to show on white."""
    red, green, blue = point_colour(point)
    return red / 300, green / 300, blue / 300


def _states(result: TrackResult, point: int) -> NDArray[np.int64]:
    """(T,) indices into STATES."""
    return np.asarray(result.visible[point] * (1 + (result.confidence[point] > SURE_ABOVE)))


def _marked(result: TrackResult, point: int) -> list[NDArray[np.int64]]:
    """Indices of the frames on which a point is marked as seen, and as hidden."""
    later = result.corrections[result.corrections[:, 0] == point, 1]
    hidden = result.hidden_marks[result.hidden_marks[:, 0] == point, 1]
    seen = np.append(later, result.queries[point, 0])
    return [np.flatnonzero(np.isin(result.frames, frames)) for frames in (seen, hidden)]


def _draw_track(panels: list[Axes], result: TrackResult, point: int, time: NDArray[Any]) -> None:
    state, colour, marked = _states(result, point), ink_colour(point), _marked(result, point)[0]
    sure = np.pad(state == 2, 1)
    alone = (state > 0) & (np.convolve(state, [1, 0, 1])[1:-1] == 0)
    for panel, values in zip(panels, result.tracks[point].T, strict=True):
        # A dotted stretch reaches the sure frames on both sides of it.
        doubtful = (state > 0) & ~(sure[:-2] & sure[1:-1] & sure[2:])
        panel.plot(time, np.where(doubtful, values, np.nan), color=colour, **DOUBTFUL)
        panel.plot(time, np.where(state == 2, values, np.nan), color=colour, **SURE)
        panel.plot(time[alone], values[alone], ".", color=colour, markersize=2)
        panel.plot(time[marked], values[marked], color=colour, **MARK)


def _draw_states(strip: Axes, result: TrackResult, shown: range, time: NDArray[Any]) -> None:
    """A row for each point. Frames that share a column show the worst of their states."""
    firsts = np.arange(0, len(time), -(-len(time) // MAX_COLUMNS))
    worst = np.array([np.minimum.reduceat(_states(result, point), firsts) for point in shown])
    half = np.ptp(time) / max(len(time) - 1, 1) / 2 or 0.5
    edges, rows = np.append(time[firsts] - half, time[-1] + half), np.arange(len(shown) + 1) - 0.5
    strip.pcolormesh(edges, rows, np.array(list(STATES.values()))[worst], rasterized=True)
    margin = 0.01 * (edges[-1] - edges[0])  # for the marks on the first and last frames
    strip.set(xlim=(edges[0] - margin, edges[-1] + margin), yticks=[], ylim=(rows[-1], rows[0]))
    if len(shown) <= MAX_NAMED:
        strip.hlines(rows, edges[0], edges[-1], "white")
        names = [drawable_name(result.ids[point], point) for point in shown]
        strip.set_yticks(range(len(shown)), names, parse_math=False, fontsize="small")
        for row, point in enumerate(shown):
            seen, hidden = _marked(result, point)
            strip.plot(time[seen], [row] * len(seen), color=ink_colour(point), **MARK)
            strip.plot(time[hidden], [row] * len(hidden), **HIDDEN_MARK)


def _draw_legends(panels: list[Axes], strip: Axes, result: TrackResult, shown: range) -> None:
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
    if len(shown) <= MAX_NAMED:
        lines = [Line2D([], [], color=ink_colour(point), **SURE) for point in shown]
        columns = -(-len(shown) // 10)
        legend = panels[0].legend(lines, ["-"] * len(lines), ncols=columns, **beside)
        for point, text in zip(shown, legend.get_texts(), strict=True):
            text.set(text=drawable_name(result.ids[point], point), parse_math=False)
    key = {
        f"sure: above {SURE_ABOVE}": Line2D([], [], color="grey", **SURE),
        f"doubtful: 0.5 to {SURE_ABOVE}": Line2D([], [], color="grey", **DOUBTFUL),
        "hidden: a gap": Line2D([], [], linestyle=""),
        "marked": Line2D([], [], color="grey", **MARK),
    }
    if len(result.hidden_marks):
        key["marked hidden"] = Line2D([], [], **HIDDEN_MARK)
    panels[1].legend(key.values(), key, **beside)
    patches = [Patch(color=colour, label=state) for state, colour in STATES.items()]
    strip.legend(handles=patches[::-1], **beside)


def write_plot(result: TrackResult, path: Path) -> None:
    """Plot x and y over time, above a strip that says when each point is sure."""
    shown = range(0, len(result.ids), -(-len(result.ids) // MAX_PLOTTED))
    inches = [2.8, 2.8, max(0.18 * min(len(shown), MAX_NAMED), 0.7)]
    figure = Figure(figsize=(10, sum(inches) + 1.5))
    *panels, strip = figure.subplots(3, sharex=True, height_ratios=inches)
    timed = not np.isnan(result.times).any()
    time = result.times if timed else result.frames
    for point in shown:
        _draw_track(panels, result, point, time)
    _draw_states(strip, result, shown, time)
    _draw_legends(panels, strip, result, shown)
    for panel, axis in zip(panels, "xy", strict=True):
        panel.set_ylabel(f"{axis} (pixels)")
    panels[1].invert_yaxis()
    strip.set_xlabel("time (s)" if timed else "frame")
    if len(shown) < len(result.ids):
        panels[0].set_title(f"{len(shown)} of {len(result.ids)} points")
    save_figure(figure, path)
