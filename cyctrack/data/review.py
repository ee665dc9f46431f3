"""Telling the user which tracks deserve a look, and from which frame."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cyctrack.data.tracks import TrackResult

DOUBTFUL_BELOW = 0.65
DOUBTFUL_FRAMES = 5
"""A track is doubtful from where its confidence stays below that for this many frames."""
MAX_LISTED = 10


def _trouble(result: TrackResult, point: int) -> tuple[int, str] | None:
    """How serious a point's trouble is, 0 being worst, and its description."""
    frames, seen = result.frames, np.flatnonzero(result.visible[point])
    if not len(seen):
        return 0, "never seen"
    for end, step in ((seen[-1], 1), (seen[0], -1)):
        if 0 <= end + step < len(frames):
            xy = result.tracks[point, end + step]
            left = ((xy < 0) | (xy > result.size)).any()
            since = f"from frame {frames[end + 1]}" if step > 0 else f"before frame {frames[end]}"
            return (2, f"out of the picture {since}") if left else (0, f"lost {since}")
    unsure = result.confidence[point] < DOUBTFUL_BELOW
    if len(unsure) >= DOUBTFUL_FRAMES:
        for first in np.flatnonzero(sliding_window_view(unsure, DOUBTFUL_FRAMES).all(axis=1)):
            last = first + np.argmin([*unsure[first:], False]) - 1
            state = (
                "doubtful"
                if result.visible[point, first : last + 1].all()
                else "hidden or doubtful"
            )
            return 1, f"{state} from frame {frames[first]} to {frames[last]}"
    return None


def summarise(result: TrackResult) -> list[str]:
    """Lines for the terminal, the worst tracks first."""
    points, length = result.visible.shape
    found = ((_trouble(result, point), name) for point, name in enumerate(result.ids.tolist()))
    troubles = sorted(
        ((trouble, name) for trouble, name in found if trouble), key=lambda item: item[0][0]
    )
    lines = [
        f"Tracked {points} points over {length} frames; {points - len(troubles)} without trouble."
    ]
    lines += [f"  {name}: {text}" for (_, text), name in troubles[:MAX_LISTED]]
    if len(troubles) > MAX_LISTED:
        lines.append(f"  and {len(troubles) - MAX_LISTED} more")
    if troubles and troubles[0][0][0] < 2:
        lines.append(
            "To correct a track, add a row with its id, a frame and where it is on that frame."
        )
    return lines
