"""What a user has put down, and each change that the page can ask for."""

import unicodedata
from collections.abc import Iterable
from itertools import count
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from cyctrack.data.marks import MAX_FRAME, MAX_NAME_LENGTH, Mark, checked_frame, point_id
from cyctrack.errors import InputError
from cyctrack.io.text import printable

DECIMALS = 2
"""Of a click's position: far finer than a hand, and short enough to read in the file."""

Points = dict[str, dict[int, Mark]]
"""Each point's marks, by frame. Never changed in place, so that history can share them."""
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
FrameNumber = Annotated[int, Field(ge=0, lt=MAX_FRAME)]


class Sheet(NamedTuple):
    """All that can be undone."""

    points: Points
    scale: str | None = None
    """As `cyctrack measure --scale` takes it."""

    def marks(self) -> list[Mark]:
        return [marks[frame] for marks in self.points.values() for frame in sorted(marks)]


def group(marks: Iterable[Mark], default_frame: int) -> Points:
    """A file's marks, with the names and frames that tracking would give them."""
    marks, points = list(marks), Points()
    taken = {point_id(mark) for mark in marks}
    numbers = (name for name in map(str, count()) if name not in taken)
    for mark in marks:
        if name := point_id(mark) or (next(numbers) if mark.visible else None):
            frame = checked_frame(mark, default_frame)
            points.setdefault(name, {})[frame] = mark._replace(name=name, frame=frame)
    return points


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _marks_of(sheet: Sheet, name: str) -> dict[int, Mark]:
    if name not in sheet.points:
        raise InputError(f"there is no point called '{name}' any more")
    return sheet.points[name]


def _new_name(sheet: Sheet, typed: str) -> str:
    name = unicodedata.normalize("NFC", typed).strip()
    if not name or name != printable(name):
        raise InputError("a name must be one line of text")
    if name in sheet.points:
        raise InputError(f"another point is already called '{name}'")
    return name


def _with_marks(sheet: Sheet, name: str, marks: dict[int, Mark]) -> Sheet:
    """A point goes with its last mark."""
    points = sheet.points | {name: marks}
    return sheet._replace(points={name: marks for name, marks in points.items() if marks})


class Place(Strict):
    """Mark a point, or add a new one."""

    do: Literal["place", "add"]
    name: Name
    frame: FrameNumber
    x: float
    y: float

    def applied(self, sheet: Sheet) -> Sheet:
        name = _new_name(sheet, self.name) if self.do == "add" else self.name
        marks = {} if self.do == "add" else _marks_of(sheet, name)
        x, y = round(self.x, DECIMALS), round(self.y, DECIMALS)
        mark = Mark(f"frame {self.frame}", x, y, self.frame, name)
        return _with_marks(sheet, name, marks | {self.frame: mark})


class Hide(Strict):
    do: Literal["hide"]
    name: Name
    frame: FrameNumber

    def applied(self, sheet: Sheet) -> Sheet:
        mark = Mark(f"frame {self.frame}", 0, 0, self.frame, self.name, visible=False)
        marks = _marks_of(sheet, self.name) | {self.frame: mark}
        if not any(mark.visible for mark in marks.values()):
            raise InputError(f"'{self.name}' needs a mark on a frame where it can be seen")
        return _with_marks(sheet, self.name, marks)


class Unmark(Strict):
    do: Literal["unmark"]
    name: Name
    frame: FrameNumber

    def applied(self, sheet: Sheet) -> Sheet:
        marks = _marks_of(sheet, self.name).items()
        return _with_marks(sheet, self.name, {at: mark for at, mark in marks if at != self.frame})


class Remove(Strict):
    do: Literal["remove"]
    name: Name

    def applied(self, sheet: Sheet) -> Sheet:
        return _with_marks(sheet, self.name, {})


class Rename(Strict):
    do: Literal["rename"]
    name: Name
    to: Name

    def applied(self, sheet: Sheet) -> Sheet:
        new = _new_name(_with_marks(sheet, self.name, {}), self.to)
        marks = {at: mark._replace(name=new) for at, mark in _marks_of(sheet, self.name).items()}
        pairs = ((new, marks) if pair[0] == self.name else pair for pair in sheet.points.items())
        return sheet._replace(points=dict(pairs))


class SetScale(Strict):
    do: Literal["scale"]
    scale: Name | None

    def applied(self, sheet: Sheet) -> Sheet:
        return sheet._replace(scale=self.scale)


class Revert(Strict):
    do: Literal["undo", "redo"]


Edit = Annotated[
    Place | Hide | Unmark | Remove | Rename | SetScale | Revert, Field(discriminator="do")
]


def first_change(before: Sheet, after: Sheet) -> tuple[str | None, int | None]:
    """The point that a change left altered, and the frame if just one of its marks was."""
    for name, marks in after.points.items():
        if (old := before.points.get(name, {})) != marks:
            frames = [at for at in marks.keys() | old.keys() if marks.get(at) != old.get(at)]
            return name, frames[0] if old and len(frames) == 1 else None
    return None, None
