"""One video being edited: its marks, its tracker, and what every tab is told of them."""

import threading
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from cyctrack.data.tracks import TrackResult
from cyctrack.editor import payloads
from cyctrack.editor.background import Background
from cyctrack.editor.document import Document
from cyctrack.editor.edits import Edit, Hide, Place, SetScale, first_change
from cyctrack.editor.messages import Orders, Settings
from cyctrack.errors import InputError
from cyctrack.io.text import printable
from cyctrack.measuring.calibration import calibrate


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


class Session:
    """Safe for several threads. `stem` begins the names of downloads."""

    def __init__(self, document: Document, settings: Settings, stem: str) -> None:
        self.document, self.video, self.settings = document, document.video, settings
        self.stem = printable(stem)
        self.video.frame(settings.start)
        expected = self.video.expected_frames(settings.start, settings.end) or 1
        self.frames = range(settings.start, settings.start + expected)
        """As the header has them, until they have been counted."""
        orders = Orders(0, document.queries, settings.start, document.notes.learn)
        self.tracker = Background(settings, document.path, orders, self._learning_failed)
        self._refusal: str | None = None
        self._lock, self._begun = threading.RLock(), threading.Lock()

    def begin(self) -> None:
        """Start the work that would have delayed the first picture."""
        if self._begun.acquire(blocking=False):
            self.tracker.start()
            threading.Thread(target=self._count, daemon=True).start()

    def _count(self) -> None:
        start, end = self.settings.start, self.settings.end
        with suppress(InputError):
            count = len(self.video.times(start, None if end is None else end + 1))
            self.frames = range(start, start + max(count, 1))

    def check_frame(self, frame: int) -> None:
        self.video.check_range(self.settings.start, self.settings.end, frame)

    def _keep_tracker_up(self, focus: int | None = None) -> None:
        wanted, orders = self.document, self.tracker.orders
        if wanted.queries is not orders.marks or wanted.notes.learn != orders.learn:
            self.tracker.order(wanted.queries, wanted.notes.learn, focus)

    def edit(self, edit: Edit) -> dict[str, Any]:
        """Make a change, or raise. Returns the point and frame that it altered."""
        if isinstance(edit, Place | Hide):
            self.check_frame(edit.frame)
        if isinstance(edit, SetScale):
            calibrate(self.video.size, float(self.video.pixel_aspect), scale=edit.scale)
        with self._lock:
            before = self.document.sheet
            self.document.apply(edit)
            name, frame = first_change(before, self.document.sheet)
            self._keep_tracker_up(frame if frame in self.frames else getattr(edit, "frame", None))
        return {"name": name, "frame": frame}

    def set_learning(self, learn: bool, refusal: str | None = None) -> None:
        with self._lock:
            self.document.notes.learn, self._refusal = learn, refusal
            with suppress(OSError):
                self.document.notes.save(self.document.path)
            self._keep_tracker_up()

    def _learning_failed(self, cause: str) -> None:
        self.set_learning(False, cause)

    def state(self, known: int) -> dict[str, Any]:
        """The marks are left out if the page has version `known` of them."""
        document, video, problem = self.document, self.video, None
        with self._lock:
            try:
                document.refresh()
            except (InputError, OSError) as error:
                problem = describe(error)
            self._keep_tracker_up()
            sheet, version, report = document.sheet, document.version, self.tracker.report
        return {
            "video": printable(Path(video.name).absolute().name),
            "stem": self.stem,
            "size": video.size,
            "aspect": float(video.pixel_aspect),
            "first": self.frames.start,
            "stop": self.frames.stop,
            "file": printable(str(document.path)),
            "fileProblem": problem and printable(problem),
            "version": version,
            "points": None if version == known else payloads.points(sheet.points),
            "scale": sheet.scale,
            "canUndo": bool(document.past),
            "canRedo": bool(document.future),
            "learn": document.notes.learn,
            "learnProblem": self._refusal,
            "stage": report.stage,
            "fraction": report.fraction,
            "secondsLeft": report.seconds_left,
            "problem": report.problem and printable(report.problem),
            "tracksVersion": self.tracker.result_version,
        }

    def finished(self) -> tuple[TrackResult, str | None, Path | None]:
        """A copy of the tracks of the present marks, with the scale and any learned model."""
        with self._lock:
            report, result = self.tracker.report, self.tracker.result
            if self.document.queries is None:
                raise InputError("there are no tracks yet; click on the picture to add a point")
            if report.stage != "done" or result is None:
                raise InputError(report.problem or "tracking has not finished yet")
            return deepcopy(result), self.document.sheet.scale, report.model
