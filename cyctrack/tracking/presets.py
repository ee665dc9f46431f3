"""The tracker's settings, and the three presets that trade its speed against accuracy."""

import math
from dataclasses import dataclass

from cyctrack.data.coordinates import Size
from cyctrack.errors import InputError

MAX_ENLARGEMENT = 2.0
"""Enlarging a frame lets the network see finer detail, up to about this factor."""
MAX_WORKING_PIXELS = 3840 * 2160
MAX_ACCOMPANIED = 10_000
"""Points with companions, which take a quarter of a megabyte each."""


@dataclass(frozen=True)
class Preset:
    """Lengths are in pixels of the working frame, and scores are log odds."""

    side: int
    """The working frame has the area of a square of this side."""
    subpixel_above: float = 1.0
    """The sub-pixel step runs on sources that are reduced by more than this factor."""
    easy_above: float = 5.0
    """A point that scores this, now and when last examined, needs only its latest template."""
    easy_frames: int = 3
    """It is examined in full again after this many such frames."""
    examine_every: int = 1
    """Only on one frame in this many is a point that is not easy matched with every template."""
    hopeless_below: float = -2.0
    """A hidden point whose best match scores below this stays hidden without more ado."""
    locating_steps: int = 2
    """Further point-head steps, from each start, for a point that one step did not settle.
    At 0 a hidden point's one step starts from a search at every other examination."""
    search_below: float = 1.0
    """A first step that scores below this starts a search of the whole frame."""
    fusing_steps: int = 1
    """Point-head steps with every template, from the best start."""
    refresh_periods: tuple[int, ...] = (1, 6)
    """Frames between renewals of each template but the query's, which is never renewed."""
    companions: bool = False
    """Whether each point's neighbours are followed too, and vote on it."""
    dense_side: int = 720
    """Like `side`, for dense flow of frames larger than that."""
    dense_iterations: int = 6
    variational_warps: int = 3
    """Rounds of pixel-level refinement of dense flow at each scale. 0 leaves it out."""
    agreement: float = 3.0
    """Templates whose answers lie further than this from the leading one are outvoted."""
    consensus: float = 0.7
    """How far a point's score leans from its best template's towards the mean of them all."""
    renew_above: float = 1.5
    """Below this score no template is renewed, so an occluder is not learned."""
    follow_above: float = -1.0
    """Below this score the match is ignored and the point coasts."""
    refind_margin: float = 2.0
    """Extra evidence that a hidden point needs: it gets many chances to meet a look-alike."""
    leap: float = 16.0
    """A visible point this far off course starts to need that margin; twice as far, all of it."""
    jump_penalty: float = 0.4
    """Score lost per e-fold of distance from where a point was expected."""
    jump_scale: float = 4.0
    """The distance from which that penalty bites. It grows by a pixel for each frame hidden."""
    absence_factor: float = 3.0
    """That penalty counts this many more times for a point that has left the picture."""
    velocity_gain: float = 0.7
    """Weight of the latest move in a point's velocity."""
    coasting: float = 0.94
    """Share of its velocity that a hidden point keeps each frame."""
    error_correlation: float = 0.15
    """Between successive matches. Above 0, drift is taken to build up faster than by chance."""
    query_leads_above: float = 2.0
    """With this score the query's template leads, however precise the others think they are."""
    query_margin: float = 1.0
    """A point scores at least what the query's template does, less this."""
    caution: float = 0.4
    """Taken off the best single template's score, which is the best of several and so flatters."""
    recovery: float = 0.2
    """Trust regained with each renewal, as a doubtful find keeps being confirmed."""

    def check_points(self, count: int) -> None:
        if self.companions and count > MAX_ACCOMPANIED:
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
        side=208,
        subpixel_above=1.5,
        easy_above=6,
        examine_every=2,
        locating_steps=0,
        refresh_periods=(1,),
        consensus=0.5,
        refind_margin=1,
        caution=0,
        dense_side=384,
        dense_iterations=3,
        variational_warps=0,
    ),
    "default": Preset(side=384),
    "best": Preset(
        side=512,
        easy_frames=0,
        companions=True,
        agreement=4.5,
        dense_side=900,
        variational_warps=5,
    ),
}


def get_preset(preset: str | Preset) -> Preset:
    if isinstance(preset, Preset):
        return preset
    if preset not in PRESETS:
        raise InputError(f"unknown preset '{preset}': choose from {', '.join(PRESETS)}")
    return PRESETS[preset]
