"""`measure`: tracks as positions, speeds, distances and angles in real units."""

import csv
import math
import os
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.io.video.source import check_fps
from cyctrack.measuring.angles import count_turns, signed_angle
from cyctrack.measuring.calibration import PIXELS, calibrate
from cyctrack.measuring.geometry import transform
from cyctrack.measuring.measurements import Measurements
from cyctrack.measuring.smoothing import smooth_motion
from cyctrack.measuring.steadying import MAX_REFERENCES, steady
from cyctrack.measuring.units import Floats, Listed

MAX_SAMPLES = 20_000_000
"""Points times frames: ten hours of 18 body parts at 30 frames/s, in about 2 GB."""
MIN_CUTOFF = 1e-5
"""Cycles per frame. Below it, rounding spoils the smoothing."""
NOT_STILL = 2.0
"""RMS pixels by which a reference point may move against the others without remark."""


def _load(tracks: TrackResult | str | os.PathLike[str]) -> TrackResult:
    if isinstance(tracks, TrackResult):
        return tracks
    if Path(tracks).suffix.lower() == ".csv":
        raise InputError(
            f"{tracks}: a CSV has neither the picture's size nor its pixels' shape; "
            "give the .npz from `cyctrack track`"
        )
    return TrackResult.load(Path(tracks)).made_from(tracks)


def _times(result: TrackResult, fps: float | None) -> Floats:
    check_fps(fps)
    if fps:
        return np.asarray(result.frames / fps, np.float64)
    if not np.isfinite(result.times).all():
        raise InputError("these tracks have no timestamps, so give the frame rate with --fps")
    for frame in result.frames[1:][np.diff(result.times) <= 0][:1]:
        raise InputError(f"time does not advance at frame {frame}; give the frame rate with --fps")
    return result.times


def _find(option: str, names: Listed, ids: list[str], *counts: int) -> list[int]:
    """The indices of points named as `A,B`, or in a sequence."""
    given = next(csv.reader([names], skipinitialspace=True)) if isinstance(names, str) else names
    wanted = [unicodedata.normalize("NFC", str(name)) for name in given]
    if len(set(wanted)) < len(wanted) or (counts and len(wanted) not in counts):
        number = " or ".join(map(str, counts)) + " " * bool(counts)
        raise InputError(
            f"{option} {','.join(wanted)}: expected the ids of {number}different points"
        )
    for name in wanted:
        if name not in ids:
            shown = ids if len(ids) <= 12 else [*get_close_matches(name, ids, 6, 0), "..."]
            raise InputError(f"{option}: there is no point '{name}'; there are {', '.join(shown)}")
    return [ids.index(name) for name in wanted]


def _without_camera(
    result: TrackResult, xy: Floats, still: list[int], frame: int | None, notes: list[str]
) -> Floats:
    """(N, T, 2) as the camera of `frame` would have seen it."""
    if len(still) > MAX_REFERENCES:
        raise InputError(f"--reference: {len(still)} points are past the limit of {MAX_REFERENCES}")
    frame = int(result.queries[still, 0].min()) if frame is None else frame
    anchor = np.flatnonzero(result.frames == frame)
    if not np.isfinite(xy[still][:, anchor]).any():
        raise InputError(f"no reference point is tracked on frame {frame}; give another --frame")
    square = xy.swapaxes(0, 1) * (result.pixel_aspect, 1)
    camera = steady(square[:, still], int(anchor[0]))
    notes.append(f"The camera's {camera.model} is taken out: positions are as on frame {frame}.")
    if lost := int(np.isnan(camera.maps[:, 0, 0]).sum()):
        notes.append(f"{lost} frames are empty, as too few reference points are seen on them.")
    if camera.model == "perspective" and len(still) == 4:
        notes.append("Any four points fit a perspective; a fifth would show if one of them moves.")
    if camera.misfit.max() > NOT_STILL:
        notes.append(
            f"The reference points disagree: '{result.ids[still[camera.misfit.argmax()]]}' moves "
            f"by {camera.misfit.max():.1f} px against the others."
        )
    return np.asarray(transform(camera.maps, square) / (result.pixel_aspect, 1)).swapaxes(0, 1)


