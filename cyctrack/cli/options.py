"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:N or mps. By default, a GPU if there is one.")
]
Weights = Annotated[Path | None, Option(help="A weights file, in place of the shipped one.")]
