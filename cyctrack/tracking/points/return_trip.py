"""The paper's long cycle at run time: a new track from a point's end, back the way it came.

It hops over several frames at a time, and starts each hop from where the way out suggests. That
takes a fraction of the work, and a slow slide, which a trip frame by frame would retrace, shows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cyctrack.model.sampling import length
from cyctrack.tracking.points.follower import Follower
from cyctrack.tracking.points.memory import Guide, Sighting
from cyctrack.tracking.points.point_set import PointSet
from cyctrack.tracking.points.rows import Rows
from cyctrack.tracking.views import View

HOP = 4
"""Trips stop on the frames whose numbers are multiples of this."""
MAX_MISS = 12.0
"""Working pixels that one hop can miss by. Beyond, it has found something else, and has failed."""


@dataclass
class Retraced(Rows):
    """What return trips found of the stretches between stops."""

    miss: Tensor
    """(..., 2) working pixels by which each strayed further from the way out."""
    failed: Tensor
    """(...): 1 where it did not find its point."""


def return_trips(follower: Follower, stops: Sequence[View], way_out: Sighting) -> Retraced:
    """Follow N points back through T `stops`, each from the last on which it was seen.

    `way_out` is (T, N, ...), and so is the result: row t is of the stretch that ends at stop t.
    """
    if len(stops) < 2:
        return Retraced(torch.zeros_like(way_out.xy), torch.zeros_like(way_out.score))
    xy, seen, times = way_out.xy, way_out.score > 0, torch.arange(len(stops))[:, None]
    first, last = times.where(seen, len(stops)).amin(0), times.where(seen, -1).amax(0)
    retraced, trips = Retraced(torch.zeros_like(xy), torch.zeros(seen.shape)), PointSet(follower)
    strayed, latest = torch.zeros_like(xy[0]), last.clone()
    for now in reversed(range(len(stops))):
        if len(rows := trips.keys):
            turn = way_out.angle[now, rows] - way_out.angle[now + 1, rows]
            guide = Guide(xy[now, rows] + strayed[rows], turn)
            found = trips.step(stops[now], guide)
            miss, checked = found.xy - guide.xy, seen[now, rows]
            arrived = (found.score > 0) & (length(miss) < MAX_MISS)
            miss *= (checked & arrived)[:, None]
            retraced[latest[rows], rows] = Retraced(miss, (checked & ~arrived).float())
            strayed[rows] += miss
            latest[rows[checked]] = now
            # A new trip takes over from one that failed, so that only its stretch is blamed.
            last[rows[checked & ~arrived]] = now
            trips.keep((first[rows] < now) & (last[rows] > now))
        if len(rows := ((last == now) & (first < now)).nonzero()[:, 0]):
            strayed[rows] = 0
            trips.add(stops[now], way_out.source_xy[now, rows], rows)
    return retraced
