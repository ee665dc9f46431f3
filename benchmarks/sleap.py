"""Give cyctrack and SLEAP the same few marks, on the same cores, and score the rest.

    python benchmarks/sleap.py VIDEO REFERENCE.csv TOLERANCE [--peer SLEAP_ENV/bin/python]

REFERENCE.csv has `id,frame,x,y`. A position is right if it is reported visible, and within
TOLERANCE pixels. SLEAP needs an environment of its own:

    pip install sleap-nn==0.3.5 torch==2.14.1 torchvision==0.29.1

The row "plain" does not learn. "marks alone" fits cyctrack's detector for as many steps to
nothing but the marks.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np

import cyctrack
from cyctrack.data.marks import Mark, Queries
from cyctrack.io.points.reading import read_marks
from cyctrack.io.video.opening import open_video
from cyctrack.learning.finder import Finder
from cyctrack.learning.footage import Footage
from cyctrack.learning.guide import Guide
from cyctrack.learning.learner import Learner
from cyctrack.learning.teaching import Lesson, Teacher
from cyctrack.model.threads import workers_for
from cyctrack.tracking.workspace import Workspace


def marked_frames(known, count):
    """Early in each of `count` stretches, the frame on which most of (N, T) are `known`."""
    stretches = np.array_split(np.flatnonzero(known.any(0)), count)
    early = [each[: np.clip(len(each) // 4, 1, 25)] for each in stretches]
    return [int(each[known[:, each].sum(0).argmax()]) for each in early]


def with_learning(workspace):
    return Learner(workspace).run()


def marks_alone(workspace):
    marks, frames, viewer = workspace.marks, workspace.frames, workspace.viewer
    footage = Footage(workspace.video, viewer, workspace.start, workspace.end)
    teacher = Teacher(marks.ids, len(frames), workspace.network, None, 0)
    teacher.rounds = [sum(teacher.rounds)]
    lesson = Lesson(footage, frames, Guide.of(marks.ids, frames, viewer, marks, None))
    with workers_for(workspace.network.device) as workers:
        deque(teacher.teach([lesson], workers), maxlen=0)
    finder = Finder(teacher.model, footage, workspace)
    deque(finder.steps(), maxlen=0)
    return finder.result()


def sleap(python, video, marks, frames, steps):
    """(N, T, 2) positions, NaN where SLEAP finds none."""
    with tempfile.TemporaryDirectory() as folder:
        arrays = {"point": marks.point, "frame": marks.frame, "xy": marks.xy}
        np.savez(Path(folder, "job.npz"), ids=marks.ids, frames=np.array(frames), **arrays)
        script = Path(__file__).with_name("sleap_peer.py").absolute()
        command = [python.absolute(), script, video.absolute(), str(steps)]
        subprocess.run(command, cwd=folder, check=True)
        return np.load(Path(folder, "found.npy"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("video", type=Path)
    parser.add_argument("reference", type=Path)
    parser.add_argument("tolerance", type=float)
    parser.add_argument("--marks", type=int, default=5, help="marked frames")
    parser.add_argument("--peer", type=Path, help="the Python of SLEAP's environment")
    parser.add_argument("--peer-steps", type=int, default=2000)
    parser.add_argument("--only", nargs="+", choices=["cyctrack", "plain", "marks alone", "SLEAP"])
    args = parser.parse_args()

    video = open_video(args.video)
    given = Queries.from_marks(read_marks(args.reference, video.size))
    frames = range(int(given.frame.min()), int(given.frame.max()) + 1)
    truth = np.full((len(given.ids), len(frames), 2), np.nan)
    truth[given.point, given.frame - frames.start] = given.xy
    scored = np.isfinite(truth[..., 0])
    chosen = marked_frames(scored, args.marks)
    marks = Queries.from_marks(
        Mark(name, *truth[point, at], frames[at], name)
        for point, name in enumerate(given.ids)
        for at in [at for at in chosen if scored[point, at]] or [int(scored[point].argmax())]
    )
    scored[marks.point, marks.frame - frames.start] = False

    def ours(run):
        network = cyctrack.load_weights()
        result = run(Workspace(video, marks, network, start=frames.start, end=frames[-1]))
        return np.where(result.visible[..., None], result.tracks, np.nan)

    jobs = {"cyctrack": with_learning, "plain": Workspace.run, "marks alone": marks_alone}
    runs = {name: partial(ours, job) for name, job in jobs.items()}
    if args.peer:
        runs["SLEAP"] = lambda: sleap(args.peer, args.video, marks, frames, args.peer_steps)
    for name in args.only or runs:
        began = time.perf_counter()
        right = (np.linalg.norm(runs[name]() - truth, axis=-1) <= args.tolerance)[scored].mean()
        seconds = round(time.perf_counter() - began)
        print(json.dumps({"tracker": name, "right": round(100 * right, 1), "seconds": seconds}))


if __name__ == "__main__":
    main()
