"""Accuracy on rendered video whose motion is known: precision, small objects, cover, confidence.

python benchmarks/known_motion.py [--weights FILE] [--only NAME]
"""

import argparse
import tempfile
from itertools import accumulate, pairwise
from pathlib import Path

import av
import cv2
import numpy as np
import peers
import torch

import cyctrack
from cyctrack.evaluation.synthetic import Layer, Scene, labelled_scene, texture
from cyctrack.io.video.opening import open_video

HD = 1920, 1080
RIGHT_WITHIN = 4
"""Pixels of a 256 x 256 frame, for the confidence table."""


def path_through(length, keys):
    """(length, 4) poses through {frame: (x, y, turn, zoom)}."""
    columns = zip(*keys.values(), strict=True)
    return torch.tensor(
        np.stack([np.interp(range(length), list(keys), c) for c in columns], 1)
    ).float()


def as_h264(scene, folder, preset="medium"):
    """By default at x264's own default settings."""
    path = Path(folder, "scene.mp4")
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 30, {"preset": preset})
        stream.codec_context.width, stream.codec_context.height = scene.size
        for frame in scene.frames():
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode(None))
    return path


def lucas_kanade(path, xy):
    greys = (frame.luma().copy() for frame in open_video(path).frames())
    steps = accumulate(
        pairwise(greys), lambda xy, pair: peers.lucas_kanade_step(*pair, xy), initial=xy
    )
    return np.stack(list(steps), axis=1)


def errors_beside_lucas_kanade(network, scene, path, xy):
    truth = scene.tracks(torch.from_numpy(xy))[0].numpy()
    tracks = {
        "cyctrack": cyctrack.track(path, xy, network).tracks,
        "Lucas-Kanade": lucas_kanade(path, xy),
    }
    return {name: np.linalg.norm(found - truth, axis=-1) for name, found in tracks.items()}


def precision(network, folder):
    picture = texture(2200, "pebbles", np.random.default_rng(0))
    moved = 1010, 510, 0.03, 1.03
    for label, end, preset in (
        ("slow motion", moved, "medium"),
        ("slow motion, encoded in whole-pixel steps", moved, "ultrafast"),
        ("still scene", (960, 540, 0, 1), "medium"),
    ):
        scene = Scene(
            [Layer(picture, path_through(150, {0: (960, 540, 0, 1), 149: end}))], HD, 0.004
        )
        path = as_h264(scene, folder, preset)
        inner = open_video(path).frame(0).luma()[120:-120, 120:-120].copy()
        xy = cv2.goodFeaturesToTrack(inner, 100, 0.01, 50)[:, 0] + np.float32(120.5)
        for name, error in errors_beside_lucas_kanade(network, scene, path, xy).items():
            print(
                f"1080p {label}, {name}: median {np.median(error):.3f} px, "
                f"last frame {np.median(error[:, -1]):.3f}"
            )


def small_object(network, folder):
    """Textured discs have the ground's own pattern. Plain ones are dark or light, and faint."""
    for kind in ("textured", "plain"):
        rng, rows = np.random.default_rng(1), range(140, 1000, 110)
        layers = [Layer(texture(2000, "pebbles", rng), path_through(120, {0: (960, 540, 0, 1)}))]
        for index, y in enumerate(rows):
            picture = texture(32, "pebbles", rng)
            if kind == "plain":
                picture = picture * 0.35 + (0 if index % 2 else 0.65)
            route = {0: (40, y, 0, 1), 60: (900, y + 60, 0.3, 1), 119: (1880, y, 0.5, 1)}
            layers.append(Layer(picture, path_through(120, route), (10, 10)))
        scene, xy = Scene(layers, HD, 0.004), np.array([(40, y) for y in rows], "f")
        errors = errors_beside_lucas_kanade(network, scene, as_h264(scene, folder), xy)
        for name, error in errors.items():
            print(
                f"{kind} 20-pixel objects, {name}: {(error.max(1) < 2).sum()} of {len(xy)} "
                f"always within 2 px, {(error[:, -1] < 2).sum()} at the end; worst errors",
                error.max(1).round(1),
            )


def finding_again(network, _):
    for label in ("covered", "out of the frame"):
        hidden, found = [], []
        for seed in range(6):
            rng, covered = np.random.default_rng(seed), label == "covered"
            away = 128 if covered else -50
            route = {
                0: (128, 128, 0, 1),
                15: (away, 128, 0, 1),
                45: (away, 138, 0.05, 1),
                60: (140, 135, 0.1, 1.05),
            }
            layers = [Layer(texture(640, "pebbles", rng), path_through(66, route))]
            if covered:
                route = {
                    0: (-110, 128, 0, 1),
                    15: (110, 128, 0, 1),
                    45: (130, 128, 0, 1),
                    60: (380, 128, 0, 1),
                }
                layers.append(
                    Layer(texture(400, "pebbles", rng), path_through(66, route), (100, 300))
                )
            scene, xy = (
                Scene(layers, (256, 256)),
                torch.tensor(rng.uniform((60, 40), (160, 210), (30, 2))).float(),
            )
            truth, visible = (part.numpy() for part in scene.tracks(xy))
            result = cyctrack.track(np.stack(list(scene.frames())), xy, network)
            hidden.append(~result.visible[~visible])
            found.append(
                result.visible[:, -1] & (np.linalg.norm(result.tracks - truth, axis=-1)[:, -1] < 2)
            )
        print(
            f"{label} for 30 frames or more: reported hidden {np.concatenate(hidden).mean():.1%}, "
            f"found again {np.mean(found):.1%}"
        )


def confidence(network, _):
    scores, right = [], []
    for seed in range(100, 106):
        video = labelled_scene(seed, 120)
        truth, visible = video.points[video.visible[:, 0]] * 256, video.visible[video.visible[:, 0]]
        result = cyctrack.track(np.stack(list(video.frames)), truth[:, 0], network)
        scores.append(result.confidence)
        right.append(visible & (np.linalg.norm(result.tracks - truth, axis=-1) < RIGHT_WITHIN))
    scores, right = np.concatenate(scores), np.concatenate(right)
    for low, high in pairwise((0, 0.1, 0.5, 0.7, 0.85, 0.95, 1)):
        chosen = (scores >= low) & (scores <= high)
        print(f"confidence {low} to {high}: {right[chosen].mean():.1%} right, of {chosen.sum()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights")
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    network = cyctrack.load_weights(arguments.weights)
    for measure in (precision, small_object, finding_again, confidence):
        if arguments.only in measure.__name__:
            with tempfile.TemporaryDirectory() as folder:
                measure(network, folder)


if __name__ == "__main__":
    main()
