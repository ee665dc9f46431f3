"""`cyctrack edit`."""

import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from cyctrack.cli import options
from cyctrack.cli.outputs import stem_of
from cyctrack.cli.terminal import say
from cyctrack.errors import InputError

POINTS_HELP = (
    "A plain CSV to keep the marks in, or another tool's file to start from, which is only read. "
    "By default, NAME.points.csv."
)


def edit(
    video: options.Video,
    points: Annotated[Path | None, Option(help=POINTS_HELP)] = None,
    port: Annotated[int, Option(min=0, max=65535, help="By default, any free one.")] = 0,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Only print the address, as for an SSH tunnel.")
    ] = False,
    start: options.Start = 0,
    end: options.End = None,
    preset: options.Preset = "default",
    fps: options.Fps = None,
    weights: options.Weights = None,
    device: options.Device = None,
) -> None:
    """Click points, watch their tracks and correct them, in the browser."""
    from cyctrack.editor.document import Document
    from cyctrack.editor.messages import Settings
    from cyctrack.editor.server import listen, serve
    from cyctrack.editor.session import Session
    from cyctrack.io.video.opening import open_video
    from cyctrack.tracking.presets import get_preset

    def ready(address: str, once: str) -> None:
        say(f"Marks are saved in {document.path} as you go. Press Ctrl-C to stop.")
        typer.echo(address)
        if not no_browser:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=[once], daemon=True).start()

    get_preset(preset)
    if weights and not weights.is_file():
        raise InputError(f"{weights}: no such weights file")
    footage, stem = open_video(video, fps), stem_of(video)
    footage.check_range(start, end)
    with listen(port) as listener:
        document = Document.open(footage, stem, points, start, end, say)
        settings = Settings(video, start, end, preset, fps, weights, device)
        serve(Session(document, settings, stem), listener, ready)
