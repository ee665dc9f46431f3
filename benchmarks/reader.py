"""Time the video reader as a viewer uses it, and check that its memory is flat in length.

    python benchmarks/reader.py [--only WORD]... [--cpu]

Run it on an idle Linux or macOS machine. Each case runs in a process of its own, and its video is
written once into --folder: one group of pictures of a noisy pan, encoded once and repeated.
"""

import argparse
import itertools
import json
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import av
import numpy as np
from PIL import Image
from speed import measure

from cyctrack.io.video.opening import open_video

RATE = 30
BITS_PER_PIXEL = 0.13
"""8 Mbit/s at 1080p."""
JUMPS, STEPS = 10, 90


def encode_group(path, width, height, group):
    rng = np.random.default_rng(0)
    coarse = rng.integers(0, 256, (height // 12, (width + 2 * group) // 12), np.uint8)
    wide = Image.fromarray(coarse).resize((width + 2 * group, height), Image.Resampling.BICUBIC)
    wide, noise = np.asarray(wide) // 2 + 60, rng.integers(0, 8, (2 * height, width), np.uint8)
    bits = str(round(BITS_PER_PIXEL * width * height * RATE))
    options = {"preset": "superfast", "b": bits, "x264-params": f"keyint={group}:scenecut=0"}
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", RATE, options, width=width, height=height)
        for index in range(group):
            luma = wide[:, 2 * index :][:, :width] + noise[rng.integers(height) :][:height]
            planes = np.vstack([luma, np.full_like(luma[::2], 128)])
            file.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        file.mux(stream.encode(None))


def make_video(path, width, height, group, length):
    once, unfinished = path.with_name(f"{height}p-{group}.mp4"), path.with_suffix(".tmp")
    if not once.exists():
        encode_group(once, width, height, group)
    with av.open(str(once)) as old, av.open(str(unfinished), "w", "mp4") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        packets = [packet for packet in old.demux(video=0) if packet.size]
        for repeat, packet in itertools.product(range(length // group), packets):
            copy, shift = av.Packet(bytes(packet)), round(repeat * group / RATE / packet.time_base)
            copy.pts, copy.dts, copy.duration = (
                packet.pts + shift,
                packet.dts + shift,
                packet.duration,
            )
            copy.stream, copy.time_base = stream, packet.time_base
            copy.is_keyframe = packet.is_keyframe
            new.mux(copy)
    unfinished.rename(path)


def view(path, cpu):
    """Print the mean milliseconds that each action takes, conversion to RGB included."""
    clock = time.process_time if cpu else time.perf_counter

    def timed(action):
        start = clock()
        action()
        return 1000 * (clock() - start)

    def visit(numbers):
        spent = [timed(lambda n=n: video.frame(int(n)).rgb()) for n in numbers]
        return f"{np.mean(spent):.0f} ms (worst {max(spent):.0f})"

    first = timed(lambda: open_video(path).frame(0).rgb())
    video = open_video(path)
    print(f"first picture {first:.0f} ms, counting {timed(video.count):.0f} ms", end=", ")
    print("jump", visit(np.random.default_rng(0).integers(video.count(), size=JUMPS)), end=", ")
    video.frame(start := video.count() // 2 + 60)
    print("step", visit(range(start, start + STEPS)), end=", ")
    video.frame(start := video.count() // 3 + 60)
    print("step back", visit(range(start, start - STEPS, -1)), end="")


def sweep(path):
    video = open_video(path)
    for frames in video.frames(), video.frames_backward(0, video.count()):
        deque((frame.luma() for frame in frames), maxlen=0)
    print("forward, then backward", end="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", help="run the cases whose names hold this")
    parser.add_argument("--cpu", action="store_true", help="give CPU time, summed over threads")
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir(), "cyctrack-reader")
    )
    parser.add_argument("--call", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.call:
        function, path, *rest = arguments.call
        return globals()[function](Path(path), *rest)
    folder = arguments.folder.resolve()
    folder.mkdir(exist_ok=True)

    def call(*parts):
        command = [sys.executable, str(Path(__file__).resolve()), "--call", json.dumps(parts)]
        return measure(command, folder)

    cases = [((1920, 1080, group, 18_000), ["view", arguments.cpu]) for group in (30, 250)]
    cases += [((854, 480, 150, length), ["sweep"]) for length in (300, 3000)]
    print("| case | result | peak MB |\n|---|---|---|")
    for (width, height, group, length), (function, *rest) in cases:
        name = f"{function} {height}p, {length} frames, keyframe every {group}"
        if any(word in name for word in arguments.only or [""]):
            path = folder / f"{height}p-{group}-{length}.mp4"
            if not path.exists():
                call("make_video", str(path), width, height, group, length)
            output, _, memory = call(function, str(path), *rest)
            print(f"| {name} | {output.decode()} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
