"""The map from a picture's pixels to the user's axes and units."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cyctrack.data.coordinates import Size
from cyctrack.errors import InputError
from cyctrack.measuring.geometry import (
    fit_homography,
    fix_a_plane,
    is_convex,
    similarity,
    transform,
)
from cyctrack.measuring.units import Floats, Listed, in_one_unit, items, parse

PIXELS = "px"
MAX_KNOWN = 30
MAX_MISFIT = 0.02
"""Of the known points' extent in the picture. Clicks and lenses err by less, and slips by more."""


@dataclass(frozen=True, eq=False)
class Calibration:
    matrix: Floats
    """(3, 3) homography from source pixels to `unit`."""
    unit: str

    def pixel_length(self, xy: Floats) -> float:
        """How long a pixel is in `unit`, at the middle of (N, 2) source positions."""
        here, *beside = transform(self.matrix, np.median(xy, 0) + np.eye(3, 2, -1))
        return float(np.linalg.norm(np.array(beside) - here, axis=1).mean())


def _from_scale(scale: Listed, size: Size, aspect: float, unit: str | None) -> tuple[Floats, str]:
    (x1, y1, x2, y2), length = parse("--scale", scale, "X1,Y1,X2,Y2,LENGTH", 1)
    (value,), unit = in_one_unit("--scale", length, unit)
    pixels = math.hypot((x2 - x1) * aspect, y2 - y1)
    if value <= 0 or pixels < 1:
        raise InputError("--scale: needs two points a pixel or more apart, and a length above 0")
    upward = np.array([[aspect, 0, 0], [0, -1, size[1]], [0, 0, 1]])
    return similarity(value / pixels) @ upward, unit


def _from_rectangle(plane: Listed, unit: str | None) -> tuple[Floats, str]:
    numbers, sides = parse("--plane", plane, "X1,Y1,X2,Y2,X3,Y3,X4,Y4,WIDTH,HEIGHT", 2)
    (width, height), unit = in_one_unit("--plane", sides, unit)
    if min(width, height) <= 0 or not is_convex(corners := numbers.reshape(4, 2)):
        raise InputError(
            "--plane: needs a rectangle's corners in order round it, and sides longer than 0"
        )
    world = np.array([[0, 0], [width, 0], [width, height], [0, height]])
    return fit_homography(corners, world), unit


def _from_known(known: Sequence[Listed], unit: str | None) -> tuple[Floats, str]:
    if not 4 <= len(known) <= MAX_KNOWN:
        raise InputError(f"--known: a plane takes 4 to {MAX_KNOWN} points, not {len(known)}")
    rows = [parse("--known", row, "X,Y,TRUE_X,TRUE_Y", 2) for row in known]
    values, unit = in_one_unit("--known", [text for _, pair in rows for text in pair], unit)
    pixels, world = np.array([xy for xy, _ in rows]), values.reshape(-1, 2)
    if not (fix_a_plane(pixels) and fix_a_plane(world)):
        raise InputError("--known: needs four points of which no three are in a line")
    matrix = fit_homography(pixels, world)
    misfit = np.linalg.norm(transform(np.linalg.inv(matrix), world) - pixels, axis=1)
    if not misfit.max() <= MAX_MISFIT * np.ptp(pixels, axis=0).max():
        raise InputError("--known: no view of a plane has these points; check them for a slip")
    return matrix, unit


def _place(option: str, xy: Listed, matrix: Floats) -> Floats:
    (place,) = transform(matrix, parse(option, xy, "X,Y")[0][None])
    if np.isnan(place).any():
        raise InputError(f"{option}: is beyond the plane's horizon")
    return np.asarray(place)


def _tilt(axis: Listed | float, matrix: Floats) -> float:
    """Radians from x towards y."""
    given = items(axis)
    if len(given) == 1:
        return math.radians(parse("--axis", given, "DEGREES")[0][0])
    if not (direction := complex(*_place("--axis", given, matrix))):
        raise InputError("--axis: is the origin itself; give another point of the x axis")
    return cmath.phase(direction)


def calibrate(
    size: Size,
    pixel_aspect: float = 1,
    *,
    scale: Listed | None = None,
    plane: Listed | None = None,
    known: Sequence[Listed] = (),
    origin: Listed | None = None,
    axis: Listed | float | None = None,
    unit: str | None = None,
) -> Calibration:
    """The calibration that `measure`'s arguments of the same names describe."""
    if (scale is not None) + (plane is not None) + bool(len(known)) > 1:
        raise InputError("give only one of --scale, --plane and --known")
    if scale is not None:
        matrix, unit = _from_scale(scale, size, pixel_aspect, unit)
    elif plane is not None:
        matrix, unit = _from_rectangle(plane, unit)
    elif len(known):
        matrix, unit = _from_known(known, unit)
    elif unit in (None, PIXELS):
        matrix, unit = np.diag([pixel_aspect, 1.0, 1.0]), PIXELS
    else:
        raise InputError(f"--unit {unit}: needs a known length; give --scale, --plane or --known")
    if origin is not None:
        matrix = similarity(1, -_place("--origin", origin, matrix)) @ matrix
    if axis is not None:
        if origin is None and len(items(axis)) > 1:
            raise InputError("--axis X,Y is a direction from the origin, so it needs --origin")
        matrix = similarity(cmath.exp(-1j * _tilt(axis, matrix))) @ matrix
    return Calibration(matrix, unit)
