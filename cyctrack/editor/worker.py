"""The tracking process: it owns the workspace, follows the latest orders, and reports."""

import logging
import os
import sys
import time
from collections.abc import Callable, Generator
from concurrent.futures import wait
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from cyctrack import __version__
from cyctrack.data.marks import Queries
from cyctrack.data.tracks import TrackResult
from cyctrack.editor import saved_tracks
from cyctrack.editor.interim import SKETCHED, fill_in, keep_learned, marks_of, sketch
from cyctrack.editor.messages import Inbox, Orders, Report, Settings, Stage
from cyctrack.editor.notes import cached
from cyctrack.errors import InputError
from cyctrack.io.video.opening import open_video
from cyctrack.learning.learner import Learner
from cyctrack.learning.model import PointModel
from cyctrack.model.weights import as_network
from cyctrack.parallel import Workers
from cyctrack.tracking.backdrop import SPAN
from cyctrack.tracking.workspace import Workspace

NICENESS = 5
"""The page and its pictures come first, and tracking takes what is left of the cores."""
NEAR = 48
"""Frames on either side of the focus whose tracks are sent as soon as they are found."""
REFOCUS = 32
"""A smaller move of the frame in view is not worth interrupting the tracker for."""
REPORTING_SHARE = 0.05
"""Of the time, at most, for sending near tracks, and again for sending all."""
WHOLE_SECONDS, SAVE_SECONDS, ESTIMATE_SECONDS = 0.25, 60, 2
"""Between reports of all tracks, between saves, and before the time left is worth stating."""
HEED_SECONDS = 0.02
"""Between looks for new orders, while waiting for a backdrop."""


