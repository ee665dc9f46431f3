"""Tracks as CSV: long, wide, and in DeepLabCut's layout."""

import csv
import io
import math
from collections.abc import Iterator, Sequence

import numpy as np

from cyctrack.data.tracks import TrackResult
from cyctrack.io.points.tables import PIXEL_CENTRE
from cyctrack.io.text import to_cell


def _line(cells: Sequence[str]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerow([to_cell(cell) for cell in cells])
    return buffer.getvalue().removesuffix("\r\n") + "\n"


def _stamps(result: TrackResult) -> list[str]:
    """`frame,time` for each frame; an unknown time is an empty cell."""
    pairs = zip(result.frames.tolist(), result.times.tolist(), strict=True)
    return [f"{frame}," + ("" if math.isnan(time) else f"{time:.6f}") for frame, time in pairs]


def _samples(result: TrackResult, index: tuple[int | slice, int | slice]) -> list[str]:
    columns = result.tracks[index], result.visible[index], result.confidence[index]
    rows = np.column_stack(columns).tolist()
    return [f"{x:.3f},{y:.3f},{visible:.0f},{score:.3f}" for x, y, visible, score in rows]


def long_csv(result: TrackResult) -> Iterator[str]:
    """One row per point and frame."""
    yield "id,frame,time,x,y,visible,confidence\n"
    stamps = _stamps(result)
    for point, name in enumerate(result.ids.tolist()):
        cell = _line([name])[:-1]
        rows = zip(stamps, _samples(result, (point, slice(None))), strict=True)
        yield "".join(f"{cell},{stamp},{sample}\n" for stamp, sample in rows)


def wide_csv(result: TrackResult) -> Iterator[str]:
    """One row per frame."""
    columns = ("x", "y", "visible", "confidence")
    yield _line(
        ["frame", "time", *(f"{name}_{column}" for name in result.ids for column in columns)]
    )
    for frame, stamp in enumerate(_stamps(result)):
        yield ",".join([stamp, *_samples(result, (slice(None), frame))]) + "\n"


def deeplabcut_csv(result: TrackResult) -> Iterator[str]:
    """DeepLabCut's single-animal predictions, which `movement` reads too."""
    yield _line(["scorer", *["cyctrack"] * (3 * len(result.ids))])
    yield _line(["bodyparts", *np.repeat(result.ids, 3).tolist()])
    yield _line(["coords", *["x", "y", "likelihood"] * len(result.ids)])
    for index, frame in enumerate(result.frames.tolist()):
        values = np.column_stack(
            [result.tracks[:, index] - PIXEL_CENTRE, result.confidence[:, index]]
        )
        yield ",".join([str(frame), *(f"{value:.3f}" for value in values.ravel().tolist())]) + "\n"
