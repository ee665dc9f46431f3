"""Telling the user how far the tracks can be trusted, and where to look."""

import numpy as np

from cyctrack.data.tracklets import Tracklets
from cyctrack.data.tracks import SURE_ABOVE, TrackResult

MAX_LISTED = 10
MAX_NAMED = 4
"""Points in the summary's list, and beside each frame to check."""
LEARN_BELOW = 0.9
"""If some point is sure on less than this share of the frames, learning is worth its time."""


def _spell(result: TrackResult, point: int) -> str:
    """A point's longest spell of doubt."""
    frames, xy = result.frames, result.tracks[point]
    unsure = np.pad(result.confidence[point] <= SURE_ABOVE, 1)
    starts, stops = np.flatnonzero(np.diff(unsure)).reshape(-1, 2).T
    longest = (stops - starts).argmax()
    spell = slice(starts[longest], stops[longest])
    state = "doubtful" if result.visible[point, spell].mean() > 0.5 else "hidden or lost"
    if ((xy[spell] < 0) | (xy[spell] > result.size)).any(1).mean() > 0.5:
        state = "out of the picture"
    more = f", and {len(starts) - 1} shorter spells" if len(starts) > 1 else ""
    return f"{state} from frame {frames[spell][0]} to {frames[spell][-1]}{more}"


def _percent(share: float) -> str:
    """Rounded down, so that only all is 100%."""
    return f"{int(100 * share)}%"


def summarise(result: TrackResult, could_learn: bool = False) -> list[str]:
    """Lines for the terminal, the worst tracks first. `could_learn` lets them suggest that."""
    if isinstance(result, Tracklets):
        return [
            f"Tracked {len(result.ids)} points over {len(result.frames)} frames: "
            f"{len(result.samples) / len(result.frames):.0f} at a time, "
            f"and half of them for {np.median(result.lengths):.0f} frames or more."
        ]
    (points, length), sure = result.visible.shape, (result.confidence > SURE_ABOVE).mean(1)
    doubted = [point for point in np.argsort(sure, kind="stable").tolist() if sure[point] < 1]
    lines = [
        f"Tracked {points} points over {length} frames; {points - len(doubted)} without trouble. "
        f"{_percent(sure.mean())} of all positions are sure."
    ]
    for point in doubted[:MAX_LISTED]:
        lines.append(
            f"  {result.ids[point]}: {_percent(sure[point])} sure; {_spell(result, point)}"
        )
    if len(doubted) > MAX_LISTED:
        lines.append(f"  and {len(doubted) - MAX_LISTED} more")
    if advice := result.frames_to_check():
        lines.append("One more mark would help most on these frames, best first:")
    for frame, names, since in advice:
        more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
        listed = ", ".join(names[:MAX_NAMED]) + more
        lines.append(f"  frame {frame}: {listed} (in doubt since frame {since})")
    if could_learn and sure.min() < LEARN_BELOW:
        lines.append("Add --learn to fit a detector to your marks: it finds lost points again.")
    return lines
