"""Learning one model from the marks of several videos, tracking only near those marks."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

from cyctrack.data.marks import Mark, Queries
from cyctrack.learning.footage import Footage
from cyctrack.learning.guide import Guide, within
from cyctrack.learning.limits import check_learnable
from cyctrack.learning.model import PointModel
from cyctrack.learning.teaching import Lesson, Teacher, stretches_round
from cyctrack.learning.work import TRACK
from cyctrack.model.network import Network
from cyctrack.model.threads import release_freed_memory, workers_for
from cyctrack.tracking.presets import Preset
from cyctrack.tracking.workspace import Workspace


def _marks_on(marks: Queries, frames: range) -> Iterator[Mark]:
    for row in within(marks.frame, frames).nonzero()[0].tolist():
        x, y = marks.xy[row].tolist()
        yield Mark(marks.where[row], x, y, int(marks.frame[row]), marks.ids[marks.point[row]])
    for point, frame in marks.hidden[within(marks.hidden[:, 1], frames)].tolist():
        yield Mark("a hidden mark", 0, 0, frame, marks.ids[point], visible=False)


class Study:
    """A job whose outcome is a `model`. Points with one id in several videos are one point."""

    def __init__(
        self,
        sources: Sequence[tuple[Footage, Queries]],
        network: Network,
        preset: Preset,
        base: PointModel | None = None,
        seed: int = 0,
    ) -> None:
        names = [base.ids if base else [], *(marks.ids for _, marks in sources)]
        ids = list(dict.fromkeys(name for each in names for name in each))
        check_learnable(len(ids))
        self.network, self.preset = network, preset
        self.stretches = [
            (footage, marks, frames)
            for footage, marks in sources
            for frames in stretches_round(marks, footage.frames, len(sources))
        ]
        studied = sum(len(frames) for *_, frames in self.stretches)
        self.teacher = Teacher(ids, studied, network, base, seed)
        self.stage, self._done, self._tracked = "tracking", 0, 0

    @property
    def model(self) -> PointModel:
        """Once the steps have ended."""
        return self.teacher.model

    @property
    def progress(self) -> tuple[int, int]:
        total = TRACK * self.teacher.studied + self.teacher.cost()
        return min(self._tracked + self._done, total), total

    def _lesson(
        self, footage: Footage, marks: Queries, frames: range
    ) -> Generator[None, None, Lesson]:
        framing, tracked, before = footage.framing, None, self._tracked
        if within(marks.frame, frames).any():
            workspace = Workspace(
                footage.video,
                Queries.from_marks(_marks_on(marks, frames)),
                self.network,
                self.preset,
                start=frames.start,
                end=frames[-1],
                resolution=min(framing.working_size),
                crop=framing.box,
            )
            with closing(workspace.steps()) as steps:
                for _ in steps:
                    done, total = workspace.progress
                    self._tracked = before + TRACK * len(frames) * done // max(total, 1)
                    yield
            if workspace.damage:
                raise workspace.damage
            tracked = workspace.result()
        self._tracked = before + TRACK * len(frames)
        return Lesson(footage, frames, Guide.of(self.teacher.ids, frames, framing, marks, tracked))

    def steps(self) -> Generator[None]:
        lessons = []
        for stretch in self.stretches:
            lessons.append((yield from self._lesson(*stretch)))
            release_freed_memory()
        self.stage = "learning"
        with (
            workers_for(self.network.device) as workers,
            closing(self.teacher.teach(lessons, workers)) as teaching,
        ):
            for work in teaching:
                self._done += work
                yield

    def run(self) -> PointModel:
        deque(self.steps(), maxlen=0)
        return self.model
