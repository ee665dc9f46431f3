"""SLEAP's projects and analysis files. A track is an individual, and a node a body part."""

import json
import math
from collections.abc import Callable, Iterator
from itertools import count, takewhile
from operator import eq
from pathlib import Path, PureWindowsPath
from typing import Any

import h5py
import numpy as np

from cyctrack.data.coordinates import Size
from cyctrack.data.marks import Mark, check_mark_count, join_name
from cyctrack.errors import InputError
from cyctrack.io.extras import require_extra
from cyctrack.io.points.annotations import check_size
from cyctrack.io.points.pandas_files import as_text
from cyctrack.io.points.poses import Keypoint, likely_marks

AXES = ("frame", "track", "node", "xy")


def read_analysis(file: h5py.File, tell: Callable[[str], None]) -> Iterator[Mark]:
    name, stored = file.filename, file["tracks"]
    check_mark_count(stored.size // 2, name)
    axes = ["track", "xy", "node", "frame"]
    if "dims" in stored.attrs:
        axes = json.loads(stored.attrs["dims"])
    elif not file.attrs.get("transpose", True):
        axes.reverse()
    xy = stored[()].transpose([axes.index(axis) for axis in AXES])
    scores = np.full(xy.shape[:3], np.nan)
    if "point_scores" in file:
        axes.remove("xy")
        scores = file["point_scores"][()].transpose([axes.index(axis) for axis in AXES[:3]])
    tracks = [as_text(track) for track in file["track_names"][()]] or [""]
    if len(tracks) != xy.shape[1]:
        raise InputError(f"{name}: has several animals but no tracks; run SLEAP's tracker first")
    nodes = [as_text(node) for node in file["node_names"][()]]
    ids = [join_name(track, node) for track in tracks for node in nodes]
    for_frame = np.concatenate([xy, scores[..., None]], axis=-1).reshape(len(xy), len(ids), 3)
    keypoints = (
        Keypoint(f"{name} frame {frame}", x, y, frame, part, score)
        for frame, values in enumerate(for_frame)
        for part, (x, y, score) in zip(ids, values.tolist(), strict=True)
    )
    return likely_marks(keypoints, tell)


def _source(video: Any) -> PureWindowsPath:
    """Where a project's video was, on a machine with either kind of slash."""
    if video.source_video is not None:  # of frames that are packed into the project
        return _source(video.source_video)
    if isinstance(video.filename, list):
        return PureWindowsPath(video.filename[0]).parent
    return PureWindowsPath(video.filename)


def _chosen_video(videos: list[Any], path: Path, wanted: str) -> Any:
    """Of several, the one whose path ends most like `wanted`."""

    def ending(source: PureWindowsPath) -> list[str]:
        return [source.stem, *source.parts[-2::-1]]

    if len(videos) == 1:
        return videos[0]
    goal = ending(PureWindowsPath(Path(wanted).absolute()))
    shared = [
        sum(takewhile(bool, map(eq, ending(_source(video)), goal, strict=False)))
        for video in videos
    ]
    if not any(shared) or shared.count(max(shared)) > 1:
        names = ", ".join(_source(video).name for video in videos[:8])
        raise InputError(
            f"{path}: labels {len(videos)} videos ({names}), and its path does not say which "
            f"is {wanted or 'this one'}; give the video its name and folder from the project"
        )
    return videos[shared.index(max(shared))]


def read_project(
    file: h5py.File, size: Size, video_name: str, tell: Callable[[str], None]
) -> Iterator[Mark]:
    """People's labels, and the likely predictions of the parts that nobody labelled."""
    path = Path(file.filename)
    require_extra("sleap", path)
    check_mark_count(len(file["points"]) + len(file["pred_points"]), path)
    import sleap_io

    labels = sleap_io.load_slp(str(path.absolute()), open_videos=False)
    video = _chosen_video(labels.videos, path, video_name)
    _, height, width, *_ = video.backend_metadata.get("shape") or (0, 0, 0)
    check_size(path, width, height, size)
    frames = [frame for frame in labels.labeled_frames if frame.video is video]
    # Once someone has labelled untracked animals, predictions of them could only be repeats.
    by_hand = any(found.track is None for frame in frames for found in frame.user_instances)
    instances = [
        [*frame.user_instances, *(p for p in frame.predicted_instances if p.track or not by_hand)]
        for frame in frames
    ]
    alone = all(len(found) < 2 and not any(one.track for one in found) for found in instances)
    taken = {track.name for track in labels.tracks}
    spare = (name for number in count(1) if (name := f"untracked{number}") not in taken)
    if not alone and any(one.track is None for found in instances for one in found):
        tell(f"{path}: each instance that has no track is taken for an individual of its own")
    labelled, predicted, hidden = [], [], []
    for frame, found in zip(frames, instances, strict=True):
        where, index = f"{path} frame {frame.frame_idx}", int(frame.frame_idx)
        for instance in found:
            individual = instance.track.name if instance.track else None if alone else next(spare)
            ids = [join_name(individual, node) for node in instance.skeleton.node_names]
            if isinstance(instance, sleap_io.PredictedInstance):
                rows = zip(ids, instance.numpy(scores=True).tolist(), strict=True)
                predicted += [Keypoint(where, x, y, index, name, s) for name, (x, y, s) in rows]
                continue
            for name, (x, y) in zip(ids, instance.numpy().tolist(), strict=True):
                if math.isnan(x):
                    hidden.append(Mark(where, 0, 0, index, name, visible=False))
                else:
                    labelled.append(Keypoint(where, x, y, index, name, math.nan))
    known, denied = {point.name for point in labelled}, {(mark.name, mark.frame) for mark in hidden}
    others = [p for p in predicted if p.name not in known and (p.name, p.frame) not in denied]
    yield from likely_marks(labelled + others, tell)
    yield from hidden
