"""What to show while a learned model catches up with new marks."""

from collections import defaultdict

import numpy as np

from cyctrack.data.tracks import TrackResult

REACH = 16
"""Frames on either side of a changed mark, on which the tracker's answer stands in."""


def marks_of(result: TrackResult) -> dict[str, set[tuple[float, ...]]]:
    """Each point's marks: frame, x and y, or the frame alone of one that says "hidden"."""
    ids, marks = result.ids.tolist(), defaultdict(set)
    first = np.column_stack([np.arange(len(ids)), result.queries])
    for rows in (first, result.corrections, result.hidden_marks):
        for point, *mark in rows.tolist():
            marks[ids[int(point)]].add(tuple(mark))
    return marks


def keep_learned(tracked: TrackResult, learned: TrackResult) -> None:
    """Overwrite `tracked` with the `learned` tracks, except round the marks that have changed."""
    now, before = marks_of(tracked), marks_of(learned)
    rows = {name: row for row, name in enumerate(learned.ids.tolist())}
    columns = tracked.frames - learned.frames[0]
    for row, name in enumerate(tracked.ids.tolist()):
        if now[name] & before[name]:
            kept = columns < len(learned.frames)
            for frame, *_ in now[name] ^ before[name]:
                kept &= np.abs(tracked.frames - frame) > REACH
            for field in ("tracks", "visible", "confidence"):
                getattr(tracked, field)[row, kept] = getattr(learned, field)[
                    rows[name], columns[kept]
                ]
