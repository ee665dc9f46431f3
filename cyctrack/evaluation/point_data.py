"""Labelled point tracks: TAP-Vid's pickles and CSV, and a user's own."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cyctrack.data.coordinates import Pixels
from cyctrack.data.marks import Queries, point_id
from cyctrack.errors import InputError
from cyctrack.io.pickles import read_pickle
from cyctrack.io.points.reading import read_marks
from cyctrack.io.video.opening import find_videos, open_video
from cyctrack.io.video.requests import check_request
from cyctrack.io.video.source import Frame

KINETICS_RATE = 25
KINETICS_FRAMES = 250
LABEL_SUFFIXES = (".csv", ".xml")


@dataclass(frozen=True)
class Labelled:
    """One video with N true tracks over T frames."""

    frames: Iterable[Pixels]
    """T of (H, W, 3), perhaps decoded as they are read."""
    points: NDArray[Any]
    """(N, T, 2): x and y in 0..1."""
    visible: NDArray[np.bool_]
    """(N, T)."""
    known: NDArray[np.bool_] | None = None
    """(N, T): which frames have a label, if not all."""


Entry = tuple[str, Callable[[], Labelled] | None]
"""A video's name and how to load it; None if its clip is missing."""


def _picture(frame: Any) -> Pixels:
    if isinstance(frame, bytes):
        return np.asarray(Image.open(io.BytesIO(frame), formats=["JPEG", "PNG"]).convert("RGB"))
    return np.asarray(frame)


def _record(record: Any, where: str) -> Labelled:
    try:
        video, points, occluded = (
            record["video"],
            np.array(record["points"], float),
            np.array(record["occluded"], bool),
        )
        first = _picture(video[0])
        valid = points.shape == (*occluded.shape, 2) and occluded.shape[1:] == (len(video),)
    except LookupError, TypeError, ValueError, OSError:
        valid = False
    if not valid or first.dtype != np.uint8 or first.shape[2:] != (3,):
        raise InputError(
            f"{where}: expected video (T, H, W, 3), points (N, T, 2) and occluded (N, T)"
        )
    return Labelled(map(_picture, video), points, ~occluded)


def pickled(files: list[Path]) -> Iterator[Entry]:
    """The records of TAP-Vid pickles, with one file in memory at a time."""
    for path in files:
        content = read_pickle(path)
        if isinstance(content, list | tuple):
            content = {f"{path.stem}_{index:04}": record for index, record in enumerate(content)}
        if not isinstance(content, dict):
            raise InputError(f"{path}: expected a list or a dict of videos")
        for name in list(content):
            yield str(name), partial(_record, content.pop(name), f"{path}: {name}")


def at_rate(frames: Iterable[Frame], rate: float) -> Iterator[Frame]:
    """Repeat and drop frames as FFmpeg's `fps` filter does: a slot shows the last to reach it."""
    slot, latest, interval = 0, None, 1 / rate
    for frame in frames:
        if latest is not None:
            interval = frame.time - latest.time
            for _ in range(slot, slot := max(slot, int(frame.time * rate + 0.5 + 1e-9))):
                yield latest
        latest = frame
    if latest is not None:
        yield from [latest] * (int((latest.time + interval) * rate + 0.5 + 1e-9) - slot)


def _kinetics_clip(path: Path, rows: list[str]) -> Labelled:
    video = open_video(path)
    try:
        labels = np.array([row.split(",") for row in rows], float).reshape(len(rows), -1, 3)
    except ValueError:
        raise InputError(
            f"{path.stem}: its CSV rows are not triples of x, y and occluded"
        ) from None
    frames = list(
        islice(at_rate(video.frames(), KINETICS_RATE), min(KINETICS_FRAMES, labels.shape[1]))
    )
    labels = labels[:, : len(frames)]
    # The official generator shifts its points by half a source pixel before storing them.
    points = labels[..., :2] - 0.5 / np.array(video.size)
    return Labelled((frame.rgb() for frame in frames), points, labels[..., 2] == 0)


def kinetics_csv(table: Path, clips: Path) -> Iterator[Entry]:
    """The official CSV's videos, from clips anywhere under `clips`."""
    found = {path.stem: path for path in clips.rglob("*.mp4")}
    rows = defaultdict(list)
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        for number, cells in enumerate(csv.reader(file), 1):
            if not cells:
                continue
            if len(cells) < 6 or not (cells[1].isdecimal() and cells[2].isdecimal()):
                raise InputError(
                    f"{table} row {number}: expected youtube_id,start_sec,end_sec and a track"
                )
            rows[f"{cells[0]}_{int(cells[1]):06}_{int(cells[2]):06}"].append(",".join(cells[3:]))
    for name, tracks in rows.items():
        yield name, partial(_kinetics_clip, found[name], tracks) if name in found else None


def _own_video(path: Path, labels: Path) -> Labelled:
    video = open_video(path)
    marks = read_marks(labels, video.size)
    if not all(mark.name and mark.frame is not None for mark in marks):
        raise InputError(f"{labels}: true tracks need an id and a frame on every row")
    # Hidden labels have no position, so they pass the checks at the frame's centre.
    x, y = video.size[0] / 2, video.size[1] / 2
    placed = (mark if mark.visible else mark._replace(x=x, y=y, visible=True) for mark in marks)
    queries = Queries.from_marks(placed)
    check_request(video, queries, 0, None, None)
    shape = len(queries.ids), int(queries.frame.max()) + 1
    points, known = np.zeros((*shape, 2)), np.zeros(shape, bool)
    points[queries.point, queries.frame] = queries.xy / video.size
    known[queries.point, queries.frame] = True
    visible, index = known.copy(), {name: point for point, name in enumerate(queries.ids)}
    for mark in marks:
        visible[index[point_id(mark) or ""], int(mark.frame or 0)] = mark.visible
    return Labelled((frame.rgb() for frame in video.frames(0, shape[1])), points, visible, known)


def own_tracks(root: Path) -> Iterator[Entry]:
    """Each video under `root` that has a point file of the same name beside it."""
    for path in find_videos(root):
        labels = [file for file in map(path.with_suffix, LABEL_SUFFIXES) if file.is_file()]
        name = path.relative_to(root).as_posix() if path != root else path.name
        yield name, partial(_own_video, path, labels[0]) if labels else None
