"""The points that a user asks for, and the checks that they make sense for a video."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.coordinates import Box, Size
from cyctrack.errors import InputError

MAX_POINTS = 100_000
MAX_MARKS = 2_000_000
"""In one file: an hour's predictions for 18 body parts at 30 frames/s, read in under 1.5 GB."""
MAX_SAMPLES = 200_000_000
"""Points times frames: 100 points for 18 hours at 30 frames/s, in 2.6 GB."""
MAX_NAME_LENGTH = 200
MAX_FRAME = 2**24
"""Beyond this, six days at 30 frames/s, float32 no longer holds a frame number exactly."""
PIXEL_CENTRE = 0.5
"""What turns other tools' pixel indices into positions: they put pixel centres on whole numbers."""


class Mark(NamedTuple):
    """One position of one point, as a file or an argument gave it."""

    where: str
    """Its place in the input, for messages."""
    x: float
    y: float
    frame: float | None = None
    name: str | None = None
    visible: bool = True
    """False if it says that the point is hidden on this frame. Its position then means nothing."""


def split_name(name: str) -> tuple[str | None, str]:
    """The individual and the part that an id such as `mouse1/nose` names.

    The first slash divides them. An id with no text on both sides of it is a part of no individual.
    """
    individual, _, part = name.partition("/")
    return (individual, part) if individual and part else (None, name)


def join_name(individual: str | None, part: str) -> str:
    return f"{individual}/{part}" if individual else part


def check_mark_count(marks: int, where: object) -> None:
    if marks > MAX_MARKS:
        raise InputError(
            f"{where}: is past the limit of {MAX_MARKS:,} rows or marks in a points file; "
            "a few marked frames for each point are enough"
        )


def check_point_count(points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f"{points:,} points are past the limit of {MAX_POINTS:,}")


def checked_frame(mark: Mark, default: int) -> int:
    """The frame of a mark, once all of the mark is known to be usable."""
    frame = default if mark.frame is None else mark.frame
    if mark.visible and not (math.isfinite(mark.x) and math.isfinite(mark.y)):
        raise InputError(f"{mark.where}: x and y must be finite numbers")
    if not 0 <= frame < MAX_FRAME or frame != int(frame):
        raise InputError(f"{mark.where}: frame {frame:g} is not a frame number (0, 1, 2, ...)")
    if mark.name and len(mark.name) > MAX_NAME_LENGTH:
        raise InputError(f"{mark.where}: the name is over {MAX_NAME_LENGTH} characters long")
    return int(frame)


def point_id(mark: Mark) -> str | None:
    """A mark's name as an id: without padding NULs, and with accents in one of their two forms."""
    return mark.name and unicodedata.normalize("NFC", mark.name).rstrip("\0")


def _check_spellings(ids: list[str], found: Mapping[tuple[int, int], Mark]) -> None:
    """Refuse `Nose` beside `nose`, or `1.0` beside `1`, unless one frame has marks of both."""
    seen: dict[str, int] = {}
    pairs = []
    for point, name in enumerate(ids):
        plain = unicodedata.normalize("NFKC", name).casefold().strip(". ")
        other = seen.setdefault(plain.removesuffix(".0"), point)
        pairs += [(other, point)] if other != point else []
    frames: dict[int, dict[int, Mark]] = {point: {} for pair in pairs for point in pair}
    for (point, frame), mark in found.items() if pairs else ():
        if point in frames:
            frames[point][frame] = mark
    for first, second in pairs:
        if frames[first].keys().isdisjoint(frames[second]):
            raise InputError(
                f"{next(iter(frames[second].values())).where}: '{ids[second]}' may be a slip for "
                f"'{ids[first]}'; spell them the same for one point, or further apart for two"
            )


