"""The stage for a still camera: a point on something that moves is not on the backdrop.

It refuses a match that was left behind there, draws searches to what moves, and follows a speck,
such as a ball, that is too small and fast for the network. Levels are of 255.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cyctrack.data.coordinates import Pixels
from cyctrack.model.sampling import length, ring, sample
from cyctrack.tracking.backdrop import Foreground, Specks, pixels_at
from cyctrack.tracking.points.course import Course, Forecast, turned
from cyctrack.tracking.points.estimate import Estimate
from cyctrack.tracking.points.rows import Rows

STANDS_OUT = 12.0
"""Levels from the backdrop at which a point is on something that moves."""
FADED, FADED_SHARE = 9.0, 0.3
"""It no longer is under this many, and this share of what it was."""
KEPT_COLOUR = 0.4
"""Unless its colour changed by under this share of that: then it has come to rest, or the camera
has crept to where it mostly is."""
AROUND = torch.cat([torch.zeros(1, 2), ring(1, 4)])
"""The pixels in which that colour is looked for, as the point may be on an edge."""
LEFT_BEHIND = 8.0
"""Score lost by such a match."""
SEARCH_BONUS = 4.0
"""Of a search's logits, for the places that move."""
STEADY = 0.5
"""A point is on a speck if it was on one for this share of its recent frames, or at its mark."""
ROAMED, BRISK = 24.0, 4.0
"""Working pixels from its mark, or a frame, at which a speck is a thing that travels. The ear of a
resting animal stands out alone too, but the network follows that better."""
SPECK_SCORE = 7.0
"""Of a speck that has the point's colour and strength, and is just where it was expected."""
COLOUR_SPREAD = 18.0
"""Levels by which a speck may be off every blend of the point's colour and the backdrop's."""


def _colours(picture: Pixels, xy: Tensor) -> Tensor:
    return pixels_at(picture, xy).float()


def _standout(foreground: Foreground, xy: Tensor) -> Tensor:
    return sample(foreground.standout, xy[None])[0, 0]


def _speck_at(foreground: Foreground, xy: Tensor) -> tuple[Tensor, Specks]:
    """Whether each of (N, 2) positions is on a speck, and the nearest one."""
    specks = foreground.specks
    if not len(specks.xy):
        return torch.zeros(len(xy), dtype=torch.bool), Specks(xy, *torch.ones(2, len(xy)))
    distance, nearest = (length(xy[:, None] - specks.xy) / specks.radius).min(1)
    return distance < 1, Specks(*(part[nearest] for part in specks))


@dataclass
class Movers(Rows):
    """How N points stand out from the backdrop."""

    standout: Tensor
    """(N,) levels, on the mark's frame."""
    colour: Tensor
    """(N, 3) there."""
    speck: Tensor
    """(N,) in 0..1: how steadily each has been on a speck."""
    strength: Tensor
    """(N,) of that speck."""
    tint: Tensor
    """(N, 3): its colour."""
    offset: Tensor
    """(N, 2) from its centre to the point, before any turn."""
    origin: Tensor
    """(N, 2): the mark; infinite once the point has roamed."""

    @classmethod
    def start(cls, picture: Pixels, foreground: Foreground | None, xy: Tensor) -> Self:
        colour, count = _colours(picture, xy), len(xy)
        if foreground is None:
            standout, speck = torch.zeros(count), torch.zeros(count)
            return cls(
                standout, colour, speck, torch.ones(count), colour.clone(), xy * 0, xy.clone()
            )
        on, (centres, strength, _) = _speck_at(foreground, xy)
        tint = _colours(picture, centres.where(on[:, None], xy))
        offset = (xy - centres) * on[:, None]
        return cls(
            _standout(foreground, xy), colour, on.float(), strength, tint, offset, xy.clone()
        )

    @property
    def moving(self) -> Tensor:
        return self.standout > STANDS_OUT

    @property
    def on_speck(self) -> Tensor:
        return self.moving & (self.speck > STEADY)

    def bonus(self, foreground: Foreground) -> tuple[Tensor, Tensor] | None:
        """For `Matcher.find`."""
        if not self.moving.any():
            return None
        return self.moving, (foreground.standout / STANDS_OUT - 0.5).clamp_(0, 1) * SEARCH_BONUS

    def left_behind(self, foreground: Foreground, xy: Tensor, refound: Tensor) -> Tensor:
        """(N,): whether matches at (N, 2) `xy` are on the backdrop. Some were (N,) `refound`."""
        faded = _standout(foreground, xy) < (self.standout * FADED_SHARE).clamp(max=FADED)
        faded &= pixels_at(foreground.backdrop.known, xy)
        if not (faded := faded & self.moving).any():
            return faded
        colours = _colours(foreground.picture, xy[:, None] + AROUND)
        change = (colours - self.colour[:, None]).abs().amax(2).amin(1)
        return faded & (refound | (change > (self.standout * KEPT_COLOUR).clamp(min=FADED)))

    def find(
        self, foreground: Foreground, course: Course, ahead: Forecast, angle: Tensor
    ) -> Estimate | None:
        """The likeliest speck for each point that is on one, and has turned by (N,) `angle`."""
        travels = self.origin[:, 0].isinf() | course.score.isposinf()
        travels |= length(course.pace) > BRISK
        rows = (self.on_speck & travels & ~ahead.cut_off).nonzero()[:, 0]
        if not len(rows) or not len(foreground.specks.xy):
            return None
        centres, strengths, _ = foreground.specks
        # A blurred speck is a blend of its own colour and what lies behind it.
        behind = _colours(foreground.backdrop.picture, centres)
        seen, own = _colours(foreground.picture, centres) - behind, self.tint[rows, None] - behind
        share = ((seen * own).sum(-1) / (own.square().sum(-1) + 1)).clamp(0.1, 1.5)
        off_colour = (seen - share[..., None] * own).square().mean(-1) / COLOUR_SPREAD**2
        off_strength = (strengths / self.strength[rows, None]).log().square()
        reach = 2 + 0.3 * length(course.velocity[rows]) + 2 * course.hidden_for[rows]
        reach += 16 * course.score[rows].isposinf()
        xy = centres + turned(self.offset, angle)[rows, None]
        off_course = (length(xy - ahead.xy[rows, None]) / reach[:, None]).square().log1p()
        scores = SPECK_SCORE - off_colour - off_strength - off_course - reach[:, None].log() / 2
        score, best = scores.max(1)
        others = scores.scatter(1, best[:, None], -torch.inf).logsumexp(1)
        found = Estimate.none(ahead.xy)
        found.xy[rows] = xy[torch.arange(len(rows)), best]
        found.score[rows] = score - others.logaddexp(torch.zeros(()))
        return found

    def commit(self, foreground: Foreground, xy: Tensor, visible: Tensor, angle: Tensor) -> None:
        if not self.moving.any():
            return
        on, (centres, strength, _) = _speck_at(foreground, xy)
        on &= visible
        self.origin[visible & (length(xy - self.origin) > ROAMED)] = torch.inf
        if (new := on & (self.speck < STEADY)).any():
            self.strength[new], self.tint[new] = (
                strength[new],
                _colours(foreground.picture, centres[new]),
            )
            self.offset[new] = turned(xy - centres, -angle)[new]
        self.strength.lerp_(strength, on * 0.2)
        self.speck.lerp_(on.float(), visible * 0.12)
