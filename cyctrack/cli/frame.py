"""`cyctrack frame`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cyctrack.cli import options
from cyctrack.cli.outputs import chosen_outputs, stem_of
from cyctrack.cli.terminal import say


def frame(
    video: options.Video,
    frame: Annotated[int, Option(min=0, help="Which frame, counting from 0.")] = 0,
    points: options.Points = None,
    point: options.Point = None,
    crop: options.Crop = None,
    out: Annotated[Path | None, Option(help="A .png, .jpg, .svg or .pdf file.")] = None,
) -> None:
    """Save a frame under a labelled pixel grid, to find or check coordinates."""
    from cyctrack.data.coordinates import check_crop
    from cyctrack.data.marks import Queries
    from cyctrack.io.drawing.figures import write_gridded_frame
    from cyctrack.io.exports.formats import ending_of
    from cyctrack.io.video.opening import open_video

    source = open_video(video)
    marks = options.given_marks(points, point, source, frame_given=True)
    queries = Queries.from_marks(marks, frame) if marks else None
    if queries:
        queries.check_inside(source.size)
    box = check_crop(options.parse_crop(crop), source.size)
    named, endings = [out] if out else None, [f".frame{frame}.png"]
    with chosen_outputs(named, stem_of(video), endings, [video, points]) as (path,):
        ending_of(path, (".png", ".jpg", ".jpeg", ".svg", ".pdf"))
        write_gridded_frame(source.frame(frame), box, queries, path)
    say(f"Wrote {path}")
