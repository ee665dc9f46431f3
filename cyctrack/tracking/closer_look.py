"""Checking the network's step against the source's own pixels, when it saw a reduced frame.

The working frame bounds a patch's drift. Where the two disagree about a small thing, its close-up
overrules both.
"""

from collections.abc import Callable

from torch import Tensor

from cyctrack.model.sampling import length
from cyctrack.tracking.follower import Memory
from cyctrack.tracking.observer import Observation, Observer
from cyctrack.tracking.small_things import SmallThings, follow_closely, pixel_size
from cyctrack.tracking.subpixel import Anchors, align, refine

MIN_SPREAD = 0.35
"""Pixels of the network's view by which the sub-pixel step may always doubt it."""
DOUBT_ABOVE = 0.1
"""A patch that leaves more of its variance unexplained may have slipped off its thing."""
SLIPPED = 0.5
"""Working pixels. The working frame's templates are taken again if it is overruled by more."""


def step_closely(
    observer: Observer,
    seen: Observation,
    memory: Memory,
    anchors: Anchors,
    things: SmallThings | None,
    step: Callable[[], Tensor],
) -> Tensor:
    """Move N points on to the frame `seen`, and return their (N, 2) source positions.

    `step` moves `memory` in the working frame and gives its variances. Updates `memory`,
    `anchors` and `things` in place.
    """
    before, was_visible = memory.xy.clone(), memory.hidden_for.cpu() == 0
    expected = observer.to_source(memory.expected)
    if things:
        things.reckon(observer, memory)
    variance = step()
    luma, scale = seen.luma, observer.scale.max()
    assert luma is not None
    xy, hidden_for = observer.to_source(memory.xy), memory.hidden_for.cpu()
    visible, spread = hidden_for == 0, variance.cpu().sqrt().clamp(MIN_SPREAD, 1) * scale
    fit = align(anchors, luma, xy + anchors.correction)
    doubted = (fit.misfit > DOUBT_ABOVE) | ~visible | (length(fit.xy - xy) > SLIPPED * scale)
    if things and (wanted := things.choose(doubted, was_visible, hidden_for)).any():
        near = things.guesses(expected.where(was_visible[:, None], xy), hidden_for)
        rows, found = follow_closely(observer, seen.frame, things, wanted, near)
        slipped = ~visible[rows] | (length(found - xy[rows]) > SLIPPED * scale)
        if len(moved := rows[slipped]):
            there = observer.to_working(found[slipped])
            followed = was_visible[moved, None].to(there.device)
            pace = (there - before[moved]).where(followed, memory.velocity[moved])
            memory[moved] = observer.follower.place(memory[moved], seen.encoded, there, pace)
        if len(rows):
            xy[rows], visible[rows], anchors.correction[rows] = found, True, 0
            spread[rows] = MIN_SPREAD * pixel_size(observer)
            for values, closer in zip(fit, align(anchors[rows], luma, found), strict=True):
                values[rows] = closer
    return refine(anchors, fit, luma, xy, spread, visible)
