"""The tracker's settings, and the three presets that trade its speed against accuracy."""

import math
from dataclasses import dataclass
from typing import Literal

from cyctrack.data.coordinates import Size
from cyctrack.errors import InputError

MAX_ENLARGEMENT = 2.0
"""Enlarging a frame lets the network see finer detail, up to about this factor."""
MAX_WORKING_PIXELS = 3840 * 2160
MAX_ACCOMPANIED = 10_000
"""Points with neighbours, which take a quarter of a megabyte each."""


@dataclass(frozen=True)
class Matching:
    """How templates are matched. Lengths are working pixels, and scores are log odds."""

    easy_above: float = 5.0
    """A point that scores this, now and when last examined, needs only its latest template."""
    easy_frames: int = 3
    """It is examined in full again after this many such frames."""
    locating_steps: int = 2
    """Further point-head steps, from each start, for a point that one step did not settle."""
    refresh_periods: tuple[int, ...] = (1, 6)
    """Frames between renewals of each template but the mark's, which is never renewed."""
    agreement: float = 3.0
    """Templates whose answers lie further than this from the leading one are outvoted."""
    consensus: float = 0.7
    """How far a point's score leans from its best template's towards the mean of them all."""
    refind_margin: float = 1.8
    """Extra evidence that a hidden point needs: it gets many chances to meet a look-alike."""
    caution: float = 0.4
    """Taken off the best single template's score, which is the best of several and so flatters."""


@dataclass(frozen=True)
class Preset:
    side: int
    """The working frame has the area of a square of this side."""
    matching: Matching = Matching()
    subpixel_above: float = 1.0
    """The sub-pixel step runs on sources that are reduced by more than this factor."""
    return_trips: bool = True
    """Whether tracks are checked by following them back. Without, fewer positions are sure."""
    glides: Literal["never", "if easy", "always"] = "if easy"
    """When a point spares the network on every second frame, and only aligns its patch."""
    turns: bool = True
    """Whether each point's rotation is carried, and its mark turned to suit."""
    neighbours: bool = False
    """Whether each point's neighbours are followed too, and vote on it."""
    dense_side: int = 512
    """Like `side`, for dense flow of frames larger than that. Small ones grow to half of it."""
    dense_iterations: int = 3
    variational_warps: int = 2
    """Rounds of pixel-level refinement of dense flow at each scale. 0 leaves it out."""

    def check_points(self, count: int) -> None:
        if self.neighbours and count > MAX_ACCOMPANIED:
            raise InputError(
                f"{count:,} points are past the best preset's limit of {MAX_ACCOMPANIED:,}; "
                "use the default preset, or track them in parts"
            )

    def working_size(self, size: Size, resolution: int | None = None) -> Size:
        """The size at which the network sees a frame, aspect kept; `resolution` is a short side."""
        scale = min(self.side / math.sqrt(size[0] * size[1]), MAX_ENLARGEMENT)
        if resolution is not None:
            scale = resolution / min(size)
            if resolution < 16 or size[0] * size[1] * scale**2 > MAX_WORKING_PIXELS:
                raise InputError(
                    f"resolution {resolution} is out of range: from 16 up to a 4K frame"
                )
        return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


PRESETS = {
    "fast": Preset(
        side=224,
        subpixel_above=1.5,
        return_trips=False,
        glides="always",
        turns=False,
        matching=Matching(
            easy_above=6,
            locating_steps=1,
            consensus=0.5,
            refind_margin=1,
            caution=0,
        ),
        dense_side=384,
        dense_iterations=2,
        variational_warps=0,
    ),
    "default": Preset(side=384),
    "best": Preset(
        side=512,
        matching=Matching(easy_frames=0, agreement=4.5),
        glides="never",
        neighbours=True,
        dense_side=900,
        dense_iterations=4,
        variational_warps=4,
    ),
}


def get_preset(preset: str | Preset) -> Preset:
    if isinstance(preset, Preset):
        return preset
    if preset not in PRESETS:
        raise InputError(f"unknown preset '{preset}': choose from {', '.join(PRESETS)}")
    return PRESETS[preset]
