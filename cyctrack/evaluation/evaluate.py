"""Running a benchmark, split across ranks, into a report."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

import torch

from cyctrack import __version__, api, ranks
from cyctrack.errors import InputError
from cyctrack.evaluation import baselines, mask_data, outside
from cyctrack.evaluation.benchmarks import get_benchmark, locate, no_data, point_entries
from cyctrack.evaluation.journal import Journal, Row
from cyctrack.evaluation.mask_scoring import mask_means, score_masks, write_submission
from cyctrack.evaluation.point_data import Labelled
from cyctrack.evaluation.point_metrics import Mode
from cyctrack.evaluation.point_scoring import SIDE, pose_question, score_points
from cyctrack.files import atomic_path
from cyctrack.io.video.source import UnreadableVideoError
from cyctrack.model.devices import choose_device
from cyctrack.model.weights import fingerprint, load_weights, shipped_weights
from cyctrack.tracking.presets import get_preset

FORMAT_VERSION = 1
TRACKERS = ("cyctrack", "dense", "raft", "dino")
RAFT_WEIGHTS = "baselines/census-raft.safetensors"

Task = tuple[str, Callable[[Path | None], Row] | None]
"""A video's name, and how to score it given where to draw it; None if it is missing."""


@dataclass
class Evaluation:
    benchmark: str
    device: torch.device
    tracker: str | Path | Callable[..., Any] = "cyctrack"
    """One of TRACKERS; an outside function, or its name; or a folder of saved predictions."""
    weights: Path | None = None
    preset: str = "default"
    mode: Mode = "first"
    native: bool = False

    def __post_init__(self) -> None:
        self.masks, self.settings = get_benchmark(self.benchmark).masks, get_preset(self.preset)
        if self.mode not in get_args(Mode):
            raise InputError(f"unknown mode '{self.mode}': choose from {', '.join(get_args(Mode))}")
        self.is_outside = self.tracker not in TRACKERS
        if isinstance(self.tracker, str) and self.is_outside and ":" not in self.tracker:
            raise InputError(
                f"unknown tracker '{self.tracker}': choose from {', '.join(TRACKERS)}, "
                "or name your own as FILE.py:FUNCTION"
            )
        if self.masks and self.tracker != "cyctrack":
            raise InputError(f"{self.benchmark} scores masks, and that tracker gives points")
        self.protocol: dict[str, Any] = {"benchmark": self.benchmark} | self._load_tracker()
        self.protocol |= {
            "mode": "semi-supervised" if self.masks else self.mode,
            "resolution": "native" if self.native or self.masks else f"{SIDE}x{SIDE}",
            "device": None if self.is_outside else self.device.type,
            "cyctrack": __version__,
        }

    def _load_tracker(self) -> dict[str, Any]:
        """Returns what the report says of it."""
        tracker = self.tracker
        if self.is_outside:
            if self.weights or self.preset != "default":
                raise InputError("--weights and --preset are cyctrack's, not an outside tracker's")
            if isinstance(tracker, Path):
                if not tracker.is_dir():
                    raise InputError(f"{tracker}: is not a folder of predictions")
                return {"tracker": "saved predictions", "predictions": str(tracker)}
            self.function = outside.load_callable(tracker) if isinstance(tracker, str) else tracker
            name = getattr(tracker, "__name__", type(tracker).__name__)
            return {"tracker": tracker if isinstance(tracker, str) else name}
        if tracker == "dino":
            if self.weights:
                raise InputError(f"DINO-track uses {baselines.DINO_MODEL}; leave out --weights")
            return {"tracker": tracker, "weights": baselines.DINO_MODEL}
        shipped = shipped_weights().parent / RAFT_WEIGHTS if tracker == "raft" else None
        self.network = load_weights(self.weights or shipped, self.device)
        return {
            "tracker": tracker,
            "weights": str(self.weights or "shipped"),
            "weights_sha256": fingerprint(self.network),
            "preset": self.preset,
        }

    def _point_trackers(self) -> Callable[[str], baselines.PointTracker]:
        """The tracker for a video of any name."""
        if isinstance(folder := self.tracker, Path):
            return lambda name: outside.saved(outside.file_of(folder, name))
        if self.is_outside:
            return partial(outside.called, self.function)
        if self.tracker == "dino":
            tracker = baselines.dino_tracker(self.device)
        elif self.tracker == "cyctrack":
            tracker = baselines.cyctrack_tracker(self.network, self.settings)
        else:
            tracker = baselines.chained_flow(self.network, self.settings)
        return lambda _: tracker

    def _point_tasks(self, data: Path, journal: Journal) -> Iterator[Task]:
        entries, tracker_for = point_entries(self.benchmark, data), self._point_trackers()
        # Nothing says whether an outside tracker has changed since an interrupted run.
        kept = None if self.is_outside else journal

        def score(name: str, load: Callable[[], Labelled], comparison: Path | None) -> Row:
            question = pose_question(load(), self.mode, self.native)
            return score_points(question, tracker_for(name), kept, comparison) if question else {}

        return ((name, load and partial(score, name, load)) for name, load in entries)

    def save_queries(self, data: Path, folder: Path, announce: Callable[[str], None]) -> int:
        """Write a file for each video that `run` would score, in a new folder, and count them."""
        if self.masks:
            raise InputError(f"{self.benchmark} scores masks, so it has no queries")

        def save(load: Callable[[], Labelled], path: Path | None) -> Row:
            if path and (question := pose_question(load(), self.mode, self.native)):
                outside.write_question(path, question.frames, question.queries)
            return {}

        with atomic_path(folder) as temporary:
            temporary.mkdir()
            for name, load in point_entries(self.benchmark, data):
                announce(name)
                self._attempt(load and partial(save, load), outside.file_of(temporary, name))
            if not (count := len(list(temporary.iterdir()))):
                raise no_data(self.benchmark, data)
        return count

    def _mask_tasks(self, data: Path, journal: Journal) -> Iterator[Task]:
        def segmenter(video: Any, given: Any) -> Any:
            return api.segment(video, given, self.network, self.settings, start=min(given))

        for video in (mask_data.davis if self.benchmark == "davis" else mask_data.youtube_vos)(
            data
        ):
            usable = video.frames and video.objects
            yield video.name, partial(score_masks, video, segmenter, journal) if usable else None

    def run(
        self,
        data: Path,
        submission: Path,
        comparisons: Path | None,
        announce: Callable[[str], None],
    ) -> dict[str, Any]:
        """Score every video. Masks that cannot be scored are zipped into `submission`."""
        journal = Journal(self.protocol | {"data": str(data.resolve())})
        results: list[tuple[int, Row]] = []
        tasks = (self._mask_tasks if self.masks else self._point_tasks)(data, journal)
        for index, (name, score) in enumerate(tasks):
            if index % ranks.world_size() == ranks.rank():
                announce(name)
                drawing = (
                    comparisons / (re.sub(r"[^\w.-]", "_", name) + ".mp4") if comparisons else None
                )
                results.append((index, {"video": name, **self._attempt(score, drawing)}))
        rows = [row for _, row in sorted(entry for part in ranks.gather(results) for entry in part)]
        skipped = [row for row in rows if "skipped" in row]
        rows = [row for row in rows if "skipped" not in row]
        if not rows:
            causes = [row["skipped"] for row in skipped if row["skipped"] != "missing"]
            raise (
                InputError(f"no video could be scored: {causes[0]}")
                if causes
                else no_data(self.benchmark, data)
            )
        withheld = [row for row in rows if "predictions" in row]
        if ranks.rank() == 0:
            if withheld:
                write_submission(withheld, journal, submission)
            journal.clear()
        return {
            "format_version": FORMAT_VERSION,
            "protocol": self.protocol
            | {"data": None if self.benchmark == "synthetic" else str(data)},
            "metrics": self._overall([row for row in rows if row not in withheld]),
            "videos_scored": len(rows) - len(withheld),
            "videos_missing": sum(row["skipped"] == "missing" for row in skipped),
            "videos": rows,
            "skipped": skipped,
            "submission": str(submission) if withheld else None,
        }

    def _attempt(self, score: Callable[[Path | None], Row] | None, drawing: Path | None) -> Row:
        try:
            return (
                {"skipped": "missing"}
                if score is None
                else score(drawing) or {"skipped": "no visible label to score"}
            )
        except UnreadableVideoError as error:
            # Broken clips are normal in a Kinetics download. Anywhere else they would bias a score.
            if self.benchmark == "tapvid-kinetics":
                return {"skipped": str(error)}
            raise

    def _overall(self, rows: list[Row]) -> dict[str, float]:
        """Points: the mean over videos. Masks: the mean over all objects."""
        if not rows:
            return {}
        if self.masks:
            return mask_means([scores for row in rows for scores in row["objects"].values()])
        return {
            name: fmean(row[name] for row in rows)
            for name in rows[0]
            if name not in ("video", "queries")
        }


