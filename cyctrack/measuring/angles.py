"""Angles in degrees, from x towards y."""

import numpy as np

from cyctrack.measuring.units import Floats


def signed_angle(points: Floats) -> Floats:
    """(T,) in -180..180: the direction from A to B, or the turn from BA to BC.

    `points` is (2, T, 2) or (3, T, 2). Where two of them coincide, there is no angle.
    """
    first, second, *third = points[..., 0] + 1j * points[..., 1]
    turn = (third[0] - second) * np.conj(first - second) if third else second - first
    return np.where(turn == 0, np.nan, np.angle(turn, deg=True))


def count_turns(times: Floats, angle: Floats) -> tuple[Floats, int]:
    """An angle that goes on past a whole turn, and the number of hidden stretches inside it.

    Through those, it is taken to turn as fast as it does for as long before and after.
    """
    seen = np.flatnonzero(np.isfinite(angle))
    time, turned = times[seen], np.unwrap(angle[seen], period=360)
    gaps = np.flatnonzero(np.diff(seen) > 1)
    ends, added = [-1, *gaps.tolist(), len(seen) - 1], np.zeros(len(seen))
    for previous, last, following in zip(ends, ends[1:], ends[2:], strict=False):
        reach = seen[last + 1] - seen[last]
        stops = np.array([last, min(last + 1 + reach, following)], int)
        starts = np.array([max(last - reach, previous + 1), last + 1], int)
        span = (time[stops] - time[starts]).sum()
        rate = (turned[stops] - turned[starts]).sum() / span if span else 0
        missed = rate * (time[last + 1] - time[last]) - (turned[last + 1] - turned[last])
        added[last + 1] = 360 * round(missed / 360)
    whole = np.full_like(angle, np.nan)
    whole[seen] = turned + added.cumsum()
    return whole, len(gaps)
