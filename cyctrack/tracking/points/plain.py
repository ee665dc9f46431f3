"""Following points by their templates alone: for close-ups, neighbours and the training teacher."""

import torch
from torch import Tensor

from cyctrack.model.frames import Encoded
from cyctrack.model.sampling import inside
from cyctrack.tracking.camera import STILL, Camera
from cyctrack.tracking.points.course import Forecast, advance, doubt, forecast
from cyctrack.tracking.points.templates import Matched, Matcher, Templates

FOLLOW_ABOVE = -1.0
"""Below this score the match is ignored, and the point keeps its course."""


def doubted(
    matcher: Matcher,
    memory: Templates,
    frame: Encoded,
    ahead: Forecast,
    matched: Matched,
    more: Tensor | float = 0,
) -> Matched:
    """`matched`, less what its distance from the course costs, and less (N,) `more`."""
    xy, variance, score = matched.estimate
    lost = doubt(memory, ahead, xy, frame.size, matcher.settings.refind_margin) + more
    xy = xy.where((score - lost > FOLLOW_ABOVE)[:, None], ahead.xy)
    score = (score - lost).where(inside(xy, frame.size), -torch.inf)
    estimate = matched.estimate._replace(xy=xy, variance=variance, score=score)
    return matched._replace(estimate=estimate, trust=matched.trust - lost)


def step_plainly(
    matcher: Matcher, memory: Templates, frame: Encoded, camera: Camera = STILL
) -> Matched:
    """Move the points on to `frame`, in `memory`."""
    ahead = forecast(memory, camera)
    matched = doubted(matcher, memory, frame, ahead, matcher.find(memory, frame, ahead))
    advance(memory, ahead, matched.estimate.xy, matched.estimate.score, camera, frame.size)
    matcher.renew(memory, frame, matched, torch.zeros_like(memory.departed))
    return matched
