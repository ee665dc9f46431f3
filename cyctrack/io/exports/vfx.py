"""Tracks for Nuke, After Effects and Blender."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.tracks import TrackResult
from cyctrack.io.exports.keyframes import keyframe_text, nuke_curve, nuke_frame
from cyctrack.io.text import printable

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


def _lives(
    result: TrackResult,
) -> Iterator[tuple[str, int, NDArray[Any], NDArray[Any], NDArray[Any]]]:
    """Each point's name, first index into the frames, track, visibility and confidence.

    These tools hold a track's last key, so one that begins or ends midway gets a hidden key there.
    They have no NaN, so frames that a stopped run never reached hold the query.
    """
    points = zip(result.ids.tolist(), result.queries[:, 1:], result.lives(), strict=True)
    for name, query, (life, track, visible, confidence) in points:
        ends = int(life.start > 0), int(life.stop < len(result.frames))
        track = np.pad(np.where(np.isnan(track), query, track), [ends, (0, 0)], "edge")
        yield name, life.start - ends[0], track, np.pad(visible, ends), np.pad(confidence, ends)


def nuke_script(result: TrackResult) -> Iterator[str]:
    """A Tracker4 node. Nuke counts y upward."""
    first = nuke_frame(result)
    yield f"Tracker4 {{\n tracks {{ {{ 1 {len(NUKE_COLUMNS)} {len(result.ids)} }}\n{{"
    for layout, column in NUKE_COLUMNS:
        yield f" {{ {layout} {column} {'e' if column == 'enable' else column} 1 }}\n"
    yield "}\n{\n"
    zero = nuke_curve(first, np.zeros(1), "K ")
    for name, index, track, visible, confidence in _lives(result):
        curve = partial(nuke_curve, first + index)
        quoted = re.sub(r'[\\"\[\]{}$]', r"\\\g<0>", printable(name))
        x, y = track.T
        yield (
            f' {{ {curve(visible, "K ")} "{quoted}" {curve(x)} '
            f"{curve(result.size[1] - y)} {zero} {zero} 1 0 0 "
            f"{curve(1 - confidence)} "
            f"0 1 -16 -16 16 16 -16 -16 16 16 {'{} ' * 11}}}\n"
        )
    yield f"}}\n}}\n reference_frame {first}\n name cyctrack\n}}\n"


def after_effects_keyframes(result: TrackResult) -> Iterator[str]:
    """Motion-tracker keyframes to paste onto a layer. The format has no place for names."""
    properties = (
        (f"Motion Trackers\tTracker #1\tTrack Point #{point}\t{attribute}", index, track)
        for point, (_, index, track, _, _) in enumerate(_lives(result), 1)
        for attribute in ("Feature Center", "Attach Point")
    )
    return keyframe_text(result, properties)


def blender_script(result: TrackResult) -> Iterator[str]:
    """A script that adds the tracks to a movie clip, with hidden markers disabled."""
    yield BLENDER_SCRIPT
    if result.first_number is not None:
        # Markers count from the clip's own first picture, wherever that lies in the scene.
        yield f"clip.frame_start = {result.first_number}\n"
    for name, index, track, visible, _ in _lives(result):
        x, y = (track / np.array(result.size)).T
        markers = np.column_stack([x, 1 - y, visible]).round(7).tolist()
        yield f"add({name!a}, {int(result.frames[index]) + 1}, {markers})\n"
