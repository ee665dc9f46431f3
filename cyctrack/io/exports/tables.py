"""Tracks as CSV: long, wide, and for napari."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.marks import PIXEL_CENTRE
from cyctrack.data.tracks import TrackResult
from cyctrack.io.points.tables import NAPARI_TRACKS
from cyctrack.io.text import csv_line


def _stamps(result: TrackResult) -> list[str]:
    """`frame,time` for each frame; an unknown time is an empty cell."""
    pairs = zip(result.frames.tolist(), result.times.tolist(), strict=True)
    return [f"{frame}," + ("" if math.isnan(time) else f"{time:.6f}") for frame, time in pairs]


def _samples(*columns: NDArray[Any]) -> list[str]:
    """Cells from positions, visibility and confidence."""
    rows = np.column_stack(columns).tolist()
    return [f"{x:.3f},{y:.3f},{visible:.0f},{score:.3f}" for x, y, visible, score in rows]


def long_csv(result: TrackResult) -> Iterator[str]:
    """One row per point and frame."""
    yield "id,frame,time,x,y,visible,confidence\n"
    stamps = _stamps(result)
    for name, (life, *columns) in zip(result.ids.tolist(), result.lives(), strict=True):
        cell = csv_line([name])[:-1]
        rows = zip(stamps[life], _samples(*columns), strict=True)
        yield "".join(f"{cell},{stamp},{sample}\n" for stamp, sample in rows)


def wide_csv(result: TrackResult) -> Iterator[str]:
    """One row per frame."""
    columns = ("x", "y", "visible", "confidence")
    yield csv_line(
        ["frame", "time", *(f"{name}_{column}" for name in result.ids for column in columns)]
    )
    for frame, stamp in enumerate(_stamps(result)):
        samples = result.tracks[:, frame], result.visible[:, frame], result.confidence[:, frame]
        yield ",".join([stamp, *_samples(*samples)]) + "\n"


def napari_tracks(result: TrackResult) -> Iterator[str]:
    """The array of a napari Tracks layer, which takes numbers only, and no hidden positions."""
    yield csv_line(NAPARI_TRACKS)
    for point, (life, track, visible, _) in enumerate(result.lives()):
        positions = (track[visible] - PIXEL_CENTRE).tolist()
        rows = zip(result.frames[life][visible].tolist(), positions, strict=True)
        yield "".join(f"{point},{frame},{y:.3f},{x:.3f}\n" for frame, (x, y) in rows)