def evaluate(
    tracker: Callable[..., Any] | str | os.PathLike[str],
    benchmark: str,
    data: str | os.PathLike[str] | None = None,
    *,
    mode: Mode = "first",
    native: bool = False,
) -> dict[str, Any]:
    """Score a point tracker on a benchmark, and return the report that `eval --json` writes.

    Args:
        tracker: A function from (T, H, W, 3) uint8 frames and (Q, 3) rows of frame, x, y to
            (Q, T, 2) tracks and (Q, T) visibility; a `Path` to a folder of saved predictions; or a
            name that `eval --tracker` takes.
        benchmark: "tapvid-davis", "synthetic", "custom"...
        data: Its files. By default, those in the cache folder, which are downloaded if need be.
        mode: How points are queried: "first" or "strided".
        native: Give the tracker full-size frames, not 256x256.
    """
    if get_benchmark(benchmark).masks:
        raise InputError(f"{benchmark} scores masks; use `cyctrack eval` for it")
    chosen = Path(tracker) if isinstance(tracker, os.PathLike) else tracker
    evaluation = Evaluation(benchmark, choose_device(None), chosen, mode=mode, native=native)
    folder = locate(benchmark, None if data is None else Path(data), lambda *_: None)
    return evaluation.run(folder, Path(), None, lambda _: None)
