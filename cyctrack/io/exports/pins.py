"""The four corners of a plane as a corner pin for Nuke and After Effects, or a Blender plane."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cyctrack.data.tracks import TrackResult
from cyctrack.io.exports.keyframes import keyframe_text, nuke_curve, nuke_frame
from cyctrack.io.exports.vfx import blender_script

BLENDER_PLANE = """
# Only an operator makes a plane track, from the selected tracks, and only in a clip editor.
tracks = clip.tracking.tracks[-4:]
for track in clip.tracking.tracks:
    track.select = track in tracks
window = bpy.context.window_manager.windows[0]
area = window.screen.areas[0]
kind, area.type = area.type, "CLIP_EDITOR"
area.spaces.active.clip = clip
with bpy.context.temp_override(window=window, area=area):
    bpy.ops.clip.create_plane_track()
area.type = kind

plane = clip.tracking.plane_tracks[-1]
plane.name = "cyctrack"
made = {marker.frame for marker in plane.markers}
for markers in zip(*(track.markers for track in tracks)):
    frame = markers[0].frame
    made.discard(frame)
    marker = plane.markers.find_frame(frame) or plane.markers.insert_frame(frame)
    marker.corners = [each.co[:] for each in markers]
for frame in made:
    plane.markers.delete_frame(frame)
"""


def pin_order(result: TrackResult) -> list[int]:
    """Which corners take an image's top left, top right, bottom right and bottom left.

    Clockwise corners do so as given. Others would mirror it, so they pin it upright instead.
    """
    corners = result.queries[:, 1:]
    (ax, ay), (bx, by) = corners[1:3] - corners[:2]
    if ax * by > ay * bx:
        return [0, 1, 2, 3]
    first = int(corners.sum(1).argmin())
    return [(first - step) % 4 for step in range(4)]


def nuke_pin(result: TrackResult) -> Iterator[str]:
    """A CornerPin2D node for an insert of the plate's size. It counts from the bottom left."""
    first, (width, height) = nuke_frame(result), result.size
    yield "CornerPin2D {\n"
    for number, corner in enumerate(pin_order(result)[::-1], 1):
        x, y = result.tracks[corner].T
        yield f" to{number} {{{nuke_curve(first, x)} {nuke_curve(first, height - y)}}}\n"
    for number, (x, y) in enumerate([(0, 0), (width, 0), (width, height), (0, height)], 1):
        yield f" from{number} {{{x} {y}}}\n"
    yield " name cyctrack\n}\n"


def after_effects_pin(result: TrackResult) -> Iterator[str]:
    """The Corner Pin effect's keys: upper left, upper right, lower left and lower right."""
    tracks = result.tracks[pin_order(result)][[0, 1, 3, 2]]
    heading = "Effects\tADBE Corner Pin #1\tADBE Corner Pin-{:04}"
    return keyframe_text(result, ((heading.format(n), 0, xy) for n, xy in enumerate(tracks, 1)))


def blender_plane(result: TrackResult) -> Iterator[str]:
    """A script that adds the corners' tracks and their plane track, from its bottom left."""
    order = pin_order(result)[::-1]
    rows = {name: getattr(result, name)[order] for name in ("ids", "tracks", "queries")}
    # Blender ends a plane track where any of its four markers is disabled.
    yield from blender_script(replace(result, visible=np.ones_like(result.visible), **rows))
    yield BLENDER_PLANE
