"""Finding a model's points in a whole video, a stretch at a time."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack import __version__
from cyctrack.data.marks import check_samples
from cyctrack.data.tracks import VISIBLE_ABOVE, TrackResult
from cyctrack.errors import InputError
from cyctrack.io.video.source import DamagedVideoError
from cyctrack.learning.candidates import Candidates, find_candidates
from cyctrack.learning.decoding import decode
from cyctrack.learning.footage import Footage
from cyctrack.learning.guide import Floats, Guide, to_source, to_working, within
from cyctrack.learning.model import PointModel
from cyctrack.learning.polishing import Polisher
from cyctrack.learning.verdict import Verdict, judge
from cyctrack.learning.work import LOOK, READ, TRACK
from cyctrack.model.threads import release_freed_memory, workers_for
from cyctrack.parallel import Workers, in_background
from cyctrack.tracking.workspace import Workspace

STRETCH, MARGIN = 1280, 128
"""Frames that are decoded together, and those on either side that are only there to inform them."""
DETECTOR_DOUBT = 0.7
"""Working pixels by which the detector's position jitters."""


class Finder:
    """A job like a `Workspace`. If the video has marks, `workspace` tracks them first.

    The result has the model's points, and then any other marked ones, which are only tracked.
    """

    def __init__(self, model: PointModel, footage: Footage, workspace: Workspace | None) -> None:
        self.model, self.footage, self.workspace = model, footage, workspace
        self.video, self.marks = footage.video, workspace.marks if workspace else None
        check_samples(len(model.ids), len(footage.frames))
        self._samples = np.zeros((len(footage.frames), len(model.ids), 3), np.float32)
        self._found = self._work = 0

    @property
    def damage(self) -> DamagedVideoError | None:
        return self.footage.damage or (self.workspace.damage if self.workspace else None)

    @property
    def frames(self) -> range:
        tracked = self.workspace.frames if self.workspace else self.footage.frames
        return min(self.footage.frames, tracked, key=len)

    @property
    def finished(self) -> bool:
        return self._found >= len(self.frames)

    @property
    def stage(self) -> str:
        done, total = self.workspace.progress if self.workspace else (0, 0)
        return "tracking" if done < total else "finding"

    @property
    def progress(self) -> tuple[int, int]:
        done, total = self.workspace.progress if self.workspace else (0, 0)
        own = (LOOK + READ) * len(self.frames)
        found = min((LOOK + READ) * self._found + self._work, own)
        return TRACK * done + found, TRACK * total + own

    def _guide(self, frames: range, lead: int) -> Guide:
        """On the first `lead` frames, what was found there stands in for the tracker."""
        tracked = self.workspace.result(frames) if self.workspace else None
        guide = Guide.of(self.model.ids, frames, self.footage.framing, self.marks, tracked)
        found = self._samples[self._found - lead : self._found]
        guide.xy[:lead] = to_working(self.footage.framing, found[..., :2])
        guide.confidence[:lead] = found[..., 2]
        return guide

    def steps(self) -> Generator[None]:
        """Closing it loses only the stretch under way: the next call goes on."""
        if self.workspace:
            yield from self.workspace.steps()
        with workers_for(self.model.network.device) as workers:
            while not self.finished:
                self._work = 0
                release_freed_memory()
                with closing(self._stretch(workers)) as stretch:
                    for work in stretch:
                        self._work += work
                        yield
        self._work = 0

    def _stretch(self, workers: Workers) -> Generator[int]:
        """Find the points on the next frames. It needs nothing but the samples before them."""
        lead = min(self._found, MARGIN)
        frames = self.frames[self._found - lead : self._found + STRETCH + MARGIN]
        guide, parts = self._guide(frames, lead), []
        each = find_candidates(self.model.detector, self.footage, frames, guide, workers)
        with closing(each):
            for part in each:
                parts.append(part)
                yield LOOK * (lead < len(parts) <= lead + STRETCH)
        if len(parts) < len(frames) and not self.damage:
            raise InputError(f"{self.video.name}: changed while it was being tracked")
        if len(parts) <= lead:
            return
        found, guide = Candidates.join(parts), guide.first(len(parts))
        verdict = judge(found, guide, decode(found, guide, self.model.habits))
        verdict = verdict.modest(guide, self.model.marks, self.model.habits.tied)
        frames = frames[: len(parts)]
        kept = len(frames) if frames.stop >= self.frames.stop else lead + STRETCH
        yield from self._write(frames[lead:kept], Verdict._make(v[lead:kept] for v in verdict))
        self._found, self._work = self._found + kept - lead, 0

    def _write(self, frames: range, verdict: Verdict) -> Iterator[int]:
        """Take the sub-pixel step, and keep the samples."""
        framing, polisher = self.footage.framing, Polisher()
        samples = self._samples[frames.start - self.frames.start :][: len(frames)]
        xy, visible = to_source(framing, verdict.xy), verdict.confidence > VISIBLE_ABOVE
        doubt: Floats = verdict.detected * DETECTOR_DOUBT * float(framing.scale.mean())
        samples[..., 2] = verdict.confidence
        with (
            closing(self.video.frames(frames.start, frames.stop)) as source,
            in_background(frame.luma() for frame in source) as lumas,
        ):
            for row, luma in enumerate(lumas):
                samples[row, :, :2] = polisher.polish(luma, xy[row], doubt[row], visible[row])
                yield READ

    def _unmarked(self, frames: range) -> TrackResult:
        """A result without any points."""
        first, video, empty = self.frames.start, self.video, np.zeros((0, len(frames)), np.float32)
        return TrackResult(
            tracks=np.zeros((0, len(frames), 2), np.float32),
            visible=empty > 0,
            confidence=empty,
            ids=np.array([], str),
            queries=np.zeros((0, 3), np.float32),
            frames=np.array(frames),
            times=self.footage.times[frames.start - first : frames.stop - first],
            size=video.size,
            pixel_aspect=float(video.pixel_aspect),
            first_number=video.first_number,
        )

    def result(self, frames: range | None = None) -> TrackResult:
        """The tracks so far, or some `frames` of them. The tracker's stand in for those to come."""
        frames = frames or self.frames
        tracked = self.workspace.result(frames) if self.workspace else self._unmarked(frames)
        ids = list(dict.fromkeys([*self.model.ids, *tracked.ids.tolist()]))
        row_of = {name: row for row, name in enumerate(ids)}
        rows = np.array([row_of[name] for name in tracked.ids.tolist()], np.int64)
        tracks = np.full((len(ids), len(frames), 2), np.nan, np.float32)
        confidence = np.zeros(tracks.shape[:2], np.float32)
        tracks[rows], confidence[rows] = tracked.tracks, tracked.confidence
        found = self._samples[frames.start - self.frames.start : self._found][: len(frames)]
        learned = np.s_[: len(self.model.ids), : len(found)]
        tracks[learned], confidence[learned] = found[..., :2].swapaxes(0, 1), found[..., 2].T
        if marks := self.marks:
            shown = within(marks.frame, frames)
            tracks[rows[marks.point[shown]], marks.frame[shown] - frames.start] = marks.xy[shown]
        # A point without marks starts where it was first seen.
        first = (confidence > VISIBLE_ABOVE).argmax(1)
        queries = np.column_stack([frames.start + first, tracks[range(len(ids)), first]])
        queries = np.nan_to_num(queries).astype(np.float32)
        queries[rows] = tracked.queries
        corrections, hidden = tracked.corrections.copy(), tracked.hidden_marks.copy()
        corrections[:, 0], hidden[:, 0] = rows[corrections[:, 0].astype(int)], rows[hidden[:, 0]]
        return replace(
            tracked,
            tracks=tracks,
            visible=confidence > VISIBLE_ABOVE,
            confidence=confidence,
            ids=np.array(ids),
            queries=queries,
            corrections=corrections,
            hidden_marks=hidden,
        )

    def partial_result(self) -> TrackResult:
        return self.result(None if self.workspace else self.frames[: max(self._found, 1)])

    @cached_property
    def _identity(self) -> str:
        """What must be unchanged, beside the workspace, for what was found to stand."""
        footage = self.footage
        parts = self.video.identity, self.model.fingerprint, footage.frames.start, footage.end
        return ascii([*parts, footage.framing.box, footage.framing.working_size, __version__])

    def snapshot(self) -> dict[str, NDArray[Any]]:
        """Arrays from which `restore` goes on. Their names all start with `resume`."""
        return (self.workspace.snapshot() if self.workspace else {}) | {
            "resume.finder": np.array("" if self.damage else self._identity),
            "resume.found": self._samples[: self._found].copy(),
        }

    def take_up(self, arrays: Mapping[str, NDArray[Any]]) -> bool:
        """Take what a snapshot had found, if that was by this model in these frames."""
        if same := str(arrays.get("resume.finder")) == self._identity:
            self._found = len(arrays["resume.found"])
            self._samples[: self._found] = arrays["resume.found"]
        return same

    def restore(self, arrays: Mapping[str, NDArray[Any]], name: str) -> None:
        """Take up a snapshot of the same video, model and settings. `name` is for messages."""
        if self.workspace:
            self.workspace.restore(arrays, name)
        if ("resume" in arrays) != bool(self.workspace) or not self.take_up(arrays):
            raise InputError(f"{name}: cannot be resumed with a different model, video or settings")
