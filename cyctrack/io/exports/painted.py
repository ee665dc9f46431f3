"""A result's frames, each painted over, as a movie."""

from collections.abc import Callable
from pathlib import Path

from cyctrack.data.coordinates import Pixels
from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.io.exports.movie import movie_writer
from cyctrack.io.video.source import Frame, Video
from cyctrack.parallel import in_background


def write_painted(
    result: TrackResult,
    video: Video,
    paint: Callable[[Pixels, int], Pixels],
    path: Path,
    advance: Callable[[], None],
) -> None:
    """`paint` takes a frame and its index into the result. `advance` is called after each."""
    if video.size != result.size:
        sizes = ["x".join(map(str, size)) for size in (video.size, result.size)]
        raise InputError(f"{video.name}: is {sizes[0]}, but the tracks are for a {sizes[1]} video")
    first = int(result.frames[0])

    def painted(frame: Frame) -> Pixels:
        return paint(frame.rgb(), frame.index - first)

    frames = video.frames(first, first + len(result.frames))
    with (
        movie_writer(path, video.size, video.pixel_aspect) as write,
        in_background(map(painted, frames)) as pictures,
    ):
        for time in result.times.tolist():
            if (picture := next(pictures, None)) is None:
                raise video.past_the_end(int(result.frames[-1]))
            write(picture, time)
            advance()
