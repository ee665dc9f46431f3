"""What the server and the tracking process say to each other. It needs no torch."""

import threading
import time
from contextlib import suppress
from ctypes import c_int
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal

from cyctrack.data.marks import Queries
from cyctrack.data.tracks import TrackResult

GIVES_WAY_SECONDS = 0.5
Stage = Literal["starting", "tracking", "learning", "finding", "done", "failed"]


@dataclass(frozen=True)
class Settings:
    """The options that `edit` shares with `track`."""

    video: Path
    start: int = 0
    end: int | None = None
    preset: str = "default"
    fps: float | None = None
    weights: Path | None = None
    device: str | None = None


@dataclass(frozen=True)
class Orders:
    """All that is wanted now. Only the latest matter."""

    version: int
    """Rises when `marks` or `learn` changes."""
    marks: Queries | None
    focus: int
    """The frame in view."""
    learn: bool


@dataclass(frozen=True)
class Report:
    version: int
    """Of the orders that it answers."""
    stage: Stage
    fraction: float = 0
    seconds_left: float | None = None
    problem: str | None = None
    """Why it failed, or why the tracks end early."""
    model: Path | None = None
    """The file of the learned model that the tracks are from."""
    result: TrackResult | None = None
    whole: bool = False
    """Whether `result` replaces all the tracks, and not only some frames of the same points."""


class Inbox:
    """Reads on a thread of its own, so that the server never waits for the tracker."""

    def __init__(self, connection: Connection, drawing: c_int) -> None:
        """`drawing` counts the pictures that the server is making."""
        self._drawing = drawing
        self.latest: Orders | None = None
        """None before the first orders, and once the server has gone."""
        self._arrived = threading.Event()
        threading.Thread(target=self._listen, args=[connection], daemon=True).start()

    def _listen(self, connection: Connection) -> None:
        with suppress(EOFError, OSError):
            while True:
                self.latest = connection.recv()
                self._arrived.set()
        self.latest = None
        self._arrived.set()

    def give_way(self) -> None:
        """Wait, for a moment at most, until the server has made its pictures."""
        until = time.monotonic() + GIVES_WAY_SECONDS
        while self._drawing.value and time.monotonic() < until:
            time.sleep(0.005)

    def take(self) -> Orders | None:
        """Wait for orders that are newer than the last ones taken."""
        self._arrived.wait()
        self._arrived.clear()
        if (orders := self.latest) is None:
            self._arrived.set()
        return orders
