"""From decoded paths to positions, and to how far each can be trusted."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from cyctrack.data.tracks import SURE_ABOVE, VISIBLE_ABOVE
from cyctrack.learning.candidates import Candidates
from cyctrack.learning.decoding import SAME_PLACE, Paths, pick
from cyctrack.learning.guide import Floats, Guide, distance


class Verdict(NamedTuple):
    """N points on T frames."""

    xy: Floats
    """(T, N, 2) working pixels."""
    confidence: Floats
    """(T, N)."""
    detected: Floats
    """(T, N) in 0..1: how much of the position is the detector's, and not the tracker's."""
    rival: Floats
    """(T, N, 2): the likeliest other place, or NaN."""


def judge(found: Candidates, guide: Guide, paths: Paths) -> Verdict:
    xy, chance = pick(found.xy, paths.state), pick(found.chance, paths.state)
    agrees = (distance(xy, guide.xy) < SAME_PLACE) & (guide.confidence > SURE_ABOVE)
    support = np.where(agrees, 1, uniform_filter1d(chance, 5, axis=0))
    confidence = np.minimum(paths.chance, VISIBLE_ABOVE + 0.5 * support + 0.01)
    others = found.chance * (distance(found.xy, xy[:, :, None]) > 3 * SAME_PLACE)
    rival = np.where(others.max(-1)[..., None] > 0.02, pick(found.xy, others.argmax(-1)), np.nan)
    return Verdict(xy, confidence, np.ones_like(confidence), rival)
