"""g from rendered tosses: H.264 at an uneven rate, tracked and measured with default settings.

python benchmarks/gravity.py [--tosses N] [--keep FOLDER]
"""

import argparse
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from planes import leaves

import cyctrack

G = 9.81
TOSSES = [
    # picture height, mean frames/s, the ball's radius in m, whether it has a pattern, shutter in s
    (720, 30, 0.07, False, 1 / 500),
    (480, 60, 0.10, True, 1 / 250),
    (360, 24, 0.12, True, 0),
    (1080, 30, 0.035, False, 1 / 250),
]
VIEW_HEIGHT = 2.0
"""Metres that the picture spans."""
FINE = 4
"""The ball is drawn this many times too large, and reduced."""


def place(time, height):
    """Pixels."""
    return (
        np.array([0.4 + 2.4 * time, VIEW_HEIGHT - 0.3 - 5 * time + G / 2 * time**2])
        * height
        / VIEW_HEIGHT
    )


def frame(time, wall, ball, radius, shutter):
    height, reach = len(wall), round(2 * radius) + 8
    corner = place(time, height).astype(int) - reach
    grid = (np.indices((2 * reach * FINE,) * 2, np.float32)[::-1].transpose(1, 2, 0) + 0.5) / FINE
    picture = np.pad(wall, [(reach, reach), (reach, reach), (0, 0)]).astype(np.float32)
    window = picture[corner[1] + reach :, corner[0] + reach :][: 2 * reach, : 2 * reach]
    behind, exposures = cv2.resize(window, None, None, FINE, FINE, cv2.INTER_NEAREST), []
    for moment in time + np.linspace(-0.5, 0.5, 5 if shutter else 1) * shutter:
        own = ((grid + corner - place(moment, height)) / radius).astype(np.float32)
        skin = cv2.remap(ball, (own + 1) * len(ball) / 2, None, cv2.INTER_LINEAR)
        exposures.append(np.where((own**2).sum(2, keepdims=True) < 1, skin, behind))
    window[:] = cv2.resize(np.mean(exposures, 0), window.shape[:2], interpolation=cv2.INTER_AREA)
    return picture[reach:-reach, reach:-reach]


def render(path, seed, height, rate, radius, patterned, shutter):
    rng, size = np.random.default_rng(seed), (height * 16 // 9 // 2 * 2, height)
    wall, ball = leaves(size, rng), np.full((64, 64, 3), (240, 120, 30), np.uint8)
    if patterned:
        ball = cv2.resize(rng.integers(0, 256, (5, 5, 3), np.uint8), (64, 64))
    stamps = np.cumsum([0, *rng.choice([0.6, 1, 1, 1.4, 2], rate) * 1000 / 1.2 / rate]).astype(int)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", rate, {"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.time_base = stream.time_base = Fraction(1, 1000)
        for stamp in stamps[stamps < 1020].tolist():
            pixels = frame(stamp / 1000, wall, ball, radius * height / VIEW_HEIGHT, shutter)
            pixels = cv2.convertScaleAbs(
                pixels + 2 * rng.standard_normal((*size[::-1], 1), np.float32)
            )
            picture = av.VideoFrame.from_ndarray(pixels, "rgb24")
            picture.pts, picture.time_base = stamp, Fraction(1, 1000)
            file.mux(stream.encode(picture))
        file.mux(stream.encode(None))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tosses", type=int, default=len(TOSSES))
    parser.add_argument(
        "--keep", type=Path, help="keep the videos and tracks here; reuse the videos"
    )
    given = parser.parse_args()
    print("| toss | tracked | track error, px | g, median of frames | worst frame | unsmoothed |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for seed, toss in enumerate(TOSSES[: given.tosses]):
            if not (path := Path(given.keep or folder, f"toss{seed}.mp4")).exists():
                render(path, seed, *toss)
            height, rate, *_ = toss
            result = cyctrack.track(path, [place(0, height)])
            result.save(path.with_suffix(".npz"))
            miss = np.linalg.norm(result.tracks[0] - place(result.times, height).T, axis=1)
            scale = (0, 0, 0, height, f"{VIEW_HEIGHT}m")
            found, raw = (
                -cyctrack.measure(result, scale=scale, smooth=smooth).acceleration[0, :, 1]
                for smooth in (None, 0)
            )
            print(
                f"| {height}p, {rate}/s | {result.visible.mean():.0%} | {np.median(miss):.2f} "
                f"| {np.nanmedian(found):.3f} | {np.nanmax(abs(found / G - 1)):.1%} "
                f"| {np.nanmax(abs(raw / G - 1)):.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
