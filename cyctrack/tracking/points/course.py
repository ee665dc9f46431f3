"""Where each point is heading, and how surprising it is to find it elsewhere.

Lengths are working pixels, and scores are log odds.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from cyctrack.model.sampling import Size, inside, length
from cyctrack.tracking.camera import GIST, SAME_SHOT, Camera
from cyctrack.tracking.points.rows import Rows

VELOCITY_GAIN = 0.7
"""Weight of the latest move in a point's velocity."""
COASTING = 0.94
"""Share of its velocity that a hidden point keeps each frame."""
SLOWING = 0.98
"""The same, for the far end of where it may be: else that would soon lie outside the picture."""
SWERVES_ABOVE, MAX_SWERVE = 4.0, 0.5
"""The speed from which a path's bend can be measured, and the radians a frame that count as one."""
PLAINLY_SEEN = 3.0
"""The score at which a point's pace counts. An occluder pushes a point before it hides it."""
USUAL, HABIT = 5.0, 0.2
"""A typical score on real video, and the weight of the latest frame in a point's own."""
LEAVING_FRAMES, EDGE = 2, 12.0
"""A point that is not this near the edge, this soon after being lost, was covered."""
LEAP = 16.0
"""A point this far off course starts to count as lost and found; twice as far, it fully does."""
JUMP_PENALTY, JUMP_SCALE = 0.4, 4.0
"""Score lost per e-fold of distance from the course, beyond this and a pixel per frame hidden."""
ABSENCE_FACTOR = 3.0
"""That penalty counts this many more times for a point that has left the picture."""
ELSEWHERE = 5.0
"""Score lost by a point whose shot was cut."""
BEYOND = 2.0, 0.4
"""Times that, by one that the camera has turned away from: if it was seen to leave, and if it was
covered first, when the camera's motion may really be the cover's."""


def turned(vectors: Tensor, angle: Tensor) -> Tensor:
    """(..., 2) vectors turned by (...) radians, from x towards y."""
    return torch.view_as_real(torch.view_as_complex(vectors.contiguous()) * (1j * angle).exp())


@dataclass
class Course(Rows):
    """The motion of N points, up to the latest frame."""

    xy: Tensor
    """(N, 2)."""
    velocity: Tensor
    """(N, 2) per frame, in the picture."""
    swerve: Tensor
    """(N,) radians per frame by which the velocity turns."""
    drift: Tensor
    """(N, 2): how far the camera's last step moved the ground there."""
    grounded: Tensor
    """(N,) in 0..1: how steadily each has moved with the ground."""
    last_seen: Tensor
    """(N, 2): where each was last plainly seen."""
    pace: Tensor
    """(N, 2): its velocity then."""
    heading: Tensor
    """(N, 2): where it would be by now, had it kept that pace."""
    score: Tensor
    """(N,) of being visible; infinite on the frame of the mark."""
    usual: Tensor
    """(N,): a running mean of that score, while the point is visible."""
    hidden_for: Tensor
    """(N,) frames."""
    departed: Tensor
    """(N,): whether it was lost by leaving the picture."""
    shot: Tensor
    """(N, GIST²): the gist of the shot that it was cut from, or zeros."""

    @classmethod
    def start(cls, xy: Tensor) -> Self:
        count = len(xy)
        return cls(
            xy=xy.clone(),
            velocity=torch.zeros_like(xy),
            swerve=torch.zeros(count),
            drift=torch.zeros_like(xy),
            grounded=torch.full((count,), 0.5),
            last_seen=xy.clone(),
            pace=torch.zeros_like(xy),
            heading=xy.clone(),
            score=torch.full((count,), torch.inf),
            usual=torch.full((count,), USUAL),
            hidden_for=torch.zeros(count, dtype=torch.long),
            departed=torch.zeros(count, dtype=torch.bool),
            shot=torch.zeros(count, GIST**2),
        )