@dataclass(frozen=True)
class Queries:
    """Q marks of N points, ordered by point and then by frame. Later marks correct a track."""

    ids: list[str]
    point: NDArray[np.int64]
    """(Q,) indices into `ids`."""
    frame: NDArray[np.int64]
    """(Q,)."""
    xy: NDArray[np.float32]
    """(Q, 2) source pixels."""
    where: list[str]
    hidden: NDArray[np.int64]
    """(H, 2): point and frame, in order, of the marks that say that a point is hidden."""

    @classmethod
    def from_marks(cls, marks: Iterable[Mark], default_frame: int = 0) -> Self:
        """Group marks by name. Unnamed ones are points of their own, numbered from 0.

        A point that is never marked where it can be seen is left out.
        """
        given = [
            mark if (name := point_id(mark)) == mark.name else mark._replace(name=name)
            for mark in marks
        ]
        marks = [mark for mark in given if mark.visible]
        if not marks:
            raise InputError("there are no points to track")
        taken = {mark.name for mark in marks}
        numbers = (name for name in map(str, count()) if name not in taken)
        points: dict[str, int] = {}
        found: dict[tuple[int, int], Mark] = {}
        for mark in marks:
            point = points.setdefault(mark.name or next(numbers), len(points))
            frame = checked_frame(mark, default_frame)
            other = found.setdefault((point, frame), mark)
            if (other.x, other.y) != (mark.x, mark.y):
                raise InputError(
                    f"{mark.where}: '{mark.name}' is in two places on frame {frame} (see "
                    f"{other.where}); rows with one id are one point, so give each point its own"
                )
        check_point_count(len(points))
        _check_spellings(list(points), found)
        hidden = set()
        for mark in given:
            if not mark.visible and mark.name and mark.name in taken:
                hidden.add(key := (points[mark.name], checked_frame(mark, default_frame)))
                if key in found:
                    raise InputError(
                        f"{mark.where}: '{mark.name}' is both hidden and marked on frame {key[1]} "
                        f"(see {found[key].where})"
                    )
        keys = sorted(found)
        indices = np.array(keys, np.int64)
        with np.errstate(over="ignore"):
            xy = np.array([(found[key].x, found[key].y) for key in keys], np.float32)
        where, covered = [found[key].where for key in keys], np.array(sorted(hidden), np.int64)
        return cls(list(points), indices[:, 0], indices[:, 1], xy, where, covered.reshape(-1, 2))

    @property
    def is_first(self) -> NDArray[np.bool_]:
        """(Q,): whether a mark is its point's earliest."""
        return np.asarray(np.diff(self.point, prepend=-1) != 0)

    def check_inside(self, size: Size, crop: Box | None = None) -> None:
        """Refuse points outside the frame, naming the likely mistake."""

        def outside(xy: NDArray[Any], box: Box) -> NDArray[np.int64]:
            return np.flatnonzero(((xy < box[:2]) | (xy > np.add(box[:2], box[2:]))).any(axis=1))

        def show(row: int) -> str:
            return f"{self.where[row]}: ({self.xy[row, 0]:g}, {self.xy[row, 1]:g})"

        whole = (0, 0, *size)
        for row in outside(self.xy, whole)[:1]:
            swapped = not len(outside(self.xy[:, ::-1], whole))
            hint = "; x and y look swapped, since every point fits that way" if swapped else ""
            raise InputError(f"{show(row)} is outside the {size[0]}x{size[1]} frame{hint}")
        # Corners and the first pixel's centre are fair requests, so halves do not count.
        if min(size) > 8 and self.xy.max() <= 1 and (self.xy * 2 % 1).any():
            raise InputError(
                f"{show(0)} looks normalised, since every coordinate is within 0..1; "
                f"multiply x by {size[0]} and y by {size[1]} to give pixels"
            )
        for row in outside(self.xy, crop or whole)[:1]:
            raise InputError(f"{show(row)} is outside the crop; give it in the full frame's pixels")


def marks_from_rows(rows: Any) -> Iterator[Mark]:
    """Marks from rows of `x, y` or `frame, x, y`."""
    try:
        table = np.asarray(rows, np.float64)
    except TypeError, ValueError:
        raise InputError("points must be a file, or rows of numbers: x, y or frame, x, y") from None
    if table.size and (table.ndim != 2 or table.shape[1] not in (2, 3)):
        raise InputError(f"points must be rows of x, y or frame, x, y, not of shape {table.shape}")
    check_point_count(len(table))
    for index, (*frame, x, y) in enumerate(table.tolist() if table.size else []):
        yield Mark(f"point {index}", x, y, *frame)


def mark_from_option(text: str) -> Mark:
    """A mark from the command line's `X,Y[,FRAME]`."""
    try:
        x, y, *frame = map(float, text.split(","))
    except ValueError:
        frame = [0, 0]
    if len(frame) > 1:
        raise InputError(f"--point {text}: expected X,Y or X,Y,FRAME, with a point for decimals")
    return Mark(f"--point {text}", x, y, frame[0] if frame else None)


def grid_marks(side: int, box: Box, mask: NDArray[Any] | None = None) -> Iterator[Mark]:
    """The centres of a `side` x `side` grid over `box`, where the (H, W) `mask` is not zero."""
    check_point_count(side * side)
    left, top, width, height = box
    steps = (np.arange(side) + 0.5) / side
    cells = [
        (x, y) for y in (top + steps * height).tolist() for x in (left + steps * width).tolist()
    ]
    kept = [(x, y) for x, y in cells if mask is None or mask[int(y), int(x)]]
    if not kept:
        raise InputError(f"no point of a {side}x{side} grid is inside the mask; try a finer grid")
    return (Mark("--grid", x, y) for x, y in kept)


def check_samples(points: int, frames: int) -> None:
    if points * frames > MAX_SAMPLES:
        raise InputError(
            f"{points:,} points over {frames:,} frames are past the limit of {MAX_SAMPLES:,} "
            "points x frames; use fewer points, or --start and --end"
        )
