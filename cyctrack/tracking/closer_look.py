"""Checking the network's step against the source's own pixels, when it saw a reduced frame.

The two correct each other. The network bounds a patch's drift, and a patch that is found beyond
doubt overrules the network, which takes a thing only a few of its pixels wide for background.
"""

import torch
from torch import Tensor

from cyctrack.io.source import Pixels
from cyctrack.model.sampling import inside, length
from cyctrack.tracking.follower import Memory
from cyctrack.tracking.observer import Observation, Observer
from cyctrack.tracking.patch_search import seek
from cyctrack.tracking.subpixel import Anchors, Fit, align, refine

MIN_SPREAD = 0.35
"""Working pixels by which the sub-pixel step may always doubt the network."""
SEEK_ABOVE = 0.1
"""A patch that leaves more of its variance unexplained is sought, in case the network slipped."""
SLIPPED = 0.5
"""Working pixels. The network's templates are taken again if it is overruled by more."""


def _refit(anchors: Anchors, fit: Fit, luma: Pixels, near: Tensor, wanted: Tensor) -> Tensor:
    """Seek the (N,) `wanted` patches near (N, 2) positions. Mends `fit`; returns those found."""
    found = torch.zeros_like(wanted)
    if not wanted.any():
        return found
    centres, misfit = seek(anchors.patch[wanted], luma, near[wanted])
    found[wanted] = sure = misfit.isfinite()
    if sure.any():
        closer = align(anchors[found], luma, centres[sure])
        # The patch's rim may show a changing background, so its core has the last word.
        fit.xy[found] = closer.xy.clamp(centres[sure] - 0.5, centres[sure] + 0.5)
        fit.misfit[found], fit.noise[found] = closer.misfit.minimum(misfit[sure]), closer.noise
        whole = closer.misfit[:, None, None] < SEEK_ABOVE
        fit.shape[found] = closer.shape.where(whole, anchors.shape[found])
    return found


def step_closely(observer: Observer, seen: Observation, memory: Memory, anchors: Anchors) -> Tensor:
    """Move N points on to the frame `seen`, and return their (N, 2) source positions.

    Updates `memory` and `anchors` in place.
    """
    before, expected = memory.xy.clone(), observer.to_source(memory.expected)
    was_visible = memory.hidden_for.cpu() == 0
    variance = observer.follower.step(memory, seen.encoded)
    luma, scale = seen.luma, observer.scale.max()
    assert luma is not None
    xy, visible = observer.to_source(memory.xy), memory.hidden_for.cpu() == 0
    spread = variance.cpu().sqrt().clamp(MIN_SPREAD, 1) * scale
    fit = align(anchors, luma, xy + anchors.correction)
    slipped = (fit.misfit > SEEK_ABOVE) | ~visible | (length(fit.xy - xy) > SLIPPED * scale)
    found = _refit(anchors, fit, luma, expected, slipped & was_visible & anchors.proven)
    overruled = found & (~visible | (length(fit.xy - xy) > SLIPPED * scale))
    overruled &= inside(fit.xy - observer.corner, observer.box[2:])
    if len(rows := overruled.nonzero()[:, 0]):
        xy[rows], visible[rows], anchors.correction[rows] = fit.xy[rows], True, 0
        there = observer.to_working(xy[rows])
        velocity = there - before[rows]
        memory[rows] = observer.follower.place(memory[rows], seen.encoded, there, velocity)
    return refine(anchors, fit, luma, xy, spread, visible)
