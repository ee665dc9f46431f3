"""From decoded paths to positions, and to how far each can be trusted.

A path's own chance is nearly always 1, since it adds up evidence that is not independent. So it
only says whether a point is visible. Being sure takes a witness: the tracker, if its cycles close
on the same place, or a detector that never hesitates there and whose other points agree.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from cyctrack.data.tracks import SURE_ABOVE, VISIBLE_ABOVE
from cyctrack.learning.candidates import NOWHERE, Candidates
from cyctrack.learning.decoding import SAME_PLACE, Paths, pick
from cyctrack.learning.guide import Flags, Floats, Guide, distance, runs_of

STEADY = 7
"""Frames for which a witness must hold."""
CONVINCING = 0.25
"""Any picture has something a little like the point. So a run of frames is hidden unless somewhere
on it the detector is sure, or steadily reaches this beside the other points, or has the tracker."""
PRECISE_WITHIN = 1.0
"""Working pixels. The tracker is the more precise, so it stands if it stays this near the peak."""
UNCHECKED = 0.85
"""The most that a detector of one mark can vouch for: no second mark has told it from its drift."""
ASTRAY = 16.0
"""Working pixels. Such a detector overrules only a tracker that was lost, and is this far off."""
MIN_RIVAL = 0.02
"""The chance from which another peak is worth teaching against."""


class Verdict(NamedTuple):
    """N points on T frames."""

    xy: Floats
    """(T, N, 2) working pixels. NaN for a point that is never seen."""
    confidence: Floats
    """(T, N)."""
    tracked: Floats
    """(T, N): the tracker's confidence, where it has the same place."""
    detected: Floats
    """(T, N) in 0..1: how much of the position is the detector's, and not the tracker's."""
    rival: Floats
    """(T, N, 2): the likeliest other place, or NaN."""

    def modest(self, guide: Guide, marks: NDArray[np.int64], tied: Flags) -> Self:
        """As it is reported, for points that were learned from (N,) `marks`, and are (N,) `tied`.

        A detector of one mark knows only what the tracker taught it. It finds a lost point again,
        and confirms the tracker only together with other points.
        """
        unchecked, astray = marks < 2, distance(self.xy, guide.xy) > ASTRAY
        astray &= (self.confidence > VISIBLE_ABOVE) & ~guide.unbroken()
        stands = unchecked & (guide.confidence > VISIBLE_ABOVE) & ~astray
        vouched = ~unchecked | (self.tracked > np.where(tied, VISIBLE_ABOVE, SURE_ABOVE))
        confidence = np.minimum(self.confidence, np.where(vouched, 1, np.float32(UNCHECKED)))
        agreed = distance(self.xy, guide.xy) < SAME_PLACE
        own = np.where(agreed, guide.confidence, guide.confidence.clip(max=UNCHECKED))
        return self._replace(
            xy=np.where(stands[..., None], guide.xy, self.xy),
            confidence=np.where(stands, np.maximum(own, confidence * agreed), confidence),
            detected=self.detected * ~stands,
        )


def _steady(values: Floats) -> Floats:
    """The lowest nearby, forgiving a single frame."""
    return minimum_filter1d(uniform_filter1d(values, 3, axis=0), STEADY, axis=0)


def _bridged(xy: Floats, visible: Flags) -> Floats:
    """With straight lines through the hidden frames."""
    frames, bridged = np.arange(len(xy)), np.full_like(xy, np.nan)
    for point in np.flatnonzero(visible.any(0)):
        seen = visible[:, point]
        for axis in (0, 1):
            bridged[:, point, axis] = np.interp(frames, frames[seen], xy[seen, point, axis])
    return bridged


def judge(found: Candidates, guide: Guide, paths: Paths) -> Verdict:
    xy, guided = pick(found.xy, paths.state), found.xy[:, :, -1]
    apart = distance(xy, guided)
    tracked = guide.confidence * (2 - 2 * apart / (1.5 * SAME_PLACE)).clip(0, 1)
    chance = pick(found.chance, paths.state)
    alone = _steady(chance) * _steady(paths.fellows)
    witnessed = np.maximum(tracked, alone).clip(VISIBLE_ABOVE + 0.01, 0.999)
    confidence = np.minimum(paths.chance, witnessed) * (xy[..., 0] != NOWHERE)
    runs = runs_of(xy, confidence > VISIBLE_ABOVE)
    plain = uniform_filter1d(chance, 3, axis=0) > SURE_ABOVE
    convincing = np.isin(runs, runs[(alone > CONVINCING) | plain | (tracked > VISIBLE_ABOVE)])
    confidence = np.where(convincing, confidence, np.minimum(confidence, alone))
    confidence[guide.marked] = 1

    near = uniform_filter1d(apart.clip(max=3 * PRECISE_WITHIN), STEADY, axis=0) / PRECISE_WITHIN
    lean = (2 - near).clip(0, 1) * (tracked > SURE_ABOVE)
    lean[paths.state == found.xy.shape[2] - 1] = 1
    xy = xy + (guided - xy) * lean[..., None]

    others = found.chance * (distance(found.xy, xy[:, :, None]) > 4 * SAME_PLACE)
    rival = pick(found.xy, others.argmax(-1))
    rival[others.max(-1) < MIN_RIVAL] = np.nan
    return Verdict(_bridged(xy, confidence > VISIBLE_ABOVE), confidence, tracked, 1 - lean, rival)
