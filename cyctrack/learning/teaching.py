"""From marks to a model, in rounds: labels fit a detector, and what it finds gives more labels."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from math import prod
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from cyctrack.data.marks import Queries
from cyctrack.data.tracks import SURE_ABOVE, VISIBLE_ABOVE
from cyctrack.learning.candidates import Candidates, find_candidates
from cyctrack.learning.decoding import SAME_PLACE, decode
from cyctrack.learning.detector import Detector
from cyctrack.learning.examples import (
    MAX_EXAMPLES,
    Cropper,
    Example,
    Labels,
    choose_frames,
    drop_left_behind,
    example_of,
)
from cyctrack.learning.fitting import fit
from cyctrack.learning.footage import Footage, Shot
from cyctrack.learning.guide import Flags, Guide, distance, runs_of, within
from cyctrack.learning.habits import Habits
from cyctrack.learning.model import PointModel, side_of
from cyctrack.learning.verdict import Verdict, judge
from cyctrack.learning.work import FIT, LOOK, READ
from cyctrack.model.network import Network
from cyctrack.model.threads import release_freed_memory
from cyctrack.parallel import Workers

STUDIED = 1200
"""Frames, round the marks, that labels are taken from. So fitting does not grow with the video."""
MIN_REACH = 4
STEPS, STEPS_PER_POINT, MAX_STEPS = 1200, 100, 2400
"""In all. More points are more to tell apart."""
THREE_ROUNDS_UP_TO = 400
"""Frames studied. Going over so few once more is cheap, and lets the labels spread further."""
REFINING = 0.25
"""The share of those steps that refine a model."""
TEACHES_ABOVE = 0.7
"""The confidence from which a found position is a label: sure ones teach little that is new."""
REFUTES = 40
"""Frames either side of a mark that corrects a result, on which that result teaches nothing."""


class Lesson(NamedTuple):
    """A stretch of one video, round some marks."""

    footage: Footage
    frames: range
    guide: Guide
    known: Verdict | None = None
    """What a model has found there."""
    unchecked: Flags | bool = False
    """(N,): the points that have one mark in all. Their detector may not overrule the tracker."""

    def labels(self) -> Labels:
        """The marks, what a model has found with little doubt, or else what the tracker has."""
        guide, known = self.guide, self.known
        xy = np.where(guide.confidence[..., None] > SURE_ABOVE, guide.xy, np.nan)
        if known:
            agreed = (known.tracked > VISIBLE_ABOVE) & (known.detected > 0)
            disputed = (guide.confidence > VISIBLE_ABOVE) & (known.tracked == 0)
            disputed &= self.unchecked
            teaches = (
                known.confidence > np.where(agreed, VISIBLE_ABOVE, TEACHES_ABOVE)
            ) & ~disputed
            xy = np.where(teaches[..., None], known.xy, xy)
        inside = ((xy >= 0) & (xy <= self.footage.framing.working_size)).all(-1)
        xy[~inside | guide.hidden] = np.nan
        xy[guide.marked] = guide.xy[guide.marked]
        lures = self.known.rival.copy() if self.known else np.full_like(xy, np.nan)
        lures[guide.hidden] = guide.xy[guide.hidden]
        return Labels(xy, guide.marked, guide.hidden, lures)

    def joins(self) -> NDArray[np.int64]:
        """(N,): pairs of successive marks that the found path joins, less those it does not."""
        if not self.known:
            return np.zeros(self.guide.marked.shape[1], np.int64)
        runs = runs_of(self.known.xy, self.known.confidence > VISIBLE_ABOVE)
        steps = (np.diff(run[at]) for run, at in zip(runs.T, self.guide.marked.T, strict=True))
        return np.array([np.where(each, -1, 1).sum() for each in steps])

    def knowing(self, earlier: Guide) -> Self:
        """With the result that `earlier` marks gave, except near where a new one contradicts it."""
        guide = self.guide
        elsewhere = distance(guide.xy, earlier.xy) > SAME_PLACE
        refuted = (guide.marked & elsewhere) | (guide.hidden & (earlier.confidence > SURE_ABOVE))
        stands = earlier.confidence * ~maximum_filter1d(refuted, 2 * REFUTES + 1, axis=0)
        tracked = (guide.wary().confidence > SURE_ABOVE) & (stands <= TEACHES_ABOVE)
        xy = np.where(tracked[..., None], guide.xy, earlier.xy)
        rival = np.where((tracked & elsewhere)[..., None], earlier.xy, np.nan)
        confidence = np.where(tracked, guide.confidence, stands)
        return self._replace(
            known=Verdict(xy, confidence, guide.confidence, ~tracked * np.float32(1), rival)
        )


def stretches_round(marks: Queries, frames: range, videos: int = 1) -> list[range]:
    """The parts of `frames` to study, in one of so many `videos`."""
    budget = STUDIED // videos
    if len(frames) <= budget:
        return [frames]
    marked = np.union1d(marks.frame, marks.hidden[:, 1])
    marked = marked[within(marked, frames)]
    if len(marked) > (most := max(MAX_EXAMPLES // videos, 1)):
        spread = marked[np.linspace(0, len(marked) - 1, most).round().astype(int)]
        marked = np.intersect1d(marked, np.append(spread, marks.frame[marks.is_first]))
    reach, stretches = max(budget // (2 * max(len(marked), 1)), MIN_REACH), list[range]()
    for frame in marked.tolist():
        first, stop = max(frame - reach, frames.start), min(frame + reach + 1, frames.stop)
        if stretches and first <= stretches[-1].stop:
            first = stretches.pop().start
        stretches.append(range(first, stop))
    return stretches


class Teacher:
    """Fits a model of the points `ids`: a new one, or one that starts from `base`."""

    model: PointModel
    """Once `teach` has ended."""

    def __init__(
        self, ids: list[str], studied: int, network: Network, base: PointModel | None, seed: int
    ) -> None:
        """Its lessons will have so many `studied` frames in all."""
        self.studied = studied
        self.ids, self.network, self.base, self.seed = ids, network, base, seed
        steps = min(STEPS + STEPS_PER_POINT * len(ids), MAX_STEPS)
        refines = base and set(ids) <= set(base.ids)
        rounds = 3 if studied <= THREE_ROUNDS_UP_TO else 2
        self.rounds = [round(steps * REFINING)] if refines else [steps // rounds] * rounds

    def cost(self, known: bool = False) -> int:
        """The work that `teach` yields, which is less if the lessons come `known`."""
        looks = len(self.rounds) - 1 + (self.base is not None and not known)
        reads = len(self.rounds) * min(self.studied, MAX_EXAMPLES)
        return FIT * sum(self.rounds) + LOOK * looks * self.studied + READ * reads

    @torch.inference_mode(False)
    def _detector(self) -> Detector:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            if self.base:
                return self.base.detector.rearranged(self.base.ids, self.ids)
            return Detector.from_encoder(self.network.encoder, self.network.config, len(self.ids))

    def _habits(self, lessons: Sequence[Lesson]) -> Habits:
        labels, guides = [each.labels().xy for each in lessons], [each.guide for each in lessons]
        seen = [np.where(g.confidence[..., None] > VISIBLE_ABOVE, g.xy, np.nan) for g in guides]
        return Habits.of(self.ids, labels, seen)

    def _marks(self, lessons: Sequence[Lesson]) -> NDArray[np.int64]:
        """(N,): the marks that each point is learned from."""
        earlier = dict(zip(self.base.ids, self.base.marks, strict=True)) if self.base else {}
        marks = sum(lesson.guide.marked.sum(0) for lesson in lessons)
        return np.asarray(np.maximum(marks, [earlier.get(name, 0) for name in self.ids]))

    def teach(self, lessons: list[Lesson], workers: Workers) -> Generator[int]:
        """Yield work as it is done."""
        marks = self._marks(lessons)
        lessons = [each._replace(guide=each.guide.wary(), unchecked=marks < 2) for each in lessons]
        detector, base = self._detector().to(self.network.device), self.base
        habits = base.habits if base and base.ids == self.ids else self._habits(lessons)
        for number, steps in enumerate(self.rounds):
            examples: list[Example] = []
            release_freed_memory()
            if number or (base and lessons[0].known is None):
                lessons = yield from _review(detector, habits, lessons, workers)
            habits = self._habits(lessons)
            release_freed_memory()
            for example in _gather(lessons, self.seed, workers):
                examples.append(example)
                yield READ
            drop_left_behind(examples)
            release_freed_memory()
            seed = self.seed, number
            for _ in fit(detector, Cropper(examples, habits.change), steps, seed, workers):
                yield FIT
        side = side_of(lessons[0].footage.framing)
        # A lone point's path is checked only by leading from mark to mark.
        marks = np.where(~habits.tied & (sum(lesson.joins() for lesson in lessons) < 0), 1, marks)
        self.model = PointModel(
            self.ids, detector.requires_grad_(False), habits, marks, side, self.network
        )


def _review(
    detector: Detector, habits: Habits, lessons: list[Lesson], workers: Workers
) -> Generator[int, None, list[Lesson]]:
    """The lessons, with what the detector and the tracker together now find in them."""
    reviewed = []
    for footage, frames, guide, _, unchecked in lessons:
        parts = []
        with closing(find_candidates(detector, footage, frames, guide, workers)) as each:
            for part in each:
                parts.append(part)
                yield LOOK
        if parts:
            found, guide = Candidates.join(parts), guide.first(len(parts))
            known = judge(found, guide, decode(found, guide, habits))
            reviewed.append(Lesson(footage, frames[: len(parts)], guide, known, unchecked))
    return reviewed


def _gather(lessons: Sequence[Lesson], seed: int, workers: Workers) -> Iterator[Example]:
    labels = (lesson.labels() for lesson in lessons)
    joined = Labels._make(map(np.concatenate, zip(*labels, strict=True)))
    pixels = max(prod(lesson.footage.framing.working_size) for lesson in lessons)
    chosen, first = choose_frames(joined, pixels), 0

    def example(pair: tuple[Shot, int]) -> Example:
        shot, row = pair
        own = Labels._make(part[row] for part in joined)
        return example_of(shot, own, [seed, row])

    for footage, frames, *_ in lessons:
        rows = chosen[(chosen >= first) & (chosen < first + len(frames))]
        with closing(footage.shots((rows - first + frames.start).tolist())) as shots:
            yield from workers.map(example, zip(shots, rows.tolist(), strict=False))
        first += len(frames)
