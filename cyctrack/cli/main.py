"""The `cyctrack` command."""

import sys

import typer

from cyctrack.cli import train
from cyctrack.cli.terminal import complain
from cyctrack.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(train.train)


@app.callback()
def _options() -> None:
    """Follow any point through a video."""


def main() -> None:
    try:
        app(prog_name="cyctrack")
    except (InputError, OSError) as error:
        complain(error)
        sys.exit(1)
