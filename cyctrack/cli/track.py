"""`cyctrack track`."""

from collections.abc import Collection, Iterator
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zlib import crc32

import typer
from typer import Argument, Option

from cyctrack import ranks
from cyctrack.cli import options
from cyctrack.cli.outputs import stem_of
from cyctrack.cli.terminal import complain, say
from cyctrack.errors import InputError
from cyctrack.files import are_free, check_outputs, numbered_names

if TYPE_CHECKING:
    from cyctrack.jobs import Weights

DEFAULT_OUTPUTS = (".tracks.npz", ".tracks.csv", ".overlay.mp4")
OUT_HELP = (
    "What to write, by extension: .csv .wide.csv .npz .mp4 .png (plot) .dlc.csv .dlc.h5 .slp "
    ".analysis.h5 .napari.csv .nk .txt (After Effects) .py (Blender). May be repeated. "
    "{name} stands for the video's name."
)
Seed = Annotated[int, Option(min=0, help="Of learning. The same seed gives the same result.")]


def points_for(points: Path, video: Path) -> Path:
    return Path(str(points).replace("{name}", stem_of(video)))


def load_weights(path: Path | None, device: str | None) -> Weights:
    """Load the tracker's weights or a learned model, and say which."""
    from cyctrack.jobs import load
    from cyctrack.learning.model import holds_model

    if not (path and holds_model(path)):
        return options.load_network(path, device)
    say(f"Using the learned model {path}")
    return load(path, device)


def track(
    videos: Annotated[list[Path], Argument(help="Videos, TIFF stacks or folders of images.")],
    points: options.Points = None,
    point: options.Point = None,
    grid: Annotated[int | None, Option(min=1, help="Track an N x N grid of points.")] = None,
    auto: Annotated[
        int | None, Option(min=1, help="Choose N good points, and replace those that end.")
    ] = None,
    mask: Annotated[
        list[Path] | None, Option(help="Start --grid or --auto points only inside these PNGs.")
    ] = None,
    frame: Annotated[int | None, Option(min=0, help="The frame of points that state none.")] = None,
    learn: Annotated[
        bool, Option("--learn", help="Learn the points from their marks, then track them.")
    ] = False,
    out: Annotated[list[Path] | None, Option(help=OUT_HELP)] = None,
    start: options.Start = 0,
    end: options.End = None,
    crop: options.Crop = None,
    resolution: options.Resolution = None,
    preset: options.Preset = "default",
    fps: options.Fps = None,
    resume: Annotated[bool, Option("--resume", help="Go on from an interrupted run.")] = False,
    seed: Seed = 0,
    weights: Annotated[
        Path | None, Option(help="A model from `learn`, or weights in place of the shipped ones.")
    ] = None,
    device: options.Device = None,
) -> None:
    """Follow points through videos, forward and backward."""
    import numpy as np

    from cyctrack.cli.receipts import Receipt
    from cyctrack.cli.tracking_run import Outputs, Partial, run_and_write
    from cyctrack.data.marks import Queries
    from cyctrack.io.exports.formats import check_exportable, ending_of
    from cyctrack.io.masks import read_mask
    from cyctrack.io.video.opening import open_video
    from cyctrack.jobs import Options, Request, parts_of
    from cyctrack.learning.limits import MAX_LEARNED
    from cyctrack.tracking.presets import get_preset

    if mask and not (grid or auto):
        raise InputError("--mask says where points start, so it needs --grid N or --auto N")
    if not (points or point or grid or auto or (weights and not learn)):
        raise InputError("say what to track with --points FILE, --point X,Y, --grid N or --auto N")
    box = options.parse_crop(crop)
    chosen = Options(get_preset(preset), start, end, frame, resolution, box, learn, seed, auto)
    plans = ranks.gather(_plan_outputs(videos, out))[0]
    named = [path for outputs in plans for path in outputs]
    for path in named:
        ending_of(path)
    files = {video: points and points_for(points, video) for video in videos}
    check_outputs(named, [*videos, *files.values(), *(mask or []), weights])
    loaded = cache(lambda: load_weights(weights, device))

    def track_one(path: Path, outputs: list[Path]) -> None:
        video, file = open_video(path, fps), files[path]
        if file and file != points and not (learn or file.exists()) and parts_of(loaded())[1]:
            say(f"{path}: there is no {file}, so the model alone finds the points")
            file = None
        marks = options.given_marks(file, point, video, frame is not None) or None
        regions = [read_mask(each, video.size).labels > 0 for each in mask or []]
        request = Request(video, chosen, marks, grid, reduce(or_, regions) if regions else None)
        for output in outputs:
            check_exportable(output, video)

        from cyctrack.model.weights import fingerprint

        job, (network, model), queries = request.job(loaded()), parts_of(loaded()), request.queries
        partial = Partial(job, stem_of(path), outputs[0].parent, len(videos) > 1)
        used = fingerprint(network), model and model.fingerprint
        nothing = np.zeros(0, np.int64)
        no_marks = Queries([], nothing, nothing, nothing.astype(np.float32), [], nothing)
        settings = video.identity, fps, used, chosen, *(crc32(each.tobytes()) for each in regions)
        receipt = Receipt(path, out or [], queries or no_marks, *settings)
        spares = None if out else _spare_names(stem_of(path), named)
        destination = Outputs(outputs, spares, receipt, len(videos) > 1)
        if resume and destination.resume():
            return say(f"{path}: is done already")
        if resume and not partial.resume():
            say(f"{path}: there is no interrupted run to resume, so starting from the beginning")
        could_learn = not (learn or model or grid) and queries and len(queries.ids) <= MAX_LEARNED
        run_and_write(job, partial, destination, bool(could_learn))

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
