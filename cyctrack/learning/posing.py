"""How far a subject turns and grows, as the ties between its points show.

Turning crops by any angle helps a view from above, and ruins one from the side. Limbs swing and
stretch in both, so only what the ties do together counts. Places are complex, or NaN if unknown.
"""

import numpy as np
from numpy.typing import NDArray

from cyctrack.learning.guide import Floats

Places = NDArray[np.complex64]
MIN_TURN, FREE_TURN = 0.26, 1.0
"""Radians. A subject that is expected to turn by the second can face any way, as from above."""
MIN_ZOOM, MAX_ZOOM = 0.12, 0.8
"""Logarithms of scale."""
FORESIGHT, GROWTH = 1.5, 3.0
"""The subject is expected to turn, and to grow, this many times as much as the labels show. One
that comes nearer at a steady pace grows ever faster."""
STRETCHED = 0.25
"""The logarithm of its length beyond which a tie is bent, or has one end on something else."""
AHEAD, SIDEWAYS = 0.45, (0.9, 2.25)
"""Radians from a tie's usual direction. Limbs that cross reverse a tie, but not by way of these."""
OFTEN = 0.06
"""The share of its frames that the mean tie must spend sideways."""


def _half_range(values: Floats) -> float:
    return float(np.ptp(np.nanpercentile(values, [2, 98])) / 2)


def _goes_sideways(offsets: Places, labelled: Places, ties: NDArray[np.int64]) -> bool:
    """Whether (E, T) `offsets` often turn from the `labelled` ones, and no tie beside stays."""
    stretch = np.abs(offsets) / (np.nanmean(np.abs(labelled), 1, keepdims=True) + 1e-6)
    holds = np.abs(np.log(stretch + 1e-6)) < STRETCHED
    angle = np.abs(np.angle(offsets * np.nanmean(labelled, 1, keepdims=True).conj()))
    beside = (ties[:, None, :, None] == ties[None, :, None]).any((2, 3))
    ahead = beside @ (holds & (angle < AHEAD))
    sideways = holds & (angle > SIDEWAYS[0]) & (angle < SIDEWAYS[1]) & ~ahead
    return bool(np.mean(sideways.sum(1) / holds.sum(1).clip(min=1)) > OFTEN)


def change_of(labels: Places, ties: NDArray[np.int64], rough: Places | None) -> Floats:
    """Radians either way, and the logarithm of the zoom, from (N, T) `labels` and (E, 2) `ties`.

    Labels end where the subject turns away from its marks. `rough` positions show it turn on.
    """
    if not len(ties):
        return np.array([MIN_TURN, MIN_ZOOM], np.float32)
    offsets = labels[ties[:, 1]] - labels[ties[:, 0]]
    angles = np.angle(offsets * np.nanmean(offsets, 1, keepdims=True).conj())
    turn = float(np.percentile([_half_range(each) for each in angles], 30))
    seen = offsets if rough is None else rough[ties[:, 1]] - rough[ties[:, 0]]
    if FORESIGHT * turn > FREE_TURN or _goes_sideways(seen, offsets, ties):
        turn = np.pi
    sizes = np.log(np.abs(offsets) + 1)
    sizes -= np.nanmedian(sizes, 1, keepdims=True)
    known = np.isfinite(sizes).sum(0)
    zoom = _half_range(np.nanmedian(sizes[:, 2 * known > known.max()], 0))
    return np.array([max(turn, MIN_TURN), np.clip(GROWTH * zoom, MIN_ZOOM, MAX_ZOOM)], np.float32)
