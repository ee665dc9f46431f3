"""Learning a workspace's points from its marks, and then tracking them with what was learned."""

from collections import deque
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

from numpy.typing import NDArray

from cyctrack.data.marks import Queries
from cyctrack.data.tracks import TrackResult
from cyctrack.io.video.source import DamagedVideoError
from cyctrack.learning.finder import Finder
from cyctrack.learning.footage import Footage
from cyctrack.learning.guide import Guide
from cyctrack.learning.limits import check_learnable
from cyctrack.learning.model import PointModel, framing_at
from cyctrack.learning.teaching import Lesson, Teacher, stretches_round
from cyctrack.learning.work import LOOK, READ, TRACK
from cyctrack.model.threads import workers_for
from cyctrack.tracking.workspace import Workspace


class Learner:
    """A job like the `workspace` that it drives. Given a `model`, it refines that one.

    When the marks change, the next `steps` refine the model, in a fraction of the time.
    """

    def __init__(self, workspace: Workspace, model: PointModel | None = None, seed: int = 0):
        self.workspace, self.video, self.model, self.seed = workspace, workspace.video, model, seed
        self._brought = model.ids if model else []
        self._check(workspace.marks)
        framing = framing_at(model.side, self.video.size, workspace.crop) if model else None
        self._footage = Footage(
            self.video, framing or workspace.viewer, workspace.start, workspace.end
        )
        self._finder: Finder | None = None
        self._known: TrackResult | None = None
        """The last whole result, whose sure positions are labels when the marks change."""
        self._resumed: Mapping[str, NDArray[Any]] = {}
        self._taught, self._taught_from = 0, workspace.marks

    def _check(self, marks: Queries) -> None:
        check_learnable(len({*self._brought, *marks.ids}))

    def set_marks(self, marks: Queries) -> None:
        """Close `steps` first."""
        self._check(marks)
        self.workspace.set_marks(marks)

    @property
    def damage(self) -> DamagedVideoError | None:
        return self.workspace.damage or self._footage.damage

    @property
    def _current(self) -> Finder | None:
        """The finder, if its model knows the present marks."""
        finder = self._finder
        return finder if finder and finder.marks is self.workspace.marks else None

    @property
    def finished(self) -> bool:
        return bool(self._current and self._current.finished)

    @property
    def stage(self) -> str:
        done, total = self.workspace.progress
        return "tracking" if done < total else "finding" if self._current else "learning"

    def _plan(self) -> tuple[Teacher, list[range]]:
        workspace = self.workspace
        ids = list(dict.fromkeys([*self._brought, *workspace.marks.ids]))
        stretches = stretches_round(workspace.marks, workspace.frames)
        studied = sum(map(len, stretches))
        return Teacher(ids, studied, workspace.network, self.model, self.seed), stretches

    @property
    def progress(self) -> tuple[int, int]:
        """Work done and to do in all, in units of about equal time."""
        if finder := self._current:
            done, total = finder.progress
            return done + self._taught, total + self._taught
        (done, total), (teacher, _) = self.workspace.progress, self._plan()
        taught = self._taught if self._taught_from is self.workspace.marks else 0
        teaching = max(teacher.cost(bool(self._known)), taught)
        finding = (LOOK + READ) * len(self.workspace.frames)
        return TRACK * done + taught, TRACK * total + teaching + finding

    def steps(self) -> Generator[None]:
        """Track, learn and find. Closing it loses only fitting that is not finished."""
        if not self._current:
            self._check(self.workspace.marks)
            self._taught, self._taught_from = 0, self.workspace.marks
            yield from self.workspace.steps()
            yield from self._learn()
        if self._finder:
            yield from self._finder.steps()
            self._known = self._finder.result()

    def _learn(self) -> Generator[None]:
        (teacher, stretches), workspace, footage = self._plan(), self.workspace, self._footage
        lessons = []
        for frames in stretches:
            tracked = workspace.result(frames)
            guide = Guide.of(teacher.ids, frames, footage.framing, workspace.marks, tracked)
            lessons.append(lesson := Lesson(footage, frames, guide))
            if self._known:
                earlier = Guide.of(teacher.ids, frames, footage.framing, None, self._known)
                lessons[-1] = lesson.knowing(earlier)
        with (
            workers_for(workspace.network.device) as workers,
            closing(teacher.teach(lessons, workers)) as teaching,
        ):
            for work in teaching:
                self._taught += work
                yield
        self.model = teacher.model
        self._finder = Finder(teacher.model, footage, workspace)
        self._finder.take_up(self._resumed)
        self._resumed = {}

    def run(self) -> TrackResult:
        """Do all that is left. Raises `damage`, with the result, if the video has any."""
        deque(self.steps(), maxlen=0)
        if damage := self.damage:
            damage.result = self.result()
            raise damage
        return self.result()

    def result(self, frames: range | None = None) -> TrackResult:
        """The tracks so far, or some `frames` of them: the tracker's, until learning is done."""
        return (self._current or self.workspace).result(frames)

    def partial_result(self) -> TrackResult:
        return (self._current or self.workspace).partial_result()

    def snapshot(self) -> dict[str, NDArray[Any]]:
        """All but the model, which is quick to fit again, and comes out the same."""
        return (self._current or self.workspace).snapshot()

    def restore(self, arrays: Mapping[str, NDArray[Any]], name: str) -> None:
        self.workspace.restore(arrays, name)
        self._resumed = arrays
