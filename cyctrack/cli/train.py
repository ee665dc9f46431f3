"""`cyctrack train`."""

from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from cyctrack import ranks
from cyctrack.cli import options
from cyctrack.cli.terminal import (
    INTERRUPTED,
    as_typed,
    console,
    deferred_interrupt,
    progress_bar,
    say,
    warn,
)
from cyctrack.errors import InputError

if TYPE_CHECKING:
    from cyctrack.training.loop import Run

RUNS = Path("runs")
LOG_LINES = 50
"""Lines of progress that a run prints when there is no terminal for a bar."""


def train(
    videos: Annotated[Path, Argument(help="A folder tree of videos, or one video.")],
    out: Annotated[
        Path | None, Option(help="The run's folder; by default a new one in runs/.")
    ] = None,
    config: Annotated[Path | None, Option(help="A YAML file of settings.")] = None,
    weights: Annotated[
        Path | None, Option(help="Start from these, not the shipped weights.")
    ] = None,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Start from random weights.")
    ] = False,
    minutes: Annotated[
        float | None, Option(help="Fit the schedule to this time (default 15).")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on with --out, or the latest run.")
    ] = False,
    device: options.Device = None,
) -> None:
    """Learn from unlabeled videos, starting from the shipped weights."""
    from cyctrack.io.video.opening import find_videos
    from cyctrack.training.config import load_config

    if weights and from_scratch:
        raise InputError("give --weights or --from-scratch, not both")
    budget = {} if minutes is None else {"minutes": minutes, "steps": None}
    settings, paths = load_config(config, from_scratch, **budget), find_videos(videos)

    from cyctrack.model.devices import choose_device
    from cyctrack.training.loop import CHECKPOINT, CONFIG, Run, new_state
    from cyctrack.training.state import TrainState

    folder = ranks.gather(_run_to_resume(out) if resume else out)[0]
    if folder and resume and any(ranks.gather((folder / CHECKPOINT).is_file())):
        state = TrainState.load(folder / CHECKPOINT, choose_device(device))
        state.config = state.config.model_copy(update=budget)
        if config and settings.model_copy(update={"model": state.config.model}) != state.config:
            raise InputError(f"{config}: differs from the settings of {folder}; leave out --config")
    else:
        if folder and resume:
            say(f"{folder}: was stopped before its first checkpoint, so starting it again")
            if not config and (folder / CONFIG).is_file():
                settings = load_config(folder / CONFIG, from_scratch, **budget)
        elif folder and any(ranks.gather(folder.exists() and any(folder.iterdir()))):
            raise InputError(
                f"{folder}: is not empty; add --resume to go on, or choose another --out"
            )
        state = new_state(settings, weights, from_scratch, choose_device(device))
    existed = [path for path in (folder, RUNS) if path and path.exists()]
    folder = folder or ranks.gather(_new_run() if ranks.rank() == 0 else RUNS)[0]
    if ranks.rank() == 0:
        say(f"Training on {len(paths)} videos with {state.network.device}, into {folder}")
    try:
        _follow(Run(state, paths, folder, warn), videos)
    except InputError:
        for made in (path for path in (folder, RUNS) if path not in existed):
            with suppress(OSError):  # only if the run left it empty
                made.rmdir()
        raise


def _new_run() -> Path:
    """Making its folder takes a number, which no other run can then have."""
    RUNS.mkdir(exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := RUNS / f"run-{number}").mkdir()
            return folder
    raise AssertionError


def _run_to_resume(out: Path | None) -> Path:
    """`out`, or else the run that was last written to, even if it has no checkpoint yet."""
    from cyctrack.training.loop import CHECKPOINT, CONFIG

    def progress(folder: Path) -> Path | None:
        if (folder / CHECKPOINT).is_file():
            return folder / CHECKPOINT
        names = (path.name for path in folder.glob("*"))
        begun = all(name == CONFIG or name.startswith((".", "events.out.")) for name in names)
        return folder if folder.is_dir() and begun else None

    found = {run: last for run in ([out] if out else RUNS.glob("*")) if (last := progress(run))}
    if not found:
        raise InputError(f"{out or RUNS}: has no checkpoint to resume from")
    return max(found, key=lambda run: found[run].stat().st_mtime)


def _follow(run: Run, videos: Path) -> None:
    from cyctrack.training.loop import WEIGHTS

    state, position, printed = run.state, run.state.position, -1
    with (
        progress_bar("training", 1) as update,
        deferred_interrupt() as stop,
        closing(run.steps()) as steps,
    ):
        for _ in steps:
            losses = [(name, run.losses.get(key)) for name, key in _HEADLINES.items()]
            note = f"step {position.step}" + "".join(
                f"  {n} {v:.2f}" for n, v in losses if v is not None
            )
            update(0, completed=state.progress, note=note)
            if run.writes and not console.is_terminal and int(state.progress * LOG_LINES) > printed:
                printed = int(state.progress * LOG_LINES)
                left = position.seconds * max(1 / state.progress - 1, 0) / 60
                say(f"{min(state.progress, 1):4.0%}  {left:.0f} min left  {note}")
            if any(ranks.gather(stop.is_set())):
                steps.close()
                command = as_typed("cyctrack", "train", videos, "--out", run.folder, "--resume")
                say(f"Stopped and saved. To go on: {command}")
                raise typer.Exit(INTERRUPTED)
    if not run.writes:
        return
    if position.scores:
        (step, after), before = position.best, position.scores[0][1]
        if step:
            say(f"Training helped: {after:.1f}% of cycles close, up from {before:.1f}%.")
        else:
            say(
                f"Training did not clearly help ({before:.1f}% of cycles closed before it, "
                f"{position.scores[-1][1]:.1f}% after), so the starting weights were kept."
            )
    weights = as_typed(run.folder / WEIGHTS)
    say(f"To use the result: cyctrack track VIDEO --points FILE --weights {weights}")


_HEADLINES = {
    "points": "point/position",
    "flow": "dense/flow",
    "cycle": "real/pair",
    "census": "real/census",
}
