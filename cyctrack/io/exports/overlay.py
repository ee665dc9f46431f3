"""The video with its tracks drawn on."""

from collections.abc import Callable
from pathlib import Path

from cyctrack.data.coordinates import Pixels
from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.io.drawing.painter import Painter
from cyctrack.io.exports.movie import movie_writer
from cyctrack.io.video.source import Frame, Video
from cyctrack.parallel import in_background

TRAIL_FRAMES = 12


def write_overlay(
    result: TrackResult, video: Video, path: Path, advance: Callable[[], None] = lambda: None
) -> None:
    """Write an H.264 file of the tracked frames, calling `advance` after each."""
    if video.size != result.size:
        sizes = ["x".join(map(str, size)) for size in (video.size, result.size)]
        raise InputError(f"{video.name}: is {sizes[0]}, but the tracks are for a {sizes[1]} video")
    painter, first = Painter(result.ids.tolist(), result.size), int(result.frames[0])

    def paint(frame: Frame) -> Pixels:
        recent = slice(max(frame.index - first - TRAIL_FRAMES, 0), frame.index - first + 1)
        return painter.paint(frame.rgb(), result.tracks[:, recent], result.visible[:, recent])

    frames = video.frames(first, first + len(result.frames))
    with (
        movie_writer(path, video.size, video.pixel_aspect) as write,
        in_background(map(paint, frames)) as pictures,
    ):
        for time in result.times.tolist():
            if (picture := next(pictures, None)) is None:
                raise video.past_the_end(int(result.frames[-1]))
            write(picture, time)
            advance()
