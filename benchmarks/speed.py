"""Time cyctrack beside its peers, with peak memory. Run it on an idle Linux or macOS machine.

    python benchmarks/speed.py [--only WORD]... [--beside CHECKOUT] [--tapvid FILE]

Each case runs in a process of its own. API cases time the call; command cases time the whole
command, start-up included. The videos are rendered once into --folder.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

SIZES = {"256": (256, 256), "480p": (854, 480), "1080p": (1920, 1080), "4K": (3840, 2160)}
RENDERED = {"256": 150, "480p": 60, "1080p": 50, "4K": 15}
"""Frames rendered at each size. Longer videos play them to and fro."""
CORNERS = "500,300,1400,300,1400,800,500,800"
REPEATS, LONG_ENOUGH = 5, 12
"""An API case is repeated this often, or until it has taken this many seconds."""


def make_video(path, size, length):
    import av

    from cyctrack.evaluation.synthetic import random_scene

    stills = path.with_name(f"{size}.npy")
    if not stills.exists():
        np.save(stills, np.stack(list(random_scene(99, RENDERED[size], SIZES[size]).frames())))
    frames = [
        av.VideoFrame.from_ndarray(f, "rgb24").reformat(format="yuv420p") for f in np.load(stills)
    ]
    frames += frames[-2:0:-1]
    with av.open(str(path.with_suffix(".tmp")), "w", "mp4") as file:
        stream = file.add_stream("libx264", 30, {"preset": "superfast", "crf": "26"})
        stream.codec_context.width, stream.codec_context.height = SIZES[size]
        for index in range(length):
            frames[index % len(frames)].pts = index
            file.mux(stream.encode(frames[index % len(frames)]))
        file.mux(stream.encode(None))
    path.with_suffix(".tmp").rename(path)


def make_looped(path, length):
    import reader

    reader.make_video(path, *SIZES["1080p"], 60, length)


def tracker_named(name):
    if name in ("fast", "default", "best"):
        import cyctrack

        return partial(cyctrack.track, preset=name)
    import peers

    return getattr(peers, name)


def print_median(call):
    seconds = []
    while len(seconds) < REPEATS and sum(seconds) < LONG_ENOUGH:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    print(np.median(seconds))


def time_call(stills, tracker, points, length):
    """Print the seconds that one tracker takes on frames in memory, once warmed up."""
    frames, call = np.load(stills)[:length], tracker_named(tracker)
    xy = np.random.default_rng(0).uniform(0.05, 0.95, (points, 2)) * frames.shape[2:0:-1]
    call(frames[:3], np.float32(xy[:10]))
    print_median(lambda: call(frames, np.float32(xy)))


def time_real(path, tracker):
    """Print the seconds for five labelled points of each TAP-Vid video, and then the frames."""
    from PIL import Image

    from cyctrack.evaluation.point_data import pickled

    jobs, call = [], tracker_named(tracker)
    for _, load in pickled([path]):
        video = load()
        frames = [Image.fromarray(each).resize((256, 256), Image.LANCZOS) for each in video.frames]
        jobs.append((np.stack(frames), np.float32(video.points[video.visible[:, 0], 0][:5] * 256)))
    call(jobs[0][0][:3], jobs[0][1])
    print_median(lambda: [call(*job) for job in jobs])
    print(sum(len(frames) for frames, _ in jobs))


def time_function(path, name, options):
    """Print the seconds that a function of the library takes on a file."""
    import cyctrack

    print_median(partial(getattr(cyctrack, name), path, **options))


def measure(command, folder, checkout=None):
    """A command's standard output, its seconds and its peak memory in MB."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        env = os.environ | ({"PYTHONPATH": str(checkout.resolve())} if checkout else {})
        child = subprocess.Popen(
            command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=errors
        )
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            errors.seek(0)
            raise RuntimeError(errors.read().decode().strip().splitlines()[-1])
    return (
        output,
        time.perf_counter() - start,
        usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    )


