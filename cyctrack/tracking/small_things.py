"""Following things that are too small for the working frame, each in a close-up of its own.

A thing a few working pixels wide is soon taken for the background that it crosses. The same network
follows it well in a window of the source, but a window per point would be too slow. So only the
points that lie on something distinct from all its surroundings get one.
"""

from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from cyctrack.data.coordinates import Pixels
from cyctrack.io.video.source import Frame
from cyctrack.model.devices import mixed_precision
from cyctrack.model.frames import Encoded
from cyctrack.model.sampling import inside, ring
from cyctrack.tracking.follower import Memory
from cyctrack.tracking.observer import Observer
from cyctrack.tracking.subpixel import read_windows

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
PLAINLY_SEEN = 3.0
"""The score at which a thing's pace counts. An occluder pushes a point before it hides it."""
SEEK_EVERY = 2
"""Frames between close-ups of a hidden thing."""
PATIENCE = 12
"""Close-ups in a row without the thing, after which only the working frame looks for it."""
GROUP = 16
"""Close-ups encoded at a time. It bounds memory, and the batch sizes that oneDNN compiles."""


@dataclass
class SmallThings(Memory):
    """What the close-ups remember of M points. Positions mean nothing between steps."""

    owner: Tensor
    """(M,) on the CPU, ascending: each one's row among all the points."""
    heading: Tensor
    """(M, 2) on the CPU: where in the source each would be by now, had it kept its pace."""
    pace: Tensor
    """(M, 2) on the CPU: source pixels per frame, when it was last plainly seen."""

    def among(self, rows: slice) -> Self:
        """Those of a slice of the points, numbered within it, and otherwise sharing memory."""
        first, stop = torch.searchsorted(self.owner, torch.tensor([rows.start, rows.stop]))
        part = self[first:stop]
        part.owner = part.owner - rows.start
        return part

    def kept(self, chosen: Tensor) -> Self:
        """Those that remain when only the (N,) `chosen` points do."""
        part = self[chosen[self.owner]]
        part.owner = chosen.cumsum(0)[part.owner] - 1
        return part

    @property
    def memory(self) -> Memory:
        """The fields that are on the network's device, shared."""
        return Memory(**{field.name: getattr(self, field.name) for field in fields(Memory)})

    def reckon(self, observer: Observer, points: Memory) -> None:
        """Move each `heading` on by a frame, given all the points as they were on the last one."""
        xy, expected = (observer.to_source(at[self.owner]) for at in (points.xy, points.expected))
        seen = points.score.cpu()[self.owner, None] > PLAINLY_SEEN
        self.pace[:] = (expected - xy).where(seen, self.pace)
        self.heading[:] = expected.where(seen, self.heading + self.pace)

    def choose(self, doubted: Tensor, was_visible: Tensor, hidden_for: Tensor) -> Tensor:
        """(M,): those that get a close-up now, given (N,) facts about all the points."""
        doubted, was_visible, hidden_for = (
            fact[self.owner] for fact in (doubted, was_visible, hidden_for)
        )
        visible = hidden_for == 0
        # What the working frame has found is worth looking for afresh.
        self.hidden_for[~doubted | (visible & ~was_visible)] = 0
        due = visible | (hidden_for % SEEK_EVERY == 1)
        return doubted & due & (self.hidden_for.cpu() < PATIENCE)

    def guesses(self, xy: Tensor, hidden_for: Tensor) -> Tensor:
        """(M, 2): where to look, given the working frame's (N, 2) guesses in source pixels.

        A hidden thing may have kept its pace or slowed down, so each has its turn.
        """
        on_course = hidden_for[self.owner, None] % (2 * SEEK_EVERY) == 1
        return self.heading.where(on_course, xy[self.owner])


def pixel_size(observer: Observer) -> int:
    """Source pixels per pixel of a close-up."""
    return max(round(float(observer.scale.max()) / MAGNIFICATION), 1)


def is_small(rgb: Pixels, xy: Tensor, zoom: int) -> Tensor:
    """(N,): whether the colours at (N, 2) positions of an RGB frame are enclosed by others."""

    def colours(offsets: Tensor) -> Tensor:
        x, y = (xy[:, None] + offsets * zoom).long().numpy().transpose(2, 0, 1)
        return torch.tensor(rgb[y.clip(0, len(rgb) - 1), x.clip(0, rgb.shape[1] - 1)]) / 255

    core = colours(torch.cat([torch.zeros(1, 2), ring(CORE_RADIUS, 6)]))
    surround = colours(ring(SURROUND_RADIUS, 24))
    return torch.cdist(surround, core).amin(2).quantile(ALIKE_SHARE, dim=1) > DISTINCT_ABOVE


def _close_ups(observer: Observer, rgb: Pixels, xy: Tensor) -> tuple[Encoded, Tensor, Tensor]:
    """Close-ups round (M, 2) source positions, their corners there, and the positions in them."""
    zoom, device = pixel_size(observer), observer.device
    windows, corners = read_windows(rgb, xy, WINDOW * zoom)
    with mixed_precision(device):
        close_ups = observer.network.encode(functional.avg_pool2d(windows.to(device), zoom))
    return close_ups, corners, ((xy - corners) / zoom).to(device)


def notice(observer: Observer, frame: Frame, xy: Tensor, first_row: int) -> SmallThings | None:
    """Remember those of the (N, 2) source positions that lie on small things, if any do."""
    rgb, zoom, groups = frame.rgb(), pixel_size(observer), []
    for rows in filter(len, is_small(rgb, xy, zoom).nonzero()[:, 0].split(GROUP)):
        close_ups, _, within = _close_ups(observer, rgb, xy[rows])
        memory, still = observer.follower.start(close_ups, within), torch.zeros(len(rows), 2)
        groups.append(
            SmallThings(**vars(memory), owner=rows + first_row, heading=xy[rows], pace=still)
        )
    return SmallThings.join(groups)


def follow_closely(
    observer: Observer, frame: Frame, things: SmallThings, wanted: Tensor, near: Tensor
) -> tuple[Tensor, Tensor]:
    """Look for the (M,) `wanted` things near (M, 2) source positions, updating `things` in place.

    Returns the (K,) owners of those that were found, and their (K, 2) source positions.
    """
    rgb, found = frame.rgb(), near.clone()
    for rows in wanted.nonzero()[:, 0].split(GROUP):
        part = things[rows]
        close_ups, corners, part.xy = _close_ups(observer, rgb, near[rows])
        observer.follower.step(part.memory, close_ups)
        found[rows] = part.xy.cpu() * pixel_size(observer) + corners
        part.velocity.zero_()  # `near` already allows for it
        things[rows] = part
    sure = wanted & (things.hidden_for.cpu() == 0)
    sure &= inside(found - observer.corner, observer.box[2:])
    return things.owner[sure], found[sure]
