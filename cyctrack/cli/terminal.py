"""Messages, progress bars and Ctrl-C. Everything goes to standard error."""

import os
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any, TextIO, cast

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from cyctrack import ranks
from cyctrack.io.text import printable

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
INTERRUPTED = 130
"""The exit status after Ctrl-C."""
ENDINGS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]
"""Signals that act as Ctrl-C does: a cluster's, a closing terminal's, and Windows' Ctrl-Break."""


class _Optional:
    """A stream that the work can do without. Once it fails, as a closed pipe does, it is silent."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        try:
            self.stream.write(text)
            self.stream.flush()
        except OSError:
            # This also lets Python's own last flush succeed, which would change the exit status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def _handling(numbers: Iterable[int], handle: Callable[[int, object], None]) -> Iterator[None]:
    """A hang-up that is being ignored, as under `nohup`, stays so."""
    previous = {number: signal.getsignal(number) for number in numbers}
    for number, handler in previous.items():
        if handler != signal.SIG_IGN or number != getattr(signal, "SIGHUP", None):
            signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def orderly_endings() -> Iterator[None]:
    """Let no closed pipe stop a command, and let a request to end unwind it as Ctrl-C does."""
    ending = threading.Event()

    def interrupt(*_: object) -> None:
        if not ending.is_set():  # launchers often send two, and the second would cut cleaning short
            ending.set()
            raise KeyboardInterrupt

    stream = sys.stderr and cast(TextIO, _Optional(sys.stderr))
    with redirect_stderr(stream), _handling(ENDINGS, interrupt):
        yield


def say(message: str, style: str | None = None) -> None:
    """Print one line, in which nothing is markup or a control code."""
    console.print(printable(message), style=style)


def as_typed(*words: object) -> str:
    """A command as this system's shell would take it."""
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(map(str, words))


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

    def handle(number: int, _: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()

    with _handling([signal.SIGINT, *ENDINGS], handle):
        yield requested