class Forecast(NamedTuple):
    """Where N points should be on the next frame."""

    xy: Tensor
    """(N, 2): the best guess."""
    stopped: Tensor
    """(N, 2): with `heading`, the ends of a line anywhere on which each is on course."""
    heading: Tensor
    drift: Tensor
    """(N, 2): the ground's move."""
    hidden_for: Tensor
    """(N,) frames so far."""
    cut_off: Tensor
    """(N,): whether the frame is of another shot."""

    def of(self, rows: Tensor) -> Self:
        return type(self)(*(part[rows] for part in self))

    def distance(self, xy: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """(M,): how far off course (M, 2) positions of the points in `rows` are."""
        line, offset = self.heading[rows] - self.stopped[rows], xy - self.stopped[rows]
        along = ((offset * line).sum(-1) / (line.square().sum(-1) + 1e-6)).clamp(0, 1)
        return length(offset - along[:, None] * line).minimum(length(xy - self.xy[rows]))

    def surprise(self, xy: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """(M,): the score that such positions lose for it."""
        scale = self.hidden_for[rows] + JUMP_SCALE
        return (self.distance(xy, rows) / scale).log1p() * JUMP_PENALTY


def forecast(course: Course, camera: Camera) -> Forecast:
    """A visible point keeps its course. A hidden one that was on the ground stays there."""
    drift, fresh = camera.shift(course.xy), course.score.isposinf()[:, None]
    seen, grounded = (course.hidden_for == 0)[:, None], (course.grounded > 0.5)[:, None]
    steady = course.xy + turned(course.velocity, course.swerve)
    # A point that was just marked may be on the ground, or on what the camera follows.
    jerk = (drift - course.drift).where(~fresh, drift)
    stopped = course.last_seen + camera.shift(course.last_seen) * grounded
    # What covers a point may fill the picture, and then its motion is taken for the camera's.
    heading = stopped.where(grounded & course.departed[:, None], course.heading + course.pace)
    guess = stopped.where(grounded, steady)
    cut_off = torch.zeros_like(course.departed)
    if camera.gists and (camera.cut or course.shot.any()):
        shot = _shots(course, camera)
        cut_off = shot.any(1) & (shot @ camera.gists[1] < SAME_SHOT)
    return Forecast(
        (steady + jerk * (1 - fresh / 2)).where(seen, guess),
        steady.where(seen, stopped),
        (steady + jerk).where(seen, heading),
        drift,
        course.hidden_for.clone(),
        cut_off,
    )


def guided(course: Course, xy: Tensor) -> Forecast:
    """The forecast of points that are known to be at about (N, 2) `xy`, if they can be seen."""
    course.hidden_for.zero_()
    none = torch.zeros_like(course.departed)
    return Forecast(xy, xy, xy, torch.zeros_like(xy), course.hidden_for.clone(), none)


def _shots(course: Course, camera: Camera) -> Tensor:
    if not (camera.cut and camera.gists):
        return course.shot
    return course.shot.where(course.shot.any(1, keepdim=True), camera.gists[0])


def refinding(course: Course, ahead: Forecast, xy: Tensor) -> Tensor:
    """(N,) in 0..1: how far each point, if it is at (N, 2) `xy`, was lost and found again."""
    leap = LEAP * (1 + 2 * course.score.isposinf())  # its speed is not known yet
    return (ahead.distance(xy) / leap - 1).clamp(0, 1).where(course.hidden_for == 0, 1)


def doubt(course: Course, ahead: Forecast, xy: Tensor, size: Size, margin: float) -> Tensor:
    """(N,): the score that a match at (N, 2) `xy` loses for where it is.

    One that is found again needs `margin` more, as it had many chances to meet a look-alike.
    That is for a `USUAL` score: more is asked on clean footage, and less on noisy.
    """
    needed = margin * course.usual / USUAL
    # A point that has left the picture comes back at its edge, not in its middle.
    surprise = ahead.surprise(xy) * (1 + ABSENCE_FACTOR * course.departed)
    beyond = (course.grounded > 0.5) & ~inside(ahead.xy, size) & (ahead.distance(xy) > LEAP / 2)
    elsewhere = ELSEWHERE * (beyond * torch.where(course.departed, *BEYOND) + ahead.cut_off)
    return (needed + surprise) * refinding(course, ahead, xy) + elsewhere


def advance(
    course: Course, ahead: Forecast, xy: Tensor, score: Tensor, camera: Camera, size: Size
) -> None:
    """Move on, in place, to (N, 2) positions with (N,) scores."""
    visible, fresh = score > 0, course.score.isposinf()
    followed, move = visible & (course.hidden_for == 0), xy - course.xy
    # The camera's jerk is not the point's, and is taken out of its course before that is blended.
    steady = turned(course.velocity, course.swerve)
    jerk = (ahead.drift - course.drift) * course.grounded[:, None]
    moving = move.where(fresh[:, None], (steady + jerk).lerp(move, VELOCITY_GAIN))
    before, after = (torch.view_as_complex(each.contiguous()) for each in (course.velocity, move))
    bend = (after * before.conj()).angle()
    bends = (
        followed & (before.abs().minimum(after.abs()) > SWERVES_ABOVE) & (bend.abs() < MAX_SWERVE)
    )
    course.swerve[:] = course.swerve.lerp(bend * bends, 0.5).where(visible, course.swerve)
    course.velocity[:] = moving.where(followed[:, None], steady * COASTING)

    plain = (score > PLAINLY_SEEN) | (visible & ~followed)
    with_ground = length(move - ahead.drift) < 0.3 + 0.25 * length(ahead.drift)
    learns = (plain & followed) * 0.25
    course.grounded.lerp_(with_ground.float(), learns)
    grounded = (course.grounded > 0.5)[:, None]
    carried = course.last_seen + camera.shift(course.last_seen) * grounded
    # A point that is doubtful for long has not been pushed: it is on its way.
    settled = (plain | (visible & (length(xy - carried) > LEAP)))[:, None]
    course.last_seen[:] = xy.where(settled, carried)
    course.pace[:] = course.velocity.where(settled, course.pace * SLOWING)
    course.heading[:] = xy.where(settled, course.heading + course.pace)

    course.xy[:], course.score[:], course.drift[:] = xy, score, ahead.drift
    course.usual.lerp_(score.clamp(0, 2 * USUAL), visible * HABIT)
    course.hidden_for.add_(1).mul_(~visible)
    inner = int(size[0] - 2 * EDGE), int(size[1] - 2 * EDGE)
    leaving = ~inside(xy - EDGE, inner) & (course.hidden_for <= LEAVING_FRAMES)
    course.departed[:] = (course.departed | leaving) & ~visible
    if camera.cut or course.shot.any():
        course.shot[:] = _shots(course, camera) * ~visible[:, None]
