"""What to show while the tracker, or a learned model, catches up with new marks."""

from collections import defaultdict
from contextlib import suppress

import numpy as np

from cyctrack.data.marks import Mark, Queries
from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.tracking.workspace import Workspace

REACH = 16
"""Frames on either side of a changed mark, on which the tracker's answer stands in."""
SKETCHED = 2
"""Frames on either side of a new mark that are tracked on their own, ahead of the rest."""
FIELDS = "tracks", "visible", "confidence"


def sketch(workspace: Workspace, frame: int) -> TrackResult | None:
    """Tracks beside the new marks on `frame`, from those few frames alone.

    The real ones wait for a backdrop, which takes many seeks in a part of a long video that is new.
    """
    marks, frames = workspace.marks, workspace.frames
    if frame not in frames:
        return None
    near = range(max(frame - SKETCHED, frames.start), min(frame + SKETCHED + 1, frames.stop))
    untracked = np.isnan(workspace.result(near).tracks.sum((1, 2)))
    new = [
        Mark(
            marks.where[row], marks.xy[row, 0], marks.xy[row, 1], frame, marks.ids[marks.point[row]]
        )
        for row in np.flatnonzero((marks.frame == frame) & untracked[marks.point])
    ]
    with suppress(InputError):  # there may be no new marks, and the real tracking reports damage
        given = workspace.video, Queries.from_marks(new), workspace.network, workspace.viewer.preset
        return Workspace(*given, start=near[0], end=near[-1]).run()
    return None


def fill_in(tracked: TrackResult, sketched: TrackResult) -> None:
    """Give `tracked` the `sketched` positions where it has none yet."""
    rows = {name: row for row, name in enumerate(tracked.ids.tolist())}
    _, columns, theirs = np.intersect1d(tracked.frames, sketched.frames, return_indices=True)
    for row, name in enumerate(sketched.ids.tolist()):
        empty = np.isnan(tracked.tracks[rows[name], columns, 0])
        for field in FIELDS:
            values = getattr(sketched, field)[row, theirs[empty]]
            getattr(tracked, field)[rows[name], columns[empty]] = values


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
            for field in FIELDS:
                values = getattr(learned, field)[rows[name], columns[kept]]
                getattr(tracked, field)[row, kept] = values
