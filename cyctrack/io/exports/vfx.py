"""Tracks for Nuke, After Effects and Blender."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.io.text import printable

NEEDS_RATE = "After Effects keyframes need a frame rate, and the source has none: give --fps"
NUKE_COLUMNS = [
    ("5 1 20", "enable"),
    ("3 1 75", "name"),
    *(("2 1 58", f"track_{axis}") for axis in "xy"),
    *(("2 1 63", f"offset_{axis}") for axis in "xy"),
    *(("4 1 27", use) for use in "TRS"),
    ("2 0 45", "error"),
    *(("1 1 0", f"error_{bound}") for bound in ("min", "max")),
    *(("1 1 0", f"{box}_{side}") for box in ("pattern", "search") for side in "xyrt"),
    ("2 1 0", "key_track"),
    *(("2 1 0", f"key_{box}_{side}") for box in ("search", "track") for side in "xyrt"),
    *(("2 1 0", f"key_centre_offset_{axis}") for axis in "xy"),
]
"""Type, visibility and width, then the name, of each column of a Tracker4 node's table."""

BLENDER_SCRIPT = """\
# Open the footage in the Movie Clip Editor, then run this in Blender's Text Editor.
import bpy

if not bpy.data.movieclips:
    raise RuntimeError("Open the footage in the Movie Clip Editor first.")
clips = [area.spaces.active.clip for screen in bpy.data.screens for area in screen.areas
         if area.type == "CLIP_EDITOR" and area.spaces.active.clip]
clip = clips[0] if clips else bpy.data.movieclips[-1]


def add(name, first_frame, markers):
    track = clip.tracking.tracks.new(name=name, frame=first_frame)
    for frame, (x, y, visible) in enumerate(markers, first_frame):
        marker = track.markers.find_frame(frame) or track.markers.insert_frame(frame, co=(x, y))
        marker.co, marker.mute = (x, y), not visible


"""


def _positions(result: TrackResult) -> NDArray[np.float32]:
    """These tools have no NaN, so frames that a stopped run never reached hold the query."""
    return np.where(np.isnan(result.tracks), result.queries[:, None, 1:], result.tracks)


def nuke_script(result: TrackResult) -> Iterator[str]:
    """A Tracker4 node. Nuke counts a movie's frames from 1, and y upward."""
    first = int(result.frames[0]) + (1 if result.first_number is None else result.first_number)

    def curve(values: NDArray[Any], kind: str = "") -> str:
        keys = " ".join(f"{value:.7g}" for value in values.astype(float).tolist())
        return f"{{curve {kind}x{first} {keys}}}"

    yield f"Tracker4 {{\n tracks {{ {{ 1 {len(NUKE_COLUMNS)} {len(result.ids)} }}\n{{"
    for layout, column in NUKE_COLUMNS:
        yield f" {{ {layout} {column} {'e' if column == 'enable' else column} 1 }}\n"
    yield "}\n{\n"
    zero = curve(np.zeros(1), "K ")
    for point, (name, track) in enumerate(
        zip(result.ids.tolist(), _positions(result), strict=True)
    ):
        quoted = re.sub(r'[\\"\[\]{}$]', r"\\\g<0>", printable(name))
        x, y = track.T
        yield (
            f' {{ {curve(result.visible[point], "K ")} "{quoted}" {curve(x)} '
            f"{curve(result.size[1] - y)} {zero} {zero} 1 0 0 "
            f"{curve(1 - result.confidence[point])} "
            f"0 1 -16 -16 16 16 -16 -16 16 16 {'{} ' * 11}}}\n"
        )
    yield f"}}\n}}\n reference_frame {first}\n name cyctrack\n}}\n"


def after_effects_keyframes(result: TrackResult) -> Iterator[str]:
    """Motion-tracker keyframes to paste onto a layer. The format has no place for names."""
    # After Effects takes pasted text for keyframes only if its lines end as on Windows.
    return (lines.replace("\n", "\r\n") for lines in _keyframe_lines(result))


def _keyframe_lines(result: TrackResult) -> Iterator[str]:
    if math.isnan(result.frame_rate) and len(result.frames) > 1:
        raise InputError(NEEDS_RATE)
    header = {
        "Units Per Second": np.nan_to_num(result.frame_rate, nan=1),
        "Source Width": result.size[0],
        "Source Height": result.size[1],
        "Source Pixel Aspect Ratio": result.pixel_aspect,
        "Comp Pixel Aspect Ratio": result.pixel_aspect,
    }
    yield "Adobe After Effects 6.0 Keyframe Data\n\n"
    yield from (f"\t{key}\t{value:.5g}\n" for key, value in header.items())
    # Keys sit at their true times, so that footage of variable rate stays aligned.
    elapsed = np.nan_to_num(result.times * result.frame_rate, nan=result.frames[0])
    frames = (elapsed + (result.first_number or 0)).round(2).tolist()
    for point, track in enumerate(_positions(result), 1):
        for attribute in ("Feature Center", "Attach Point"):
            yield f"\nMotion Trackers\tTracker #1\tTrack Point #{point}\t{attribute}\n"
            yield "\tFrame\tX pixels\tY pixels\t\n"
            keys = zip(frames, track.tolist(), strict=True)
            yield "".join(f"\t{frame:.10g}\t{x:.3f}\t{y:.3f}\t\n" for frame, (x, y) in keys)
    yield "\nEnd of Keyframe Data\n"


def blender_script(result: TrackResult) -> Iterator[str]:
    """A script that adds the tracks to a movie clip, with hidden markers disabled."""
    yield BLENDER_SCRIPT
    if result.first_number is not None:
        # Markers count from the clip's own first picture, wherever that lies in the scene.
        yield f"clip.frame_start = {result.first_number}\n"
    for point, (name, track) in enumerate(
        zip(result.ids.tolist(), _positions(result), strict=True)
    ):
        x, y = (track / np.array(result.size)).T
        markers = np.column_stack([x, 1 - y, result.visible[point]]).round(7).tolist()
        yield f"add({name!a}, {int(result.frames[0]) + 1}, {markers})\n"
