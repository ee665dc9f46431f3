"""Running a benchmark, split across ranks, into a report."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from cyctrack import __version__, api, ranks
from cyctrack.errors import InputError
from cyctrack.evaluation import baselines, mask_data
from cyctrack.evaluation.benchmarks import get_benchmark, no_data, point_entries
from cyctrack.evaluation.journal import Journal, Row
from cyctrack.evaluation.mask_scoring import mask_means, score_masks, write_submission
from cyctrack.evaluation.point_metrics import Mode
from cyctrack.evaluation.point_scoring import SIDE, score_points
from cyctrack.io.video.source import UnreadableVideoError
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
    tracker: str = "cyctrack"
    weights: Path | None = None
    preset: str = "default"
    mode: Mode = "first"
    native: bool = False

    def __post_init__(self) -> None:
        self.masks, self.settings = get_benchmark(self.benchmark).masks, get_preset(self.preset)
        if self.tracker not in TRACKERS:
            raise InputError(f"unknown tracker '{self.tracker}': choose from {', '.join(TRACKERS)}")
        if self.masks and self.tracker != "cyctrack":
            raise InputError(f"the {self.tracker} baseline tracks points, not masks")
        self.protocol: dict[str, Any] = {"benchmark": self.benchmark, "tracker": self.tracker}
        if self.tracker == "dino":
            if self.weights:
                raise InputError(f"DINO-track uses {baselines.DINO_MODEL}; leave out --weights")
            self.protocol["weights"] = baselines.DINO_MODEL
        else:
            shipped = shipped_weights().parent / RAFT_WEIGHTS if self.tracker == "raft" else None
            self.network = load_weights(self.weights or shipped, self.device)
            self.protocol["weights"] = str(self.weights or "shipped")
            self.protocol |= {"weights_sha256": fingerprint(self.network), "preset": self.preset}
        self.protocol |= {
            "mode": "semi-supervised" if self.masks else self.mode,
            "resolution": "native" if self.native or self.masks else f"{SIDE}x{SIDE}",
            "device": self.device.type,
            "cyctrack": __version__,
        }

    def _point_tasks(self, data: Path, journal: Journal) -> Iterator[Task]:
        entries = point_entries(self.benchmark, data)
        if self.tracker == "dino":
            tracker = baselines.dino_tracker(self.device)
        elif self.tracker == "cyctrack":
            tracker = baselines.cyctrack_tracker(self.network, self.settings)
        else:
            tracker = baselines.chained_flow(self.network, self.settings)

        def score(load: Callable[[], Any], comparison: Path | None) -> Row:
            return score_points(load(), tracker, self.mode, self.native, journal, comparison)

        return ((name, load and partial(score, load)) for name, load in entries)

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
