"""Score whole clips of users' own kinds of footage, from a few marked frames.

    python benchmarks/field.py CLIPS TABLE [--marks 1 5] [--asked | --learn | --unseen]

CLIPS holds each video beside `NAME.csv`, its reference positions as `id,frame,x,y`. TABLE is a CSV
with the columns `name` and `tolerance`, in pixels. The marks are the references on frames spread
over the clip or, with --asked, on the first of those and then wherever cyctrack asks, one frame at
a time. All other references are scored, and every clip counts equally. With --unseen, a model is
learned from marks on the first half, and is scored on the second, where it gets none.
"""

import argparse
import csv
import time
from pathlib import Path

import numpy as np

import cyctrack
from cyctrack.data.marks import Mark, Queries
from cyctrack.data.tracks import SURE_ABOVE
from cyctrack.io.points.reading import read_marks
from cyctrack.io.video.opening import open_video
from cyctrack.learning.footage import Footage
from cyctrack.learning.learner import Learner
from cyctrack.learning.study import Study
from cyctrack.tracking.presets import get_preset
from cyctrack.tracking.views import Framing
from cyctrack.tracking.workspace import Workspace

EARLY_SHARE, EARLY_FRAMES = 4, 25
"""An even mark is within the first quarter of its stretch, and within this many labelled frames."""


class Clip:
    def __init__(self, folder, name, tolerance):
        labels, self.tolerance = folder / f"{name}.csv", tolerance
        self.path = next(path for path in folder.glob(f"{name}.*") if path != labels)
        self.video = open_video(self.path)
        given = Queries.from_marks(read_marks(labels, self.video.size, False))
        self.ids, self.start, self.end = given.ids, int(given.frame.min()), int(given.frame.max())
        self.truth = np.full((len(self.ids), self.end + 1 - self.start, 2), np.nan)
        self.truth[given.point, given.frame - self.start] = given.xy
        self.known = ~np.isnan(self.truth[..., 0])

    def evenly(self, count, length=None):
        """(N, T) marks on `count` frames that show many points, and one for each point left out."""
        known = self.known.copy()
        known[:, length or known.shape[1] :] = False
        shown, frames = known.sum(0), []
        for stretch in np.array_split(np.flatnonzero(shown), count):
            options = stretch[: np.clip(len(stretch) // EARLY_SHARE, 1, EARLY_FRAMES)]
            frames.append(max(options, key=shown.__getitem__))
        marked = known & np.isin(range(len(shown)), frames)
        missed = ~marked.any(1) & known.any(1)
        marked[missed, known[missed].argmax(1)] = True
        return marked

    def queries(self, marked):
        return Queries.from_marks(
            Mark("", *self.truth[point, at], self.start + at, self.ids[point])
            for point, at in np.argwhere(marked).tolist()
        )

    def answer(self, result, marked):
        """Also mark the frame with references that is nearest to the one that `result` asks for."""
        for advice in result.frames_to_check(1):
            free = np.flatnonzero((self.known & ~marked).any(0))
            at = free[np.abs(free + self.start - advice.frame).argmin()]
            marked[:, at] = self.known[:, at]

    def shares(self, result, marked):
        """Of the scored positions: right, wrong, sure, and sure but wrong."""
        rows = np.ix_([self.ids.index(name) for name in result.ids], result.frames - self.start)
        scored = (self.known & ~marked)[rows]
        miss = np.linalg.norm(result.tracks - self.truth[rows], axis=-1)[scored] / self.tolerance
        visible, sure = result.visible[scored], result.confidence[scored] > SURE_ABOVE
        kinds = visible & (miss <= 1), visible & (miss > 2), sure, sure & (miss > 2)
        return np.mean(kinds, axis=1)


def run_unseen(clip, count, network, options):
    half, preset = clip.known.shape[1] // 2, get_preset(options.preset)
    marked, middle = clip.evenly(count, half), clip.start + half
    footage = Footage(clip.video, Framing(preset, clip.video.size), clip.start, middle - 1)
    model = Study([(footage, clip.queries(marked))], network, preset).run()
    return clip.shares(cyctrack.track(clip.path, weights=model, start=middle, end=clip.end), marked)


def run(clip, count, network, options):
    marked = clip.evenly(1 if options.asked else count)
    job = Workspace(
        clip.video, clip.queries(marked), network, options.preset, start=clip.start, end=clip.end
    )
    result = Learner(job).run() if options.learn else job.run()
    for _ in range(count - 1 if options.asked else 0):
        clip.answer(result, marked)
        job.set_marks(clip.queries(marked))
        result = job.run()
    return clip.shares(result, marked)


def report(name, count, shares, seconds):
    right, wrong, sure, both = 100 * shares
    figures = right, wrong, sure, 100 * both / max(sure, 1e-9), seconds
    print("", name, count, *(f"{figure:.1f}" for figure in figures), "", sep=" | ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--marks", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--weights")
    parser.add_argument("--preset", default="default")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--asked", action="store_true")
    kind.add_argument("--learn", action="store_true")
    kind.add_argument("--unseen", action="store_true")
    options = parser.parse_args()
    network = cyctrack.load_weights(options.weights)
    rows = csv.DictReader(options.table.read_text().splitlines())
    clips = {
        row["name"]: Clip(options.clips, row["name"], float(row["tolerance"]))
        for row in rows
        if row["name"] in (options.only or [row["name"]])
    }
    print("| clip | marks | right | wrong | sure | wrong among the sure | seconds |")
    for count in options.marks:
        shares, times = [], [time.perf_counter()]
        for name, clip in clips.items():
            shares.append((run_unseen if options.unseen else run)(clip, count, network, options))
            times.append(time.perf_counter())
            report(name, count, shares[-1], times[-1] - times[-2])
        report("mean", count, np.mean(shares, axis=0), times[-1] - times[0])


if __name__ == "__main__":
    main()
