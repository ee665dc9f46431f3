"""`cyctrack export`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cyctrack.cli import options
from cyctrack.cli.terminal import progress_bar, say
from cyctrack.files import check_outputs

if TYPE_CHECKING:
    from cyctrack.data.tracks import TrackResult
    from cyctrack.io.video.opening import VideoLike


def export(
    tracks: Annotated[Path, Argument(help="An NPZ file from `cyctrack track`.")],
    out: Annotated[list[Path], Option(help="What to write, by extension, as for `track`.")],
    video: Annotated[
        Path | None, Option(help="The tracked video, for an .mp4 overlay or a SLEAP project.")
    ] = None,
    fps: options.Fps = None,
) -> None:
    """Convert saved tracks, or draw them again, without tracking again."""
    from dataclasses import replace

    from cyctrack.data.tracks import TrackResult
    from cyctrack.io.exports.formats import ending_of
    from cyctrack.io.video.source import check_fps

    for path in out:
        ending_of(path)
    check_outputs(out, [tracks, video])
    check_fps(fps)
    result = TrackResult.load(tracks)
    write_outputs(replace(result, times=result.frames / fps) if fps else result, out, video)


def write_outputs(
    result: TrackResult,
    outputs: list[Path],
    video: VideoLike | None,
    done: Callable[[Path], None] = lambda _: None,
) -> None:
    from cyctrack.io.exports import formats

    # Overlays are slow, so the numbers are written first.
    for path in sorted(outputs, key=lambda path: path.suffix.lower() == ".mp4"):
        with progress_bar(path.name, len(result.frames)) as advance:
            formats.export(result, path, video, advance)
        done(path)
        say(f"Wrote {path}")
