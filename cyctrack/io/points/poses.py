"""What the files of pose estimators have in common."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from cyctrack.data.marks import PIXEL_CENTRE, Mark

LIKELY = 0.6
"""DeepLabCut's default `pcutoff`. A prediction scored below it is a guess, and so is no mark."""


class Keypoint(NamedTuple):
    """One body part on one frame, with pixel centres on whole numbers. NaN means not given."""

    where: str
    x: float
    y: float
    frame: float
    name: str
    score: float


def likely_marks(keypoints: Iterable[Keypoint], tell: Callable[[str], None]) -> Iterator[Mark]:
    """A missing or unlikely position says nothing: not even that the part is hidden."""
    unlikely = 0
    for where, x, y, frame, name, score in keypoints:
        if x != x and y != y:  # NaN
            continue
        if score < LIKELY:
            unlikely += 1
        else:
            yield Mark(where, x + PIXEL_CENTRE, y + PIXEL_CENTRE, frame, name)
    if unlikely:
        tell(f"Left out {unlikely:,} predictions with a likelihood below {LIKELY}")
