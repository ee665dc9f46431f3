"""Checking the network's step against the source's own pixels, when it saw a reduced frame.

The two correct each other. The network bounds a patch's drift, and a patch that is found beyond
doubt overrules the network, which takes a thing only a few of its pixels wide for background.
"""

from typing import NamedTuple

from torch import Tensor

from cyctrack.model.sampling import length
from cyctrack.tracking.follower import Memory
from cyctrack.tracking.observer import Observation, Observer
from cyctrack.tracking.patch_search import seek
from cyctrack.tracking.subpixel import Anchors, align, refine

MIN_SPREAD = 0.35
"""Working pixels by which the sub-pixel step may always doubt the network."""
SEEK_ABOVE = 0.1
"""A patch that leaves more of its variance unexplained is sought, in case the network slipped."""
SLIPPED = 0.5
"""Working pixels. The network's templates are taken again if it is overruled by more."""


class Course(NamedTuple):
    """N points before a step, in working pixels."""

    xy: Tensor
    velocity: Tensor
    visible: Tensor

    @classmethod
    def of(cls, memory: Memory) -> "Course":
        return cls(memory.xy.clone(), memory.velocity.clone(), memory.hidden_for == 0)


def look_closer(
    observer: Observer,
    seen: Observation,
    memory: Memory,
    anchors: Anchors,
    before: Course,
    variance: Tensor,
) -> Tensor:
    """The (N, 2) source positions of points that have just been stepped, with (N,) `variance`.

    Updates `memory` and `anchors` in place.
    """
    luma, scale = seen.luma, observer.scale.max()
    assert luma is not None
    xy, visible = observer.to_source(memory.xy), memory.hidden_for.cpu() == 0
    spread = variance.cpu().sqrt().clamp(MIN_SPREAD, 1) * scale
    fit = align(anchors, luma, xy + anchors.correction)
    slipped = (fit.misfit > SEEK_ABOVE) | ~visible | (length(fit.xy - xy) > SLIPPED * scale)
    if len(rows := (slipped & before.visible.cpu()).nonzero()[:, 0]):
        expected = observer.to_source(before.xy + before.velocity)
        found, misfit = seek(anchors.patch[rows], luma, expected[rows])
        if len(rows := rows[sure := misfit.isfinite()]):
            # The patch's rim may show a changing background, so its core has the last word.
            found, closer = found[sure], align(anchors[rows], luma, found[sure])
            found = closer.xy.clamp(found - 0.5, found + 0.5)
            fit.xy[rows], fit.misfit[rows] = found, closer.misfit.minimum(misfit[sure])
            fit.noise[rows] = closer.noise
            fit.shape[rows] = closer.shape.where(
                closer.misfit[:, None, None] < SEEK_ABOVE, anchors.shape[rows]
            )
            overruled = ~visible[rows] | (length(found - xy[rows]) > SLIPPED * scale)
            if len(rows := rows[overruled]):
                xy[rows], visible[rows], anchors.correction[rows] = found[overruled], True, 0
                there = observer.to_working(xy[rows])
                memory[rows] = observer.follower.place(
                    memory[rows], seen.encoded, there, there - before.xy[rows]
                )
    return refine(anchors, fit, luma, xy, spread, visible)
