"""Time `cyctrack.track` on a GPU, and compare its tracks with the CPU's.

python benchmarks/gpu.py [--device cuda] [--weights FILE]
"""

import argparse
import time

import numpy as np

import cyctrack
from cyctrack.evaluation.synthetic import random_scene

CASES = [("fast", 256), ("default", 256), ("best", 256), ("default", 10_000)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--weights")
    arguments = parser.parse_args()
    frames = np.stack(list(random_scene(99, 150, (256, 256)).frames()))
    xy = np.random.default_rng(0).uniform(13, 243, (10_000, 2))

    def timed(preset, points, device, length=None):
        start = time.perf_counter()
        result = cyctrack.track(frames[:length], xy[:points], arguments.weights, preset, device)
        return result, len(result.frames) / (time.perf_counter() - start)

    print("| preset | points | frames/s |\n|---|---|---|")
    for preset, points in CASES:
        timed(preset, points, arguments.device, 9)
        print(f"| {preset} | {points} | {timed(preset, points, arguments.device)[1]:.0f} |")
    here, there = (timed("default", 256, device)[0] for device in ("cpu", arguments.device))
    apart = np.linalg.norm(here.tracks - there.tracks, axis=-1)[here.visible & there.visible]
    print(
        f"Against the CPU: {np.median(apart):.3f} px apart at the median, "
        f"{(apart < 0.5).mean():.1%} within 0.5 px, "
        f"{(here.visible == there.visible).mean():.1%} with the same visibility."
    )


if __name__ == "__main__":
    main()
