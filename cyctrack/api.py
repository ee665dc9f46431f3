"""The library's three calls: `track`, `flow` and `segment`."""

import os
from collections.abc import Generator, Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from cyctrack.data.coordinates import Box
from cyctrack.data.marks import Queries, marks_from_rows
from cyctrack.data.tracks import TrackResult
from cyctrack.io.exports.flow_files import FlowField
from cyctrack.io.exports.mask_files import Segmented
from cyctrack.io.points.reading import read_marks
from cyctrack.io.video.opening import VideoLike, open_video
from cyctrack.io.video.source import DamagedVideoError
from cyctrack.model.weights import WeightsLike, as_network
from cyctrack.tracking.dense import DenseFlow
from cyctrack.tracking.masks import segment_video
from cyctrack.tracking.presets import Preset, get_preset
from cyctrack.tracking.views import Viewer
from cyctrack.tracking.workspace import Workspace


def track(
    video: VideoLike,
    points: str | os.PathLike[str] | ArrayLike,
    weights: WeightsLike = None,
    preset: str | Preset = "default",
    device: str | None = None,
    fps: float | None = None,
    *,
    start: int = 0,
    end: int | None = None,
    frame: int | None = None,
    resolution: int | None = None,
    crop: Box | None = None,
) -> TrackResult:
    """Follow points through a video, forward and backward from their frames.

    Args:
        video: A file, a folder of images, or a uint8 array of (T, H, W, 3).
        points: A point file, or rows of `x, y` or `frame, x, y` in the video's pixels.
        weights: A weights file, or a network from `load_weights`. By default, the shipped one.
        preset: "fast", "default" or "best".
        device: "cpu", "cuda", "cuda:N" or "mps". By default, a usable CUDA card, or else the CPU.
        fps: The frame rate, for a source without timestamps or with wrong ones.
        start: The first frame to track.
        end: The last frame to track.
        frame: The frame of points that state none. By default, `start`.
        resolution: The short side of the frame that the network sees.
        crop: Left, top, width and height of the only region to look at.

    Raises:
        InputError: An argument or file cannot be used. If the video is damaged midway, this is a
            `DamagedVideoError`, whose `result` holds the tracks up to the damage.
    """
    source, settings = open_video(video, fps), get_preset(preset)
    if isinstance(points, str | os.PathLike):
        marks = read_marks(Path(points), source.size, frame is not None, video=source.name)
    else:
        marks = list(marks_from_rows(points))
    queries = Queries.from_marks(marks, start if frame is None else frame)
    network = as_network(weights, device)
    workspace = Workspace(
        source, queries, network, settings, start=start, end=end, resolution=resolution, crop=crop
    )
    try:
        return workspace.run().made_from(video, points, weights)
    except DamagedVideoError as damage:
        damage.result = damage.result and damage.result.made_from(video, points, weights)
        raise


def flow(
    video: VideoLike,
    source: int | None = None,
    weights: WeightsLike = None,
    preset: str | Preset = "default",
    device: str | None = None,
    *,
    start: int = 0,
    end: int | None = None,
    resolution: int | None = None,
) -> Generator[FlowField, None, None]:
    """Yield every pixel's flow and visibility, from each frame to the next.

    With `source`, go from that frame to each other one: the earlier ones, nearest first, and then
    the later ones. The other arguments are those of `track`.
    """
    footage = open_video(video)
    footage.check_range(start, end, source)
    dense = DenseFlow(as_network(weights, device), get_preset(preset), footage.size, resolution)
    return dense.fields(footage, source, start, None if end is None else end + 1)


def segment(
    video: VideoLike,
    masks: ArrayLike | Mapping[int, ArrayLike],
    weights: WeightsLike = None,
    preset: str | Preset = "default",
    device: str | None = None,
    *,
    start: int = 0,
    end: int | None = None,
    resolution: int | None = None,
) -> Generator[Segmented, None, None]:
    """Yield each frame's (H, W) labels, carried from the given ones; 0 is background.

    `masks` is the (H, W) labels of frame `start`, or a mapping from frames to labels, where later
    frames add or correct objects. Frames before the first mask come first, nearest first. The
    other arguments are those of `track`.
    """
    footage = open_video(video)
    given = masks if isinstance(masks, Mapping) else {start: masks}
    for frame in given:
        footage.check_range(start, end, frame)
    viewer = Viewer(as_network(weights, device), get_preset(preset), footage.size, resolution)
    return segment_video(footage, given, viewer, start, None if end is None else end + 1)
