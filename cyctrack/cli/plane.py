"""`cyctrack plane`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cyctrack.cli import options
from cyctrack.cli.outputs import chosen_outputs, stem_of
from cyctrack.cli.terminal import progress_bar, say, warn
from cyctrack.errors import InputError

if TYPE_CHECKING:
    from cyctrack.measuring.planes.result import PlaneResult

DEFAULT_OUTPUTS = (".plane.npz", ".plane.csv", ".plane.mp4")
CORNERS_HELP = "In order round the surface: top left, top right, bottom right, bottom left."
OUT_HELP = (
    "What to write, by extension: .npz .csv .homographies.csv .nk .txt (After Effects) "
    ".py (Blender) .mp4 (preview) .stabilised.mp4. May be repeated."
)
MAX_LISTED = 5


def plane(
    video: options.Video,
    corners: Annotated[str, Option(metavar="X1,Y1,X2,Y2,X3,Y3,X4,Y4", help=CORNERS_HELP)],
    frame: Annotated[int | None, Option(min=0, help="The frame of the corners.")] = None,
    out: Annotated[list[Path] | None, Option(help=OUT_HELP)] = None,
    image: Annotated[Path | None, Option(help="Pin this on in the preview, not a grid.")] = None,
    start: options.Start = 0,
    end: options.End = None,
    fps: options.Fps = None,
) -> None:
    """Follow a flat surface from its four corners, for a corner pin or to stabilise on it."""
    from cyctrack.io.exports.formats import check_exportable, ending_of
    from cyctrack.io.exports.plane_movies import read_insert
    from cyctrack.io.video.opening import open_video
    from cyctrack.io.video.source import DamagedVideoError
    from cyctrack.measuring.planes import job
    from cyctrack.measuring.planes.result import ENDINGS, PlaneResult

    endings = [ending_of(path, ENDINGS) for path in out or []]
    if image:
        if out and ".mp4" not in endings:
            raise InputError("--image is pinned on in the preview, so add --out NAME.mp4")
        read_insert(image)
    source, damage = open_video(video, fps), None
    with chosen_outputs(out, stem_of(video), DEFAULT_OUTPUTS, [video, image]) as outputs:
        for path in outputs:
            check_exportable(path, source)
        try:
            with progress_bar(video.name, source.expected_frames(start, end)) as advance:
                result = job.plane(source, corners, frame, start=start, end=end, advance=advance)
        except DamagedVideoError as error:
            if not isinstance(error.result, PlaneResult):
                raise
            result, damage = error.result, error
        _report(result)
        # Movies are slow, so the numbers are written first.
        for path in sorted(outputs, key=lambda path: path.suffix.lower() == ".mp4"):
            with progress_bar(path.name, len(result.frames)) as advance:
                result.export(path, source, image, advance)
            say(f"Wrote {path}" + (f", up to frame {result.frames[-1]}" if damage else ""))
    if damage:
        raise damage


def _report(result: PlaneResult) -> None:
    import numpy as np

    from cyctrack.data.tracks import SURE_ABOVE

    shown = ((result.tracks >= 0) & (result.tracks <= result.size)).all(2)
    doubtful = result.found & (shown & (result.confidence <= SURE_ABOVE)).any(0)
    say(f"Found the plane on {result.found.sum()} of {len(result.frames)} frames.")
    troubles = {"not found, and so only guessed,": ~result.found, "in doubt": doubtful}
    for trouble, flags in troubles.items():
        spells = np.flatnonzero(np.diff(np.pad(flags, 1))).reshape(-1, 2) - np.arange(2)
        spans = ["-".join(map(str, np.unique(spell))) for spell in result.frames[spells]]
        if spans:
            more = f" and {len(spans) - MAX_LISTED} more spells" if spans[MAX_LISTED:] else ""
            warn(f"the plane is {trouble} on frames {', '.join(spans[:MAX_LISTED])}{more}")
