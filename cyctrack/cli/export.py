"""`cyctrack export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cyctrack.cli import options
from cyctrack.cli.outputs import check_outputs
from cyctrack.cli.terminal import progress_bar, say

if TYPE_CHECKING:
    from cyctrack.data.tracks import TrackResult
    from cyctrack.io.video.opening import VideoLike


def export(
    tracks: Annotated[Path, Argument(help="An NPZ file from `cyctrack track`.")],
    out: Annotated[list[Path], Option(help="What to write, by extension, as for `track`.")],
    video: Annotated[
        Path | None, Option(help="The tracked video, to draw an .mp4 overlay on.")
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


def write_outputs(result: "TrackResult", outputs: list[Path], video: "VideoLike | None") -> None:
    from cyctrack.io.exports import formats

    # Overlays are slow, so the numbers are written first.
    for path in sorted(outputs, key=lambda path: path.suffix.lower() == ".mp4"):
        with progress_bar(path.name, len(result.frames)) as advance:
            formats.export(result, path, video, advance)
        say(f"Wrote {path}")
