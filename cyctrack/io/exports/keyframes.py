"""Animated values as Nuke and After Effects write them."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError

NEEDS_RATE = "After Effects keyframes need a frame rate, and the source has none: give --fps"


def nuke_frame(result: TrackResult) -> int:
    """Nuke's number for the result's first frame. It counts a movie's frames from 1."""
    return int(result.frames[0]) + (1 if result.first_number is None else result.first_number)


def nuke_curve(first: int, values: NDArray[Any], kind: str = "") -> str:
    keys = " ".join(f"{value:.7g}" for value in values.astype(float).tolist())
    return f"{{curve {kind}x{first} {keys}}}"


def keyframe_text(
    result: TrackResult, properties: Iterable[tuple[str, int, NDArray[Any]]]
) -> Iterator[str]:
    """Text to paste onto a layer. Each property has a heading, a first index and (T, 2) pixels."""
    if math.isnan(rate := result.frame_rate) and len(result.frames) > 1:
        raise InputError(NEEDS_RATE)
    header = {
        "Units Per Second": np.nan_to_num(rate, nan=1),
        "Source Width": result.size[0],
        "Source Height": result.size[1],
        "Source Pixel Aspect Ratio": result.pixel_aspect,
        "Comp Pixel Aspect Ratio": result.pixel_aspect,
    }
    # After Effects takes pasted text for keyframes only if its lines end as on Windows.
    yield "Adobe After Effects 6.0 Keyframe Data\r\n\r\n"
    yield from (f"\t{key}\t{value:.5g}\r\n" for key, value in header.items())
    # Keys sit at their true times, so that footage of variable rate stays aligned.
    elapsed = np.nan_to_num(result.times * rate, nan=result.frames[0])
    frames = (elapsed + (result.first_number or 0)).round(2).tolist()
    for heading, first, track in properties:
        yield f"\r\n{heading}\r\n\tFrame\tX pixels\tY pixels\t\r\n"
        keys = zip(frames[first : first + len(track)], track.tolist(), strict=True)
        yield "".join(f"\t{frame:.10g}\t{x:.3f}\t{y:.3f}\t\r\n" for frame, (x, y) in keys)
    yield "\r\nEnd of Keyframe Data\r\n"
