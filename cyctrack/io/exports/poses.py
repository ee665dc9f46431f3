"""Tracks as the individuals and body parts of DeepLabCut and SLEAP."""

import warnings
from collections.abc import Iterator
from itertools import count, product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.marks import MAX_SAMPLES, PIXEL_CENTRE, split_name
from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.files import atomic_path
from cyctrack.io.text import csv_line

SCORER = "cyctrack"
UNOWNED = "single"
"""DeepLabCut's individual for the parts that belong to no animal."""
SLEAP_HEADER_BYTES, SLEAP_RECORD_BYTES = 2**20, 64
"""More than a SLEAP file takes for its names, and for each frame, instance or point."""


class Poses:
    """Every part of every individual, as these tools expect. One that was not tracked is NaN."""

    def __init__(self, result: TrackResult) -> None:
        self.result = result
        names = [split_name(name) for name in result.ids.tolist()]
        owners = {owner for owner, _ in names if owner}
        spares = (UNOWNED if number == 1 else f"{UNOWNED}-{number}" for number in count(1))
        unowned = next(name for name in spares if name not in owners)
        self.has_individuals = bool(owners)
        self.individuals: dict[str, int] = {}
        self.parts: dict[str, int] = {}
        self.rows = [
            self.individuals.setdefault(owner or unowned, len(self.individuals))
            for owner, _ in names
        ]
        self.columns = [self.parts.setdefault(part, len(self.parts)) for _, part in names]
        self.shape = len(self.individuals), len(self.parts)
        if self.shape[0] * self.shape[1] * len(result.frames) > MAX_SAMPLES:
            raise InputError(
                f"{self.shape[0]:,} individuals with {self.shape[1]:,} different parts make too "
                "large a table; give the same parts the same names"
            )

    def at(self, index: int, hidden: bool = True) -> NDArray[np.float64]:
        """(individuals, parts, 3): x, y and confidence. Without `hidden`, guesses are NaN."""
        result, values = self.result, np.full((*self.shape, 3), np.nan)
        shown = hidden | result.visible[:, index, None]
        xy = np.where(shown, result.tracks[:, index] - PIXEL_CENTRE, np.nan)
        values[self.rows, self.columns] = np.column_stack([xy, result.confidence[:, index]])
        return values

    def deeplabcut_levels(self) -> dict[str, list[str]]:
        levels = {"scorer": [SCORER], "individuals": list(self.individuals)}
        levels |= {"bodyparts": list(self.parts), "coords": ["x", "y", "likelihood"]}
        if not self.has_individuals:
            del levels["individuals"]
        return levels


def deeplabcut_csv(result: TrackResult) -> Iterator[str]:
    """DeepLabCut's predictions, which `movement` reads too."""
    poses = Poses(result)
    levels = poses.deeplabcut_levels()
    yield from map(csv_line, zip(levels, *product(*levels.values()), strict=True))
    for index, frame in enumerate(result.frames.tolist()):
        cells = (f"{value:.3f}" for value in poses.at(index).ravel().tolist())
        yield ",".join([str(frame), *cells]) + "\n"


def write_deeplabcut_h5(result: TrackResult, path: Path, _video: str) -> None:
    import pandas as pd

    poses = Poses(result)
    levels = poses.deeplabcut_levels()
    values = np.stack([poses.at(index).ravel() for index in range(len(result.frames))])
    columns = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
    # PyTables warns that it pickles attributes, which pandas' format requires.
    with atomic_path(path) as temporary, warnings.catch_warnings(action="ignore"):
        # PyTables does not report a full disk, so it builds the file in memory.
        with pd.HDFStore(temporary, "w", driver="H5FD_CORE", driver_core_backing_store=0) as store:
            store.put("df_with_missing", pd.DataFrame(values, result.frames, columns))
            content = store.root._v_file.get_file_image()
        temporary.write_bytes(content)


def _sleap_labels(result: TrackResult, video_name: str) -> Any:
    import sleap_io

    poses = Poses(result)
    shape = int(result.frames[-1]) + 1, result.size[1], result.size[0], 3
    details = {"shape": shape, "grayscale": False, "bgr": True, "dataset": "", "input_format": ""}
    video = sleap_io.Video(video_name, backend_metadata=details, open_backend=False)
    skeleton = sleap_io.Skeleton(list(poses.parts))
    tracks = [sleap_io.Track(name) for name in poses.individuals if poses.has_individuals]

    def instances(index: int) -> Iterator[Any]:
        for track, values in zip(tracks or [None], poses.at(index, hidden=False), strict=True):
            xy, scores = values[:, :2], np.nan_to_num(values[:, 2])
            if (seen := np.isfinite(xy[:, 0])).any():
                score = float(scores[seen].mean())
                yield sleap_io.PredictedInstance.from_numpy(xy, skeleton, scores, score, track)

    frames = [
        sleap_io.LabeledFrame(video, frame, list(instances(index)))
        for index, frame in enumerate(result.frames.tolist())
    ]
    return sleap_io.Labels(frames, videos=[video], skeletons=[skeleton], tracks=tracks)


def write_sleap(result: TrackResult, path: Path, video_name: str) -> None:
    """A project of predictions, or the analysis file that SLEAP would export from it."""
    import sleap_io

    save = sleap_io.save_slp if path.suffix.lower() == ".slp" else sleap_io.save_analysis_h5
    labels = _sleap_labels(result, video_name)
    records = sum(1 + len(frame.instances) * (1 + len(labels.skeleton)) for frame in labels)
    with atomic_path(path) as temporary:
        # HDF5 cannot recover from a full disk, so a plain write first shows that there is room.
        temporary.write_bytes(bytes(SLEAP_HEADER_BYTES + SLEAP_RECORD_BYTES * records))
        save(labels, str(temporary))
