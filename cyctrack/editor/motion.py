"""The page's plot and its measurement files, from `cyctrack.measure`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cyctrack.data.tracks import TrackResult
from cyctrack.editor.payloads import packed

if TYPE_CHECKING:
    from cyctrack.measuring.measurements import Measurements


def measure(result: TrackResult, scale: str | None, fps: float | None = None) -> Measurements:
    from cyctrack.measuring import kinematics  # scipy would delay the first picture

    return kinematics.measure(result, scale=scale, fps=fps)


def plot(result: TrackResult | None, name: str, scale: str | None) -> dict[str, Any]:
    """(3, T) float32: one point's x, y and speed, which is per frame if the video has no times."""
    if result is None or name not in (ids := result.ids.tolist()):
        return {"ids": [], "columns": 0, "values": "", "unit": "", "per": ""}
    row, timed = ids.index(name), bool((np.diff(result.times) > 0).all())
    fields = "tracks", "visible", "confidence", "ids", "queries"
    own = {field: getattr(result, field)[row : row + 1] for field in fields}
    motion = measure(replace(result, **own), scale, None if timed else 1)
    return {
        "ids": ["x", "y", "speed"],
        "columns": len(motion.frames),
        "values": packed(np.vstack([motion.position[0].T, motion.speed])),
        "unit": motion.unit,
        "per": "s" if timed else "frame",
    }
