"""`cyctrack track`."""

from collections.abc import Collection, Iterator
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cyctrack import ranks
from cyctrack.cli import options
from cyctrack.cli.outputs import stem_of
from cyctrack.cli.terminal import complain, say
from cyctrack.errors import InputError
from cyctrack.files import are_free, check_outputs, numbered_names

DEFAULT_OUTPUTS = (".tracks.npz", ".tracks.csv", ".overlay.mp4")
OUT_HELP = (
    "What to write, by extension: .csv .wide.csv .npz .mp4 .png (plot) .dlc.csv .dlc.h5 .slp "
    ".analysis.h5 .napari.csv .nk .txt (After Effects) .py (Blender). May be repeated. "
    "{name} stands for the video's name."
)


def track(
    videos: Annotated[list[Path], Argument(help="Videos, TIFF stacks or folders of images.")],
    points: options.Points = None,
    point: options.Point = None,
    grid: Annotated[int | None, Option(min=1, help="Track an N x N grid of points.")] = None,
    mask: Annotated[
        list[Path] | None, Option(help="Keep only the grid points inside these PNGs.")
    ] = None,
    frame: Annotated[int | None, Option(min=0, help="The frame of points that state none.")] = None,
    out: Annotated[list[Path] | None, Option(help=OUT_HELP)] = None,
    start: options.Start = 0,
    end: options.End = None,
    crop: options.Crop = None,
    resolution: options.Resolution = None,
    preset: options.Preset = "default",
    fps: options.Fps = None,
    resume: Annotated[bool, Option("--resume", help="Go on from an interrupted run.")] = False,
    weights: options.Weights = None,
    device: options.Device = None,
) -> None:
    """Follow points through videos, forward and backward."""
    from cyctrack.cli.receipts import Receipt
    from cyctrack.cli.tracking_run import Outputs, Partial, run_and_write
    from cyctrack.data.coordinates import check_crop
    from cyctrack.data.marks import Queries, grid_marks
    from cyctrack.io.exports.formats import check_exportable, ending_of
    from cyctrack.io.masks import read_mask
    from cyctrack.io.video.opening import open_video
    from cyctrack.io.video.requests import check_request
    from cyctrack.tracking.presets import get_preset

    if mask and not grid:
        raise InputError("--mask chooses among grid points, so it needs --grid N")
    if not (points or point or grid):
        raise InputError("say what to track with --points FILE, --point X,Y or --grid N")
    settings, box = get_preset(preset), options.parse_crop(crop)
    plans = ranks.gather(_plan_outputs(videos, out))[0]
    named = [path for outputs in plans for path in outputs]
    for path in named:
        ending_of(path)
    check_outputs(named, [*videos, points, *(mask or []), weights])
    network = cache(lambda: options.load_network(weights, device))

    def track_one(path: Path, outputs: list[Path]) -> None:
        video = open_video(path, fps)
        marks = options.given_marks(points, point, video, frame is not None)
        if grid:
            regions = [read_mask(file, video.size).labels > 0 for file in mask or []]
            labels = reduce(or_, regions) if regions else None
            marks += grid_marks(grid, check_crop(box, video.size), labels)
        queries = Queries.from_marks(marks, start if frame is None else frame)
        check_request(video, queries, start, end, box)
        for output in outputs:
            check_exportable(output, video)

        from cyctrack.model.weights import fingerprint
        from cyctrack.tracking.workspace import Workspace

        job = Workspace(
            video,
            queries,
            network(),
            settings,
            start=start,
            end=end,
            resolution=resolution,
            crop=box,
        )
        partial = Partial(job, stem_of(path), outputs[0].parent, len(videos) > 1)
        chosen = video.identity, fps, fingerprint(network()), preset, resolution, box, start, end
        receipt = Receipt(path, out or [], queries, *chosen)
        spares = None if out else _spare_names(stem_of(path), named)
        destination = Outputs(outputs, spares, receipt, len(videos) > 1)
        if resume and destination.resume():
            return say(f"{path}: is done already")
        if resume and not partial.resume():
            say(f"{path}: there is no interrupted run to resume, so starting from the beginning")
        run_and_write(job, partial, destination)

    failures = 0
    for path, outputs in ranks.share(list(zip(videos, plans, strict=True))):
        try:
            track_one(path, outputs)
        except (InputError, OSError) as error:
            complain(error)
            failures += 1
    # torchrun ends every rank when one exits with an error, so they leave together.
    if failures := sum(ranks.gather(failures)):
        if len(videos) > 1 and ranks.rank() == 0:
            say(f"{failures} of {len(videos)} videos failed")
        raise typer.Exit(1)


def _spare_names(stem: str, taken: Collection[Path]) -> Iterator[list[Path]]:
    """Default names that the batch has not planned for another video."""
    return (paths for paths in numbered_names(stem, DEFAULT_OUTPUTS) if paths[0] not in taken)


def _plan_outputs(videos: list[Path], out: list[Path] | None) -> list[list[Path]]:
    if out and len(videos) > 1 and not all("{name}" in str(path) for path in out):
        raise InputError("with several videos, put {name} in each --out, as in --out '{name}.csv'")
    plans: list[list[Path]] = []
    taken: set[Path] = set()
    for stem in map(stem_of, videos):
        named = [Path(str(path).replace("{name}", stem)) for path in out or []]
        plans.append(named or next(filter(are_free, _spare_names(stem, taken))))
        taken.update(plans[-1])
    return plans
