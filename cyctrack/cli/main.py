"""The `cyctrack` command."""

import os
import sys
from typing import Annotated

import typer

from cyctrack import __version__
from cyctrack.cli import (
    edit,
    evaluate,
    export,
    flow,
    frame,
    learn,
    measure,
    plane,
    segment,
    track,
    train,
)
from cyctrack.cli.terminal import complain, orderly_endings
from cyctrack.errors import InputError

ONE_FILE = (
    "--points",
    "--weights",
    "--video",
    "--config",
    "--data",
    "--json",
    "--submission",
    "--predictions",
    "--image",
)
"""Options whose second file would replace the first without a word."""

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(edit.edit)
for command in (track.track, frame.frame, export.export, flow.flow, segment.segment, train.train):
    app.command()(command)
app.command()(learn.learn)
app.command()(measure.measure)
app.command()(plane.plane)
app.command("eval")(evaluate.evaluate)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"cyctrack {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Follow any point through a video, with a model that learns from unlabeled footage."""


def _refuse_repeats(arguments: list[str]) -> None:
    given = [argument.partition("=")[0] for argument in arguments]
    for option in ONE_FILE:
        if given.count(option) > 1:
            raise InputError(f"{option} takes one file, but was given more than once")


def main() -> None:
    # By default torch's idle threads spin for so long that one other busy process cripples them.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    with orderly_endings():
        try:
            _refuse_repeats(sys.argv[1:])
            app(prog_name="cyctrack")
        except (InputError, OSError) as error:
            complain(error)
            sys.exit(1)
