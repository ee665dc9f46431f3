"""`cyctrack eval`."""

import json
import os
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import Option

from cyctrack import ranks
from cyctrack.cli import options
from cyctrack.cli.outputs import chosen_outputs
from cyctrack.cli.terminal import progress_bar, say, warn
from cyctrack.errors import InputError
from cyctrack.files import atomic_path, check_outputs, names_folder
from cyctrack.io.text import printable

BENCHMARK_HELP = (
    "Points: tapvid-davis, tapvid-kinetics, tapvid-rgb-stacking, robotap, synthetic, custom. "
    "Masks: davis, youtube-vos."
)
TRACKER_HELP = (
    "cyctrack; dense (its dense head, chained); a baseline: raft, dino; "
    "or your own, as FILE.py:FUNCTION or MODULE:FUNCTION."
)
PREDICTIONS_HELP = "Score a folder of saved predictions, named as --save-queries names its files."
QUERIES_HELP = "Score nothing, but write each video's frames and queries into this new folder."
COLUMNS = {
    "average_jaccard": "AJ",
    "average_pts_within_thresh": "position",
    "occlusion_accuracy": "occlusion",
    "j_and_f": "J&F",
    "j": "J",
    "f": "F",
}


def evaluate(
    benchmark: Annotated[str, Option(help=BENCHMARK_HELP)],
    data: Annotated[Path | None, Option(help="Its files; by default, in the cache folder.")] = None,
    mode: Annotated[Literal["first", "strided"], Option(help="How points are queried.")] = "first",
    tracker: Annotated[str, Option(help=TRACKER_HELP)] = "cyctrack",
    predictions: Annotated[Path | None, Option(help=PREDICTIONS_HELP)] = None,
    save_queries: Annotated[Path | None, Option(help=QUERIES_HELP)] = None,
    native: Annotated[
        bool, Option("--native", help="Track full-size frames, not 256x256.")
    ] = False,
    json_file: Annotated[Path | None, Option("--json", help="Also write the report here.")] = None,
    videos: Annotated[
        Path | None, Option(help="A folder for videos of prediction against truth.")
    ] = None,
    submission: Annotated[
        Path | None, Option(help="The zip of masks whose labels are withheld.")
    ] = None,
    weights: options.Weights = None,
    preset: options.Preset = "default",
    device: options.Device = None,
) -> None:
    """Score point tracks or masks on a benchmark. An interrupted run resumes when repeated."""
    outputs = [path for path in (json_file, submission) if path]
    if predictions and tracker != "cyctrack":
        raise InputError("give either --tracker or --predictions")
    if save_queries and (outputs or videos or predictions or tracker != "cyctrack"):
        raise InputError("--save-queries scores nothing, so it takes no tracker or other output")
    stored = predictions.glob("*.npz") if predictions else ()
    script = Path(tracker.rpartition(":")[0]) if ":" in tracker else None
    check_outputs(outputs, [data, weights, script, *stored])
    if save_queries:
        if not names_folder(save_queries):
            raise InputError(f"{save_queries}: --save-queries takes a folder, not a file")
        check_outputs([save_queries], [data], folders=True)

    from cyctrack.evaluation.benchmarks import locate
    from cyctrack.evaluation.evaluate import Evaluation
    from cyctrack.model.devices import choose_device

    evaluation = Evaluation(
        benchmark, choose_device(device), predictions or tracker, weights, preset, mode, native
    )
    with progress_bar(benchmark, None) as update:

        def downloading(done: int, total: int | None) -> None:
            update(0, completed=done, total=total, note=f"downloading: {done >> 20} MB")

        folder = ranks.gather(locate(benchmark, data, downloading) if ranks.rank() == 0 else None)[
            0
        ]
    assert folder is not None
    if save_queries:
        if ranks.rank() == 0:
            with progress_bar(benchmark, None) as update:
                count = evaluation.save_queries(
                    folder, save_queries, lambda name: update(note=printable(name))
                )
            say(f"Wrote the frames and queries of {count} videos in {save_queries}")
        return
    check_outputs(outputs, [path for path in outputs if _is_data(path, folder)])
    if videos:
        # Kinetics' clips are found by name at any depth, and their comparisons have those names.
        if benchmark == "tapvid-kinetics" and _is_inside(videos, folder):
            raise InputError(f"{videos}: is among the input clips; choose a folder outside them")
        videos.mkdir(parents=True, exist_ok=True)
    with progress_bar(benchmark, None) as update, ExitStack() as stack:
        if submission is None:
            submission = Path(f"{benchmark}.submission.zip")
            if evaluation.masks and ranks.rank() == 0 and os.access(".", os.W_OK):
                names = chosen_outputs(None, benchmark, [".submission.zip"], [])
                (submission,) = stack.enter_context(names)
        report = evaluation.run(
            folder, submission, videos, lambda name: update(note=printable(name))
        )
    if ranks.rank() == 0:
        if json_file:
            with atomic_path(json_file) as temporary:
                temporary.write_text(json.dumps(report, indent=1) + "\n")
        _print(report)


def _is_inside(path: Path, data: Path) -> bool:
    folder = data if data.is_dir() else data.parent
    return any(name.is_relative_to(folder.resolve()) for name in (path.resolve(), path.absolute()))


def _is_data(path: Path, data: Path) -> bool:
    """Whether a file is among a benchmark's, and is not an earlier report or submission."""
    if not (path.is_file() and _is_inside(path, data)):
        return False
    if path.suffix == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return not all(name.startswith("Annotations/") for name in archive.namelist())
    with suppress(ValueError, TypeError), path.open("rb") as file:
        return not (file.peek(1)[:1] == b"{" and "videos_scored" in json.load(file))
    return True


def _print(report: dict[str, Any]) -> None:
    protocol, metrics = report["protocol"], report["metrics"]
    output = Console(markup=False, highlight=False, emoji=False)
    settings = [
        f"{key} {protocol[key]}"
        for key in ("mode", "resolution", "tracker", "preset", "weights")
        if key in protocol
    ]
    line = (
        f"{protocol['benchmark']}: {', '.join(settings)} {protocol.get('weights_sha256', '')[:8]}"
    )
    output.print(printable(line.strip()), soft_wrap=True)
    if columns := [name for name in COLUMNS if name in metrics]:
        table = Table("video", *(COLUMNS[name] for name in columns))
        for row in report["videos"]:
            table.add_row(
                Text(printable(row["video"])),
                *(f"{row[name]:.1f}" for name in columns if name in row),
            )
        table.add_section()
        table.add_row("overall", *(f"{metrics[name]:.1f}" for name in columns), style="bold")
        output.print(table)
    output.print(f"{report['videos_scored']} videos scored, {report['videos_missing']} missing")
    for row in report["skipped"]:
        if row["skipped"] != "missing":
            warn(f"{row['video']} was not scored: {row['skipped']}")
    if report["submission"]:
        say(f"Labels are withheld for some videos, so their masks are in {report['submission']}")