class Pace:
    """Repeats an action as often as its cost allows, and `seconds` apart at least."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.due = seconds, time.monotonic() + seconds

    def maybe(self, action: Callable[[], None]) -> bool:
        if (start := time.monotonic()) < self.due:
            return False
        action()
        self.due = start + max(self.seconds, (time.monotonic() - start) / REPORTING_SHARE)
        return True


class Worker:
    def __init__(
        self, settings: Settings, points: Path, inbox: Inbox, send: Callable[[Report], None]
    ) -> None:
        self.settings, self.inbox, self.send = settings, inbox, send
        self.video = open_video(settings.video, settings.fps)
        key = __version__, self.video.identity, points.name, replace(settings, video=Path())
        self.tracked_file, self.learned_file, self.model_file = (
            cached(ending, *key) for ending in (".npz", ".learned.npz", ".safetensors")
        )
        self.workspace: Workspace | None = None
        self.learner: Learner | None = None
        self.learned: TrackResult | None = None
        self._version, self._unsaved, self._interrupted = -1, False, False
        self._sketch: TrackResult | None = None
        self._helper = Workers(1)
        self._shown: list[str] | None = None
        """The points that the server has tracks for."""

    def run(self) -> None:
        if sys.platform != "win32":
            os.nice(NICENESS)
        while orders := self.inbox.take():
            try:
                self._follow(orders)
            except (InputError, OSError) as error:
                self.send(Report(orders.version, "failed", problem=str(error)))
            except Exception as error:
                logging.exception("Tracking failed")
                self.workspace, self._version = None, -1
                self.send(Report(orders.version, "failed", problem=repr(error)))
        self._save()

    def _open(self, marks: Queries) -> Workspace:
        """A workspace with the work that was saved, if there is any that suits."""
        given = self.settings
        network = as_network(given.weights, given.device)
        new = partial(
            Workspace,
            self.video,
            network=network,
            preset=given.preset,
            start=given.start,
            end=given.end,
        )
        with suppress(InputError):
            self.learned = TrackResult.load(self.learned_file) if self.model_file.exists() else None
        with suppress(InputError, LookupError):
            saved, snapshot = saved_tracks.load(self.tracked_file)
            workspace = new(saved)
            workspace.restore(snapshot, str(self.tracked_file))
            return workspace
        return new(marks)

    def _save(self) -> None:
        if self.workspace and self._unsaved:
            saved_tracks.save(self.tracked_file, self.workspace.marks, self.workspace.snapshot())
            self._unsaved = False

    def _follow(self, orders: Orders) -> None:
        if orders.marks is None:
            self._shown = None
            return self.send(Report(orders.version, "done", whole=True))
        workspace = self.workspace = self.workspace or self._open(orders.marks)
        if orders.version != self._version:
            # No track depends on its name, so a point that is renamed need not be tracked again.
            if len(orders.marks.ids) == len(workspace.marks.ids):
                workspace.marks = replace(workspace.marks, ids=orders.marks.ids)
            workspace.set_marks(orders.marks)
            self._version, self._interrupted, self._sketch = orders.version, True, None
            if len(workspace.frames) > SPAN:
                self._sketch = sketch(workspace, orders.focus)
            self._tell(workspace, orders, Report(orders.version, "tracking"))
            if self._sketch and not self._prepare(workspace, orders):
                return
        elif len(workspace.frames) > SPAN:
            with suppress(InputError):  # the reader keeps these frames, ready for a correction
                self.video.frame(orders.focus + SKETCHED)
        if self._interrupted:
            self._complete(workspace, orders)

    def _is_outdated(self, orders: Orders) -> bool:
        return (latest := self.inbox.latest) is None or latest.version != orders.version

    def _prepare(self, workspace: Workspace, orders: Orders) -> bool:
        """Make the backdrop at the focus, unless the next correction comes first."""
        made = self._helper.submit(workspace.backdrops.at, orders.focus)
        while wait([made], HEED_SECONDS).not_done:
            if self._is_outdated(orders):
                made.cancel()
                return False
        return True

    def _complete(self, workspace: Workspace, orders: Orders) -> None:
        self._interrupted = False
        if not self._drive(workspace, orders, workspace.steps(orders.focus)):
            return
        if orders.learn and not self._has_learned(workspace) and not self._learn(workspace, orders):
            return
        self._tell(workspace, orders, Report(orders.version, "tracking", 1), whole=True)
        self._save()
        problem = str(workspace.damage) if workspace.damage else None
        model = self.model_file if orders.learn else None
        self.send(Report(orders.version, "done", 1, problem=problem, model=model))

    def _has_learned(self, workspace: Workspace) -> bool:
        marks = marks_of(workspace.result(workspace.frames[:1]))
        return self.learned is not None and marks_of(self.learned) == marks

    def _learner_for(self, workspace: Workspace) -> Learner:
        """The last model is refined if its points are still the same things."""
        marks, model = marks_of(workspace.result(workspace.frames[:1])), None
        before = marks_of(self.learned) if self.learned else {}
        if before.keys() == marks.keys() and all(before[name] & marks[name] for name in marks):
            if self.learner and self.learner.workspace is workspace and self.learner.model:
                return self.learner
            with suppress(InputError):
                model = PointModel.load(self.model_file, workspace.network.device)
        return Learner(workspace, model)

    def _learn(self, workspace: Workspace, orders: Orders) -> bool:
        learner = self.learner = self._learner_for(workspace)
        if not self._drive(workspace, orders, learner.steps(), learner):
            return False
        assert learner.model
        self.learned_file.parent.mkdir(parents=True, exist_ok=True)
        learner.model.save(self.model_file)
        self.learned = learner.result()
        self.learned.save(self.learned_file)
        return True

    def _drive(
        self,
        workspace: Workspace,
        orders: Orders,
        steps: Generator[None],
        learner: Learner | None = None,
    ) -> bool:
        """Run `steps` until they end, or else until new orders matter more."""
        job, near, whole, save = learner or workspace, *map(Pace, (0, WHOLE_SECONDS, SAVE_SECONDS))
        began, done_before = time.monotonic(), job.progress[0]

        def tell(everything: bool) -> None:
            (done, total), spent = job.progress, time.monotonic() - began
            steady = spent > ESTIMATE_SECONDS and done > done_before
            left = spent * (total - done) / (done - done_before) if steady else None
            stage = cast(Stage, learner.stage) if learner else "tracking"
            report = Report(orders.version, stage, done / max(total, 1), left)
            if learner:
                return self.send(report)
            self._tell(workspace, self.inbox.latest or orders, report, everything)

        with closing(steps):
            for _ in steps:
                self._unsaved |= not learner
                if not whole.maybe(partial(tell, True)) and not learner:
                    near.maybe(partial(tell, False))
                save.maybe(self._save)
                self.inbox.give_way()
                latest = self.inbox.latest
                moved = latest and not learner and abs(latest.focus - orders.focus) > REFOCUS
                if moved or self._is_outdated(orders):
                    self._interrupted = True
                    return False
        return True

    def _tell(
        self, workspace: Workspace, orders: Orders, report: Report, whole: bool = False
    ) -> None:
        """Send a report, with all the tracks or those near the focus."""
        ids, frames = workspace.marks.ids, workspace.frames
        near = range(max(orders.focus - NEAR, frames.start), min(orders.focus + NEAR, frames.stop))
        whole = whole or ids != self._shown or not near
        result, self._shown = workspace.result(None if whole else near), ids
        if self._sketch:
            fill_in(result, self._sketch)
        if orders.learn and self.learned:
            keep_learned(result, self.learned)
        self.send(replace(report, result=result, whole=whole))
