"""Parting a subject from the ground under it, when the camera is still.

A few marks show the subject in few places. Left at that, a detector learns the floor there, and
then finds the point on that spot of floor after the subject has gone.
"""

from typing import NamedTuple, Self

import cv2
import numpy as np

from cyctrack.data.coordinates import Pixels
from cyctrack.learning.guide import Flags, Floats
from cyctrack.tracking.backdrop import Backdrop
from cyctrack.tracking.points.movers import FADED, FADED_SHARE, STANDS_OUT

REACH = 2
"""Working pixels round a label in which its subject is looked for, as it may be on an edge."""
FEATHER = 8, 20
"""Levels from the backdrop between which a pixel goes from being ground to being subject."""

_OPACITY = np.interp(range(256), FEATHER, (0, 1)).astype(np.float32)


class Ground(NamedTuple):
    """What lies under one frame's N labels."""

    picture: Pixels
    """(H, W, 3): the backdrop."""
    standout: Floats
    """(N,) levels from it. NaN without a label, or where the backdrop may show the subject."""

    @classmethod
    def under(cls, xy: Floats, backdrop: Backdrop, standout: Pixels) -> Self:
        """For (N, 2) labels, on a frame that is (H, W) `standout` levels from the `backdrop`."""
        last = np.subtract(standout.shape[::-1], 1)
        x, y = np.nan_to_num(xy).astype(int).clip(0, last).T
        nearby = cv2.dilate(standout, np.ones((2 * REACH + 1,) * 2))[y, x]
        known = backdrop.known[y, x] & np.isfinite(xy[:, 0])
        return cls(backdrop.picture, np.where(known, nearby, np.nan).astype(np.float32))

    @property
    def lifted(self) -> Flags:
        """(N,): whether each point is on something that moves over it."""
        return self.standout > FEATHER[1]

    def holds(self, marked: Floats) -> Flags:
        """(N,): whether each label is left behind on it, though its marks stood out by `marked`."""
        return (marked > STANDS_OUT) & (self.standout < np.minimum(FADED, FADED_SHARE * marked))


def reground(picture: Pixels, standout: Pixels, ground: Pixels) -> Pixels:
    """Lay what stands out in `picture`, by (H, W) levels, over another `ground`."""
    opacity = cv2.LUT(cv2.dilate(standout, np.ones((3, 3))), _OPACITY)
    return np.asarray(cv2.blendLinear(picture, ground, opacity, 1 - opacity), np.uint8)
