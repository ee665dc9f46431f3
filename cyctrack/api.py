"""The library's calls: `track`, `learn`, `flow` and `segment`."""

import os
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from torch import Tensor

from cyctrack.data.coordinates import Box
from cyctrack.data.marks import marks_from_rows
from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.io.exports.flow_files import FlowField
from cyctrack.io.exports.mask_files import Segmented
from cyctrack.io.points.reading import read_marks
from cyctrack.io.video.opening import VideoLike, open_video
from cyctrack.jobs import Options, Request, load, study
from cyctrack.learning.model import PointModel
from cyctrack.model.weights import WeightsLike, as_network
from cyctrack.tensors import frames_of, rows_of
from cyctrack.tracking.dense import DenseFlow
from cyctrack.tracking.masks.segmenting import segment_video
from cyctrack.tracking.presets import Preset, get_preset
from cyctrack.tracking.views import Viewer

PointsLike = str | os.PathLike[str] | ArrayLike | Tensor


def _request(
    video: VideoLike | Tensor,
    points: PointsLike | None,
    options: Options,
    fps: float | None = None,
    grid: int | None = None,
) -> Request:
    source = open_video(frames_of(video) if isinstance(video, Tensor) else video, fps)
    marks = None
    if isinstance(points, str | os.PathLike):
        marks = read_marks(Path(points), source.size, options.frame is not None, video=source.name)
    elif points is not None:
        marks = list(marks_from_rows(rows_of(points) if isinstance(points, Tensor) else points))
    return Request(source, options, marks, grid)


def track(
    video: VideoLike | Tensor,
    points: PointsLike | None = None,
    weights: WeightsLike | PointModel = None,
    preset: str | Preset = "default",
    device: str | None = None,
    fps: float | None = None,
    *,
    start: int = 0,
    end: int | None = None,
    frame: int | None = None,
    resolution: int | None = None,
    crop: Box | None = None,
    grid: int | None = None,
    auto: int | None = None,
    learn: bool = False,
    seed: int = 0,
) -> TrackResult:
    """Follow points through a video, forward and backward from their frames.

    Args:
        video: A file, a folder of images, a uint8 array of (T, H, W, 3), or a torch tensor of
            (T, C, H, W) or (1, T, C, H, W), in 0..1 or 0..255.
        points: A point file, or rows of `x, y` or `frame, x, y` in the video's pixels.
        weights: A weights file, or a network from `load_weights`. By default, the shipped one.
            A model from `learn`, or its file, finds its own points, and needs no `points`.
        preset: "fast", "default" or "best".
        device: "cpu", "cuda", "cuda:N" or "mps". By default, a usable CUDA card, or else the CPU.
        fps: The frame rate, for a source without timestamps or with wrong ones.
        start: The first frame to track.
        end: The last frame to track.
        frame: The frame of points that state none. By default, `start`.
        resolution: The short side of the frame that the network sees.
        crop: Left, top, width and height of the only region to look at.
        grid: Track a `grid` x `grid` of points as well, on `frame`.
        auto: Choose this many points, in place of `points`, and replace those that end.
        learn: Fit a detector to the marks first, and track with both it and the tracker.
        seed: Of that fitting.

    Raises:
        InputError: An argument or file cannot be used. If the video is damaged midway, this is a
            `DamagedVideoError`, whose `result` holds the tracks up to the damage.
    """
    options = Options(get_preset(preset), start, end, frame, resolution, crop, learn, seed, auto)
    job = _request(video, points, options, fps, grid).job(load(weights, device))
    deque(job.steps(), maxlen=0)
    result = job.result().made_from(video, points, weights)
    if damage := job.damage:
        damage.result = result
        raise damage
    return result


def learn(
    video: VideoLike | Tensor | Sequence[VideoLike],
    points: PointsLike | Sequence[PointsLike],
    weights: WeightsLike | PointModel = None,
    preset: str | Preset = "default",
    start: int = 0,
    end: int | None = None,
    *,
    device: str | None = None,
    frame: int | None = None,
    resolution: int | None = None,
    crop: Box | None = None,
    seed: int = 0,
) -> PointModel:
    """Learn the marked points, so that `track(other, weights=model)` finds them without marks.

    With a list of videos, `points` is a list too, with the marks of each. If `weights` is a model,
    the result is a refined copy of it. The other arguments are those of `track`.
    """
    options = Options(get_preset(preset), start, end, frame, resolution, crop, True, seed)
    pairs: list[tuple[Any, Any]] = [(video, points)]
    if isinstance(video, list | tuple):
        if not (video and isinstance(points, list | tuple) and len(points) == len(video)):
            raise InputError("with a list of videos, points must list the marks of each of them")
        pairs = list(zip(video, points, strict=True))
    model = study([_request(*pair, options) for pair in pairs], load(weights, device)).run()
    return model.made_from(*(given for pair in pairs for given in pair))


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
) -> Generator[FlowField]:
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
) -> Generator[Segmented]:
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
