"""The marks, their history and their file. A change is either in the file, or was not made."""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from cyctrack.data.marks import Mark, Queries
from cyctrack.editor.edits import Edit, Points, Revert, Sheet, group
from cyctrack.editor.notes import Notes
from cyctrack.errors import InputError
from cyctrack.files import check_outputs, numbered_names
from cyctrack.io.points.reading import read_marks
from cyctrack.io.points.writing import is_rewritable, write_marks
from cyctrack.io.video.identity import files_digest
from cyctrack.io.video.requests import check_request
from cyctrack.io.video.source import Video

ENDING = ".points.csv"
MAX_POINTS, MAX_MARKS = 2_500, 100_000
"""Every change writes all the marks and sends them to the page."""
MAX_UNDO = 1_000


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size, status.st_ino
    return None


def _is_another_videos(points: Path, video: Video) -> bool:
    """As `clip.points.csv` is, when it was made for `day1/clip.mp4` and this is `day2/clip.mp4`."""
    owner = Notes.of(points).video
    if not (owner and points.exists() and Path(owner).exists()):
        return False
    return not Path(owner).samefile(video.name)


def _choose_file(video: Video, stem: str, given: Path | None) -> tuple[Path, Path | None]:
    """The file to keep the marks in, and one that may only be read."""
    if given and is_rewritable(given) and (given.exists() or given.suffix.lower() == ".csv"):
        return given, None
    for (path,) in numbered_names(stem, [ENDING]):
        if not _is_another_videos(path, video):
            if is_rewritable(path):
                break
            given = given or path
    return path, given


class Document:
    """Not thread-safe. `start` and `end` are the frames that may be marked."""

    def __init__(self, path: Path, video: Video, start: int = 0, end: int | None = None) -> None:
        check_outputs([path], [Path(video.name)])
        self.path, self.video, self.start, self.end = path, video, start, end
        self.notes = Notes.of(path)
        self.notes.video = os.path.realpath(video.name)
        self._stamp = _stamp(path)
        self.sheet = Sheet(self._read(path) if self._stamp else {}, self.notes.scale)
        self.queries = self._checked(self.sheet.marks())
        """What there is to track, if anything."""
        self.version = 0
        self.past: deque[Sheet] = deque(maxlen=MAX_UNDO)
        self.future: deque[Sheet] = deque()

    @classmethod
    def open(
        cls,
        video: Video,
        stem: str,
        given: Path | None,
        start: int = 0,
        end: int | None = None,
        tell: Callable[[str], None] = lambda _: None,
    ) -> Self:
        """Open `given` if it is a plain CSV, and otherwise `STEM.points.csv` with its marks."""
        path, foreign = _choose_file(video, stem, given)
        document = cls(path, video, start, end)
        if foreign:
            document._take_in(foreign, tell)
            tell(f"{foreign} holds more than plain marks, so it is only read")
        with suppress(OSError):
            document.notes.save(path)
        return document

    def _take_in(self, foreign: Path, tell: Callable[[str], None]) -> None:
        """Add a file's marks, once, so that what the user has since changed stays changed."""
        theirs, ours = self._read(foreign, tell), self.sheet.points
        if not self.path.exists():
            self.notes.imported = []
        if (digest := files_digest([foreign])) not in self.notes.imported:
            points = {name: theirs.get(name, {}) | ours.get(name, {}) for name in ours | theirs}
            self._advance(self.sheet._replace(points=points))
            self.notes.imported = [*self.notes.imported, digest]

    def _read(self, path: Path, tell: Callable[[str], None] = lambda _: None) -> Points:
        video = self.video
        marks = read_marks(path, video.size, video=video.name, tell=tell, may_be_empty=True)
        self._checked(marks)  # before grouping hides a clash between two rows
        return group(marks, self.start)

    def _checked(self, marks: list[Mark]) -> Queries | None:
        """Refuse what `cyctrack track` would, so that the file always suits it."""
        if not any(mark.visible for mark in marks):
            return None
        queries = Queries.from_marks(marks, self.start) if len(marks) <= MAX_MARKS else None
        if queries is None or len(queries.ids) > MAX_POINTS:
            raise InputError(
                f"the editor takes up to {MAX_POINTS:,} points and {MAX_MARKS:,} marks; "
                "cyctrack track takes more"
            )
        check_request(self.video, queries, self.start, self.end, None)
        return queries

    def _save(self, marks: list[Mark]) -> None:
        write_marks(self.path, marks, [Path(self.video.name)])
        self._stamp = _stamp(self.path)

    def _become(self, sheet: Sheet, save: bool = True) -> None:
        if sheet.points is not self.sheet.points:
            queries = self._checked(marks := sheet.marks())
            if save:
                self._save(marks)
            self.queries = queries
        if sheet.scale != self.sheet.scale:
            self.notes.model_copy(update={"scale": sheet.scale}).save(self.path)
            self.notes.scale = sheet.scale
        self.sheet, self.version = sheet, self.version + 1

    def _advance(self, sheet: Sheet, save: bool = True) -> None:
        if sheet != (before := self.sheet):
            self._become(sheet, save)
            self.past.append(before)
            self.future.clear()

    def refresh(self) -> None:
        """Take up what another program has saved in the file, as a change that can be undone."""
        if (stamp := _stamp(self.path)) == self._stamp:
            return
        if stamp is None:
            return self._save(self.sheet.marks())
        points = self._read(self.path)
        if not is_rewritable(self.path):
            raise InputError(
                f"{self.path}: now holds more than plain marks, which saving would lose; "
                "move it away, or start cyctrack edit again"
            )
        self._advance(self.sheet._replace(points=points), save=False)
        self._stamp = stamp

    def apply(self, edit: Edit) -> None:
        self.refresh()
        if not isinstance(edit, Revert):
            return self._advance(edit.applied(self.sheet))
        source, target = self.past, self.future
        if edit.do == "redo":
            source, target = target, source
        if source:
            before = self.sheet
            self._become(source[-1])
            source.pop()
            target.append(before)
