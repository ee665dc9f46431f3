"""The stage that needs no network: on every second frame, an easy point only aligns its patch.

Each point decides for itself, so tracks stay independent. A frame on which all of them glide is
never encoded. Lengths are working pixels, and scores are log odds.
"""

import torch
from torch import Tensor

from cyctrack.model.sampling import inside, length
from cyctrack.tracking.camera import Camera, there_and_back
from cyctrack.tracking.points.course import Course, Forecast
from cyctrack.tracking.points.estimate import Estimate

FLOW = {"winSize": (11, 11), "maxLevel": 2, "criteria": (3, 12, 0.01)}
RETURNS_WITHIN = 0.3
"""The patch's way there and back must agree this well."""
UNCHANGED_BELOW = 10.0
"""Grey levels by which it may differ afterwards."""
ON_COURSE = 3.0
"""And it must end this near to where it was expected, for the network to be spared."""
EASY_ABOVE, GONE_BELOW = 5.0, -4.0
"""Only a point that last scored outside these is easy. Letting more glide costs 3 far AJ."""
GONE_AFTER = 8
"""Frames for which a hidden point is sought on every one."""
FRESH_SCORE = 5.0
"""Of a point that glides from its mark."""


def glide(course: Course, ahead: Forecast, camera: Camera) -> tuple[Estimate, Tensor]:
    """Each point's estimate, with its last score, and whether each of the (N,) is easy."""
    assert camera.greys
    xy, seen = ahead.xy.clone(), course.hidden_for == 0
    easy = (course.score < GONE_BELOW) & (course.hidden_for > GONE_AFTER)
    if len(rows := seen.nonzero()[:, 0]):
        starts, guesses = ((each[rows] - 0.5).numpy() for each in (course.xy, ahead.xy))
        there, misses, change = map(
            torch.from_numpy, there_and_back(*camera.greys, starts, guesses, FLOW)
        )
        xy[rows] = (there + 0.5).where(misses[:, None] < 3 * RETURNS_WITHIN, xy[rows])
        easy[rows] = (misses < RETURNS_WITHIN) & (change < UNCHANGED_BELOW)
        easy[rows] &= course.score[rows] > EASY_ABOVE
    easy &= length(xy - ahead.xy) < ON_COURSE
    shown = inside(xy, camera.greys[1].shape[::-1]) & ~ahead.cut_off
    score = course.score.nan_to_num(posinf=FRESH_SCORE).where(shown, -torch.inf)
    return Estimate(xy, torch.ones(len(xy)), score), easy