def measure(
    tracks: TrackResult | str | os.PathLike[str],
    *,
    scale: Listed | None = None,
    plane: Listed | None = None,
    known: Sequence[Listed] = (),
    origin: Listed | None = None,
    axis: Listed | float | None = None,
    unit: str | None = None,
    distances: Sequence[Listed] = (),
    angles: Sequence[Listed] = (),
    turns: bool = False,
    reference: Listed = (),
    frame: int | None = None,
    smooth: float | None = None,
    min_confidence: float = 0,
    fps: float | None = None,
) -> Measurements:
    """Turn tracks into motion. Lists may also be text, as on the command line.

    Args:
        tracks: A result, or its NPZ file.
        scale: `(x1, y1, x2, y2, "1.5m")`: two places in the picture, and the length between them.
            Then y points up, from the picture's bottom-left corner.
        plane: `(x1, y1, ..., x4, y4, "2m", "1m")`: a rectangle seen at an angle, with its width and
            height. From the first corner, x runs to the second and y to the fourth.
        known: Four or more of `(x, y, "2m", "0.5m")`: places on a plane, and where they truly are.
        origin: The place in the picture that becomes (0, 0).
        axis: A place in the picture on the positive x axis, or that axis's tilt in degrees.
        unit: The unit to report in. By default, that of the given length.
        distances: Pairs of ids.
        angles: Three ids for the angle at the second, 0 to 180, or two for a direction.
        turns: Give angles a sign, and let them count whole turns.
        reference: Ids of points that stand still, by which the camera's motion is taken out.
        frame: With `reference`, the frame on which places in the picture were read. By default,
            the one on which the first of those points was marked.
        smooth: The cutoff in Hz, or 0 for none. By default, chosen from each point's track.
        min_confidence: Treat frames with less confidence as hidden.
        fps: The frame rate, for tracks without timestamps or with wrong ones.
    """
    result = _load(tracks)
    ids, times = result.ids.tolist(), _times(result, fps)
    if len(ids) * len(times) > MAX_SAMPLES:
        raise InputError(
            f"{len(ids):,} points over {len(times):,} frames are past the limit of "
            f"{MAX_SAMPLES:,} points x frames that can be measured"
        )
    if smooth and not (smooth > 0 and smooth * np.ptp(times) >= MIN_CUTOFF * (len(times) - 1)):
        raise InputError(f"--smooth {smooth:g}: is too low for a cutoff in Hz; 0 is no smoothing")
    if not 0 <= min_confidence <= 1:
        raise InputError(f"--min-confidence {min_confidence:g}: must be from 0 to 1")
    calibration = calibrate(
        result.size,
        result.pixel_aspect,
        scale=scale,
        plane=plane,
        known=known,
        origin=origin,
        axis=axis,
        unit=unit,
    )
    pairs = [_find("--distance", names, ids, 2) for names in distances]
    corners = [_find("--angle", names, ids, 2, 3) for names in angles]
    still = _find("--reference", reference, ids)
    if frame is not None and not still:
        raise InputError("--frame says where a moving camera stood, so it needs --reference")

    notes = []
    if calibration.unit == PIXELS and result.pixel_aspect != 1:
        notes.append(f"A px is a pixel's height: x is stretched by {result.pixel_aspect:.4g}.")
    seen = result.visible & (result.confidence >= min_confidence)
    xy: Floats = np.where(seen[..., None], result.tracks.astype(np.float64), np.nan)
    if still:
        xy = _without_camera(result, xy, still, frame, notes)
    position, velocity, acceleration = np.empty((3, *xy.shape))
    cutoff = np.empty(len(ids))
    for point, track in enumerate(xy):
        world = transform(calibration.matrix, track)
        placed = track[np.isfinite(world[:, 0])]
        pixel = calibration.pixel_length(placed) if len(placed) else math.nan
        motion = smooth_motion(times, world, smooth, pixel)
        position[point], velocity[point], acceleration[point], cutoff[point] = motion

    def named(points: list[int]) -> tuple[str, ...]:
        return tuple(ids[point] for point in points)

    lengths = {named(pair): np.hypot(*np.subtract(*position[pair]).T) for pair in pairs}
    degrees = {}
    for points in corners:
        angle = signed_angle(position[points])
        if turns:
            angle, gaps = count_turns(times, angle)
            if gaps:
                notes.append(
                    f"Angle {','.join(named(points))}: whole turns during {gaps} hidden "
                    "stretches are inferred from its speed on both sides."
                )
        degrees[named(points)] = angle if turns or len(points) == 2 else abs(angle)
    return Measurements(
        ids=ids,
        frames=result.frames,
        times=times,
        unit=calibration.unit,
        position=position,
        velocity=velocity,
        acceleration=acceleration,
        cutoff=cutoff,
        distances=lengths,
        angles=degrees,
        notes=notes,
        inputs=result.inputs,
    )
