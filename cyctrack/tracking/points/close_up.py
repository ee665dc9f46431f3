"""The stage for things that are too small for the working frame, each in a close-up of its own.

A thing a few working pixels wide is soon taken for the background that it crosses. The same network
follows it well in a window of the source, but a window per point would be too slow. So only the
points that lie on something distinct from all its surroundings get one, and only when in doubt.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.data.coordinates import Pixels
from cyctrack.model.frames import Encoded
from cyctrack.model.sampling import inside, ring
from cyctrack.tracking.backdrop import pixels_at
from cyctrack.tracking.points.course import Forecast
from cyctrack.tracking.points.estimate import Estimate
from cyctrack.tracking.points.plain import step_plainly
from cyctrack.tracking.points.rows import Rows
from cyctrack.tracking.points.subpixel import read_windows
from cyctrack.tracking.points.templates import Matcher, Templates
from cyctrack.tracking.views import View, Viewer, encode_images

WINDOW = 64
"""Side of a close-up, in its own pixels, like all lengths here."""
MAGNIFICATION = 3
"""About how many times as large as the working frame a close-up shows things, at most."""
CORE_RADIUS, SURROUND_RADIUS = 3.5, 16
DISTINCT_ABOVE = 0.055
"""The distance in RGB of 0..1 from a small thing's colours to those round it. About one in twenty
random points of real video pass, and 97 in 100 on rendered discs of any colour."""
ALIKE_SHARE = 0.1
"""Of the surroundings, which may have the thing's colours all the same."""
SEEK_EVERY = 2
"""Frames between close-ups of a hidden thing."""
PATIENCE = 12
"""Close-ups in a row without the thing, after which only the working frame looks for it."""
ERROR = 0.1
"""Of a close-up's answer, so small that the working frame's hardly moves it."""
GROUP = 16
"""Close-ups encoded at a time. It bounds memory, and the batch sizes that oneDNN compiles."""


def pixel_size(viewer: Viewer) -> int:
    """Source pixels per pixel of a close-up."""
    return max(round(float(viewer.scale.max()) / MAGNIFICATION), 1)


def is_small(rgb: Pixels, xy: Tensor, zoom: int) -> Tensor:
    """(N,): whether the colours at (N, 2) positions of an RGB frame are enclosed by others."""

    def colours(offsets: Tensor) -> Tensor:
        return pixels_at(rgb, xy[:, None] + offsets * zoom) / 255

    core = colours(torch.cat([torch.zeros(1, 2), ring(CORE_RADIUS, 6)]))
    surround = colours(ring(SURROUND_RADIUS, 24))
    return torch.cdist(surround, core).amin(2).quantile(ALIKE_SHARE, dim=1) > DISTINCT_ABOVE


def _close_ups(viewer: Viewer, rgb: Pixels, xy: Tensor) -> tuple[Encoded, Tensor, Tensor]:
    """Close-ups round (M, 2) source positions, their corners there, and the positions in them."""
    zoom = pixel_size(viewer)
    windows, corners = read_windows(rgb, xy, WINDOW * zoom)
    images = functional.avg_pool2d(windows / 255, zoom)
    return encode_images(viewer.network, images), corners, (xy - corners) / zoom


@dataclass
class CloseUps(Rows):
    """What the close-ups remember of N points. Positions mean nothing between steps."""

    small: Tensor
    """(N,): whether each is on a small thing. The others' templates are never used."""
    templates: Templates

    @classmethod
    def start(cls, viewer: Viewer, matcher: Matcher, view: View, memory: Templates) -> Self:
        rgb, xy = view.frame.rgb(), viewer.to_source(memory.xy)
        small, templates = is_small(rgb, xy, pixel_size(viewer)), memory.apply(torch.clone)
        for rows in filter(len, small.nonzero()[:, 0].split(GROUP)):
            close_ups, _, within = _close_ups(viewer, rgb, xy[rows])
            templates[rows] = matcher.start(close_ups, within)
        return cls(small, templates)

    def find(
        self,
        viewer: Viewer,
        matcher: Matcher,
        view: View,
        ahead: Forecast,
        rough: Estimate,
        doubted: Tensor,
    ) -> Estimate | None:
        """Look closely at the small things whose `rough` estimate is (N,) `doubted`."""
        visible, was_visible = rough.score > 0, ahead.hidden_for == 0
        hidden_for = (ahead.hidden_for + 1) * ~visible
        # What the working frame has found is worth looking for afresh.
        self.templates.hidden_for[~doubted | (visible & ~was_visible)] = 0
        due = visible | (hidden_for % SEEK_EVERY == 1)
        wanted = self.small & doubted & due & (self.templates.hidden_for < PATIENCE)
        if not (wanted := wanted & ~ahead.cut_off).any():
            return None
        # A hidden thing may have kept its pace or slowed down, so each has its turn.
        on_course = (hidden_for % (2 * SEEK_EVERY) == 1)[:, None]
        near = ahead.heading.where(on_course, ahead.xy.where(was_visible[:, None], rough.xy))
        rgb, zoom, found = view.frame.rgb(), pixel_size(viewer), Estimate.none(rough.xy)
        for rows in wanted.nonzero()[:, 0].split(GROUP):
            part = self.templates[rows]
            close_ups, corners, part.xy = _close_ups(viewer, rgb, viewer.to_source(near[rows]))
            # `near` already allows for the thing's motion.
            part.last_seen, part.heading = part.xy.clone(), part.xy.clone()
            part.velocity.zero_(), part.pace.zero_()
            step_plainly(matcher, part, close_ups)
            self.templates[rows] = part
            found.xy[rows], found.score[rows] = (
                viewer.to_working(part.xy * zoom + corners),
                part.score,
            )
        sure = (found.score > 0) & inside(found.xy, view.encoded.size)
        found.variance.fill_((ERROR * zoom / float(viewer.scale.max())) ** 2)
        return found._replace(score=found.score.where(sure, -torch.inf))
