"""The video with its tracks drawn on."""

from collections.abc import Callable
from pathlib import Path

from cyctrack.data.coordinates import Pixels
from cyctrack.data.tracks import TrackResult
from cyctrack.io.drawing.painter import Painter
from cyctrack.io.exports.painted import write_painted
from cyctrack.io.video.source import Video

TRAIL_FRAMES = 12


def write_overlay(
    result: TrackResult, video: Video, path: Path, advance: Callable[[], None] = lambda: None
) -> None:
    """Write an H.264 file of the tracked frames, calling `advance` after each."""
    painter = Painter(result.ids.tolist(), result.size)

    def paint(pixels: Pixels, at: int) -> Pixels:
        points = result.alive(at)
        trails, visible, _ = result.grids(points, slice(max(at - TRAIL_FRAMES, 0), at + 1))
        return painter.paint(pixels, trails, visible, points)

    write_painted(result, video, paint, path, advance)