class Cases:
    def __init__(self, folder, raft_python, tapvid, checkout=None):
        self.folder, self.raft_python, self.checkout = folder, raft_python, checkout
        self.tapvid = tapvid

    def _own(self, function, *arguments, python=sys.executable):
        return [python, str(Path(__file__).resolve()), "--call", json.dumps([function, *arguments])]

    def video(self, size, length):
        path = self.folder / f"{size}-{length}.mp4"
        if not path.exists():
            subprocess.run(self._own("make_video", str(path), size, length), check=True)
        return str(path)

    def call(self, tracker, points=100, length=150, size="256", busy=False):
        self.video(size, 2)
        python = self.raft_python if tracker == "raft_small" else sys.executable
        command = self._own("time_call", f"{size}.npy", tracker, points, length, python=python)
        other = subprocess.Popen([sys.executable, "-c", "while True: pass"]) if busy else None
        try:
            output, _, memory = measure(command, self.folder, self.checkout)
        finally:
            if other:
                other.kill()
        return length, float(output), memory

    def real(self, tracker):
        if not self.tapvid:
            raise RuntimeError("needs --tapvid")
        command = self._own("time_real", str(self.tapvid.resolve()), tracker)
        output, _, memory = measure(command, self.folder, self.checkout)
        seconds, frames = map(float, output.split())
        return frames, seconds, memory

    def function(self, frames, name, path, **options):
        command = self._own("time_function", str(path), name, options)
        output, _, memory = measure(command, self.folder, self.checkout)
        return frames, float(output), memory

    def command(self, frames, *arguments):
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            return frames, *measure(
                [sys.executable, "-m", "cyctrack", *map(str, arguments)], scratch, self.checkout
            )[1:]

    def track(self, size, length, *more, grid=10):
        video = self.video(size, length)
        return self.command(length, "track", video, "--grid", grid, "--out", "t.csv", *more)

    def marks(self, size, frames):
        """Five points, marked on `frames`, which must show the same picture as the first."""
        spots = np.random.default_rng(0).uniform(0.2, 0.8, (5, 2)) * SIZES[size]
        rows = [f"{n},{frame},{x},{y}\n" for frame in frames for n, (x, y) in enumerate(spots)]
        (points := self.folder / "marks.csv").write_text("".join(["id,frame,x,y\n", *rows]))
        return points

    def marked(self, size, length, frames, *more):
        options = "--points", self.marks(size, frames), "--out", "t.csv", *more
        return self.command(length, "track", self.video(size, length), *options)

    def both_ends(self, length):
        rows = f"id,frame,x,y\na,0,400,200\nb,{length - 1},300,250\n"
        (points := self.folder / "marks.csv").write_text(rows)
        options = "--points", points, "--out", "t.csv"
        return self.command(length, "track", self.video("480p", length), *options)

    def learning(self, length):
        """`learn` from five marks spread over a 1080p video whose every 60 frames are the same."""
        video = self.folder / f"looped-{length}.mp4"
        if not video.exists():
            subprocess.run(self._own("make_looped", str(video), length), check=True)
        options = "--points", self.marks("1080p", range(0, length, length // 300 * 60))
        return self.command(length, "learn", video, *options, "--out", "m.safetensors")

    def tracks(self, length):
        video, tracks = self.video("256", length), self.folder / f"tracks-{length}.npz"
        if not tracks.exists():
            self.command(length, "track", video, "--grid", 3, "--preset", "fast", "--out", tracks)
        return tracks

    def segment(self, size, length):
        from PIL import Image

        width, height = SIZES[size]
        mask = Image.new("L", (width, height))
        mask.paste(1, (width // 3, height // 3, width // 2, height // 2))
        mask.save(self.folder / "mask.png")
        return self.command(
            length, "segment", self.video(size, length), "--mask", self.folder / "mask.png"
        )

    def train(self, steps, files):
        corpus = self.folder / f"corpus-{files}"
        if not corpus.exists():
            corpus.mkdir()
            for index in range(files):
                (corpus / f"{index}.mp4").symlink_to(self.video("256", 300))
        (self.folder / "train.yaml").write_text(f"steps: {steps}\nchecks: 0\n")
        return self.command(steps, "train", corpus, "--config", self.folder / "train.yaml")

    def all(self):
        call, track, command, video = self.call, self.track, self.command, self.video
        return {
            "peer Lucas-Kanade": lambda: call("lucas_kanade"),
            "peer DIS": lambda: call("dis"),
            "peer RAFT-small": lambda: call("raft_small", length=20),
            "api default": lambda: call("default"),
            "api fast": lambda: call("fast"),
            "api best": lambda: call("best"),
            "api 5 points": lambda: call("default", 5),
            "api 10,000 points": lambda: call("default", 10_000),
            "api beside a busy process": lambda: call("default", busy=True),
            "api 1080p": lambda: call("default", length=50, size="1080p"),
            "api 4K": lambda: call("default", length=15, size="4K"),
            "real video, 5 points": lambda: self.real("default"),
            "real video, DIS": lambda: self.real("dis"),
            "api auto": lambda: self.function(120, "track", video("480p", 120), auto=100),
            "api plane": lambda: self.function(100, "plane", video("1080p", 100), corners=CORNERS),
            "api measure": lambda: self.function(300, "measure", self.tracks(300)),
            "start-up, 30 frames": lambda: self.marked("256", 30, [0]),
            "5 points, 1080p": lambda: self.marked("1080p", 300, [0]),
            "5 points, 480p, one mark": lambda: self.marked("480p", 473, [0]),
            "5 points, 480p, five marks": lambda: self.marked("480p", 473, range(0, 473, 118)),
            "5 points, 480p, --learn": lambda: self.marked(
                "480p", 473, range(0, 473, 118), "--learn"
            ),
            "--auto 100, 480p": lambda: command(
                120, "track", video("480p", 120), "--auto", 100, "--out", "t.csv"
            ),
            "plane 1080p": lambda: command(
                100, "plane", video("1080p", 100), "--corners", CORNERS, "--out", "p.npz"
            ),
            "measure, 9 points": lambda: command(
                300, "measure", self.tracks(300), "--out", "m.csv"
            ),
            "learn, a minute of 1080p": lambda: self.learning(1800),
            "learn, an hour of 1080p": lambda: self.learning(108_000),
            "track 256, 600 frames": lambda: track("256", 600),
            "track 256, 9 points": lambda: track("256", 300, grid=3),
            "track 256, 10,000 points": lambda: track("256", 40, grid=100),
            "track 1080p, 600 frames": lambda: track("1080p", 600),
            "track 1080p, 600 frames, overlay": lambda: track("1080p", 600, "--out", "o.mp4"),
            "track 4K, 120 frames": lambda: track("4K", 120),
            "length 480p, 300, marked at both ends": lambda: self.both_ends(300),
            "length 480p, 3,000, marked at both ends": lambda: self.both_ends(3000),
            "flow 256": lambda: command(149, "flow", video("256", 150)),
            "flow 1080p": lambda: command(11, "flow", video("1080p", 12)),
            "flow 1080p --from": lambda: command(11, "flow", video("1080p", 12), "--from", 4),
            "segment 480p": lambda: self.segment("480p", 120),
            "segment 1080p": lambda: self.segment("1080p", 40),
            "eval synthetic": lambda: command(8 * 48, "eval", "--benchmark", "synthetic"),
            "train, 40 steps": lambda: self.train(40, 10),
            "train, 1 step on 20,000 files": lambda: self.train(1, 20_000),
        }


def cells(case):
    try:
        frames, seconds, memory = case()
    except RuntimeError as error:
        return f"not run: {error} | | |"
    return f"{frames / seconds:.1f} | {seconds:.1f} | {memory:.0f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", help="run the cases whose names hold this")
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir(), "cyctrack-speed")
    )
    parser.add_argument("--beside", type=Path, help="also time this other checkout of cyctrack")
    parser.add_argument("--raft-python", default=sys.executable, help="one that has torchvision")
    parser.add_argument("--tapvid", type=Path, help="a TAP-Vid pickle, for the real videos")
    parser.add_argument("--call", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.call:
        function, path, *rest = arguments.call
        return globals()[function](Path(path), *rest)
    arguments.folder.mkdir(exist_ok=True)
    checkouts = [None, *filter(None, [arguments.beside])]
    folder, python = arguments.folder.resolve(), arguments.raft_python
    cases = [Cases(folder, python, arguments.tapvid, checkout).all() for checkout in checkouts]
    print("| case |" + " frames/s | seconds | peak MB |" * len(cases))
    print("|---" * (1 + 3 * len(cases)) + "|")
    for name in cases[0]:
        if any(word in name for word in arguments.only or [""]):
            print(f"| {name} |", *(cells(each[name]) for each in cases), flush=True)


if __name__ == "__main__":
    main()
