"""`plane`: a flat surface followed through a video, both ways from its marked frame."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from cyctrack.data.tracks import VISIBLE_ABOVE
from cyctrack.errors import InputError
from cyctrack.io.video.opening import VideoLike, open_video
from cyctrack.io.video.source import DamagedVideoError, Frames, Video
from cyctrack.measuring.geometry import fit_homography, is_convex
from cyctrack.measuring.planes.follower import Placed, PlaneFollower
from cyctrack.measuring.planes.pyramid import Pyramid
from cyctrack.measuring.planes.result import PlaneResult
from cyctrack.measuring.planes.surface import Surface
from cyctrack.measuring.units import Floats, Listed, parse
from cyctrack.parallel import in_background

MAX_OVERHANG = 10
"""Picture sizes by which a marked corner may lie outside the picture."""
EVEN_ODDS = 1.5
"""A corner's standard error, in pixels, at which it is as likely as not to need a look."""
UNANCHORED = 0.85
"""The most confidence where only the last frame vouches for the plane, so that it may drift."""


def _checked_corners(corners: Listed, video: Video) -> Floats:
    xy = parse("--corners", corners, "X1,Y1,X2,Y2,X3,Y3,X4,Y4")[0].reshape(4, 2)
    if abs(xy).max() > MAX_OVERHANG * max(video.size):
        raise InputError(f"--corners: are far outside the {video.size[0]}x{video.size[1]} frame")
    if not is_convex(xy):
        raise InputError(
            "--corners: must go round a convex shape in order, as in top left, top right, "
            "bottom right, bottom left"
        )
    return xy


def _result(
    video: Video, corners: Floats, marked: int, placed: dict[int, Placed | None]
) -> PlaneResult:
    frames = np.array(sorted(placed))
    found = np.array([placed[frame] is not None for frame in frames.tolist()])
    seen = [place for frame in frames.tolist() if (place := placed[frame])]
    homographies, confidence = np.zeros((len(frames), 3, 3)), np.zeros((4, len(frames)))
    homographies[found] = [place.homography / abs(place.homography[2, 2]) for place in seen]
    # A corner that has passed behind the camera keeps the place that a corner pin needs.
    mapped = np.insert(corners, 2, 1, axis=1) @ homographies[found].swapaxes(1, 2)
    series = (mapped[..., :2] / mapped[..., 2:]).reshape(-1, 8).T
    tracks = np.stack([np.interp(frames, frames[found], each) for each in series], 1).reshape(
        -1, 4, 2
    )
    for lost in np.flatnonzero(~found):
        guess = fit_homography(corners, tracks[lost])
        homographies[lost] = guess / abs(guess[2, 2])
    errors = np.nan_to_num([place.error for place in seen], nan=np.inf)
    ceiling = np.where([[place.anchored] for place in seen], 1, UNANCHORED)
    confidence[:, found] = np.minimum(1 / (1 + (errors / EVEN_ODDS) ** 2), ceiling).T
    confidence *= ((tracks >= 0) & (tracks <= video.size)).all(2).T
    return PlaneResult(
        tracks=tracks.swapaxes(0, 1).astype(np.float32),
        visible=confidence > VISIBLE_ABOVE,
        confidence=confidence.astype(np.float32),
        ids=np.array([f"corner{number}" for number in (1, 2, 3, 4)]),
        queries=np.insert(corners, 0, marked, axis=1).astype(np.float32),
        frames=frames,
        times=video.times(int(frames[0]), int(frames[-1]) + 1),
        size=video.size,
        pixel_aspect=float(video.pixel_aspect),
        first_number=video.first_number,
        homographies=homographies,
        found=found,
    )


def plane(
    video: VideoLike,
    corners: Listed,
    frame: int | None = None,
    *,
    start: int = 0,
    end: int | None = None,
    fps: float | None = None,
    advance: Callable[[], None] = lambda: None,
) -> PlaneResult:
    """Follow a flat surface through a video, forward and backward from `frame`.

    Args:
        video: A file, a folder of images, or a uint8 array of (T, H, W, 3).
        corners: Four of `x, y`, in order round the surface. They may be covered or out of view.
        frame: The frame on which the corners are given. By default, `start`.
        start: The first frame to track.
        end: The last frame to track.
        fps: The frame rate, for a source without timestamps or with wrong ones.
        advance: Called after each frame.

    Raises:
        InputError: An argument or file cannot be used. If the video is damaged after `frame`, this
            is a `DamagedVideoError`, whose `result` holds the plane up to the damage.
    """
    source, marked = open_video(video, fps), start if frame is None else frame
    source.check_range(start, end, marked)
    xy = _checked_corners(corners, source)
    surface = Surface(Pyramid(source.frame(marked).luma()), xy)
    placed: dict[int, Placed | None] = {marked: Placed(np.eye(3), np.zeros(4), True)}

    def follow(frames: Frames) -> None:
        follower = PlaneFollower(surface)
        with closing(frames), in_background((each.index, each.luma()) for each in frames) as lumas:
            for index, luma in lumas:
                placed[index] = follower.step(Pyramid(luma))
                advance()

    if marked > start:
        follow(source.frames_backward(start, marked))
    try:
        if marked != end:
            follow(source.frames(marked + 1, None if end is None else end + 1))
    except DamagedVideoError as damage:
        damage.result = _result(source, xy, marked, placed).made_from(video)
        raise
    return _result(source, xy, marked, placed).made_from(video)
