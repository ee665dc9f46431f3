"""The paper's long cycle at run time: a new track from a point's end, back the way it came."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cyctrack.tracking.camera import Camera
from cyctrack.tracking.points.follower import Follower
from cyctrack.tracking.points.point_set import PointSet
from cyctrack.tracking.views import View


def return_trips(
    follower: Follower, views: Sequence[View], cameras: Sequence[Camera], xy: Tensor, seen: Tensor
) -> Tensor:
    """Follow (T, N, 2) working tracks back, from the last frame on which each was (T, N) `seen`.

    `cameras[t]` led from `views[t]` to the next. Returns the (T, N, 2) misses: infinite where the
    trip did not see its point, and NaN outside the frames that it covered.
    """
    times = torch.arange(len(xy))[:, None]
    first, last = times.where(seen, len(xy)).amin(0), times.where(seen, -1).amax(0)
    misses, trips = torch.full_like(xy, torch.nan), PointSet(follower)
    for now in reversed(range(len(xy))):
        if len(trips):
            found = trips.step(views[now], cameras[now].reversed())
            miss = found.xy - xy[now, trips.keys]
            misses[now, trips.keys] = miss.where(found.score[:, None] > 0, torch.inf)
            trips.keep(first[trips.keys] < now)
        if len(rows := ((last == now) & (first < now)).nonzero()[:, 0]):
            # Its speed is no secret, and a fast thing cannot be caught from a standstill.
            velocity = (xy[now - 1, rows] - xy[now, rows]) * seen[now - 1, rows, None]
            trips.add(views[now], follower.viewer.to_source(xy[now, rows]), rows, velocity)
            misses[now, rows] = 0
    return misses
