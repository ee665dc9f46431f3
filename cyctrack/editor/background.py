"""The server's end of the tracking process.

In a process of its own, tracking holds neither the server's interpreter lock nor its decoders, can
be given a lower priority, and cannot take the marks down with it.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_int
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from cyctrack.data.marks import Queries
from cyctrack.data.tracks import TrackResult
from cyctrack.editor.messages import Inbox, Orders, Report, Settings

LAST_SAVE_SECONDS = 30
"""How long the tracker may take to store its work when the editor closes."""


def _work(
    settings: Settings, points: Path, drawing: c_int, orders: Connection, reports: Connection
) -> None:
    # A terminal signals the whole group. The tracker ends when its pipe does, having saved.
    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGHUP", "SIGBREAK"):
            signal.signal(number, signal.SIG_IGN)
    inbox = Inbox(orders, drawing)
    from cyctrack.editor.worker import Worker

    def send(report: Report) -> None:
        with suppress(OSError):
            reports.send(report)

    Worker(settings, points, inbox, send).run()


class Background:
    """Give it orders, and read its `report` and `result` at any time, from any thread.

    If learning fails, `on_refusal` hears why.
    """

    def __init__(
        self,
        settings: Settings,
        points: Path,
        orders: Orders,
        on_refusal: Callable[[str], None],
    ) -> None:
        self._drawing = multiprocessing.RawValue(c_int)
        self._arguments, self._on_refusal = (settings, points, self._drawing), on_refusal
        self.orders, self._report = orders, Report(-1, "starting")
        self.result: TrackResult | None = None
        self.result_version = 0
        self._running: tuple[BaseProcess, Connection] | None = None
        self._lock, self._closed = threading.RLock(), False
        self._counting = threading.Lock()

    @property
    def report(self) -> Report:
        """The answer to the present orders."""
        report, version = self._report, self.orders.version
        if report.version == version or report.stage == "starting":
            return report
        return Report(version, "tracking")

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """Leave the cores to a picture: a lower priority alone still halves its speed."""
        with self._counting:
            self._drawing.value += 1
        try:
            yield
        finally:
            with self._counting:
                self._drawing.value -= 1

    def start(self) -> None:
        with self._lock:
            if self._running or self._closed:
                return
            # glibc gives each thread a heap that keeps its freed frames, and decoders start many.
            os.environ.setdefault("MALLOC_ARENA_MAX", "2")
            context = multiprocessing.get_context("spawn")
            (their_orders, orders), (reports, their_reports) = (
                context.Pipe(False),
                context.Pipe(False),
            )
            arguments = *self._arguments, their_orders, their_reports
            process = context.Process(target=_work, args=arguments)
            process.start()
            their_orders.close()
            their_reports.close()
            self._running, self._report = (process, orders), Report(-1, "starting")
            threading.Thread(target=self._listen, args=[reports, process], daemon=True).start()
            self._send()

    def _send(self) -> None:
        if self._running:
            with suppress(OSError):  # `_listen` reports its end
                self._running[1].send(self.orders)

    def order(self, marks: Queries | None, learn: bool, focus: int | None = None) -> None:
        with self._lock:
            focus = self.orders.focus if focus is None else focus
            self.orders = Orders(self.orders.version + 1, marks, focus, learn)
            self._send()
            self.start()

    def look_at(self, frame: int) -> None:
        with self._lock:
            self.orders = replace(self.orders, focus=frame)
            self._send()

    def _listen(self, reports: Connection, process: BaseProcess) -> None:
        with reports, suppress(EOFError, OSError):
            while True:
                self._take(reports.recv())
        with self._lock:
            if self._running and not self._closed:
                self._running[1].close()
                process.join()
                problem = (
                    f"the tracker ended unexpectedly, with status {process.exitcode}; "
                    "it starts again with your next change"
                )
                self._running = None
                self._report = Report(self.orders.version, "failed", problem=problem)

    def _take(self, report: Report) -> None:
        part, result = report.result, self.result
        if report.whole:
            self.result = part
        elif part and result:
            at = slice(part.frames[0] - result.frames[0], part.frames[-1] - result.frames[0] + 1)
            for name in ("tracks", "visible", "confidence"):
                getattr(result, name)[:, at] = getattr(part, name)
        self.result_version += report.whole or part is not None
        self._report, orders = replace(report, result=None), self.orders
        if report.stage == "failed" and orders.learn and report.version == orders.version:
            self._on_refusal(str(report.problem))

    def close(self) -> None:
        with self._lock:
            self._closed, running = True, self._running
        if running:
            process, orders = running
            orders.close()
            try:
                process.join(0 if self._report.stage == "starting" else LAST_SAVE_SECONDS)
            finally:
                process.kill()
                process.join()
