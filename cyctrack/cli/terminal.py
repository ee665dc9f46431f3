"""Messages, progress bars and Ctrl-C. Everything goes to standard error."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from cyctrack import ranks
from cyctrack.io.text import printable

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
INTERRUPTED = 130
"""The exit status after Ctrl-C."""


def say(message: str, style: str | None = None) -> None:
    """Print one line, in which nothing is markup or a control code."""
    console.print(printable(message), style=style)


def warn(message: str) -> None:
    say(f"warning: {message}", "yellow")


def complain(error: Exception) -> None:
    """Print the one line that a user's mistake gets."""
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    say(f"error: {message}", "red")


@contextmanager
def progress_bar(label: str, total: float | None) -> Iterator[Callable[..., None]]:
    """Yield `update(advance=1, note="", **fields)`, where the fields are rich's."""
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=ranks.rank() > 0 or not console.is_terminal,
    )
    task = progress.add_task(printable(label), total=total, note="")
    with progress:
        yield lambda advance=1, **fields: progress.update(task, advance=advance, **fields)


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Turn a first Ctrl-C, or SIGTERM, into an event, so that work can stop at a clean point."""
    requested = threading.Event()

    def handle(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
