"""End-point error of dense flow beside OpenCV's DIS, on Middlebury pairs and rendered motion.

    python benchmarks/middlebury.py PATH/TO/middlebury [--weights FILE] [--preset NAME]...

Each subfolder holds frame10.png, frame11.png and flow10.flo.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import imageio.v3 as imageio
import numpy as np

import cyctrack
from cyctrack.evaluation.synthetic import random_scene
from cyctrack.io.exports.flow_files import read_flo
from cyctrack.model.sampling import pixel_centres


def middlebury_pairs(folder):
    for path in sorted(folder.glob("*/flow10.flo")):
        frames = [imageio.imread(path.parent / f"frame{n}.png") for n in (10, 11)]
        yield path.parent.name, np.stack(frames), read_flo(path)


def rendered_pairs():
    """Ellipses over a drifting ground, one frame apart and four. Covered pixels count too."""
    for name, size, gap in (
        ("256 slow", (256, 256), 1),
        ("256 quick", (256, 256), 4),
        ("1080p", (1920, 1080), 1),
    ):
        scene = random_scene(50 + gap, gap + 1, size)
        layers = [replace(layer, poses=layer.poses[::gap]) for layer in scene.layers]
        scene, centres = replace(scene, layers=layers), pixel_centres(size)
        ends = scene.tracks(centres.flatten(0, 1))[0][:, 1].view_as(centres)
        yield name, np.stack(list(scene.frames())), (ends - centres).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--weights")
    parser.add_argument("--preset", action="append")
    arguments = parser.parse_args()
    network = cyctrack.load_weights(arguments.weights)
    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    for pair, frames, truth in (*middlebury_pairs(arguments.data), *rendered_pairs()):
        known = (np.abs(truth) < 1e9).all(axis=-1)
        flows = {"DIS": dis.calc(*(cv2.cvtColor(f, cv2.COLOR_RGB2GRAY) for f in frames), None)}
        for preset in arguments.preset or ("fast", "default", "best"):
            (field,) = cyctrack.flow(frames, weights=network, preset=preset)
            flows[preset] = field.flow
        errors = {
            name: np.linalg.norm((flow - truth)[known], axis=-1) for name, flow in flows.items()
        }
        print(f"{pair:12}", *(f"{name} {e.mean():.3f} " for name, e in errors.items()))


if __name__ == "__main__":
    main()
