"""End-point error of dense flow on Middlebury pairs, beside OpenCV's DIS.

    python benchmarks/middlebury.py PATH/TO/middlebury

Each subfolder holds frame10.png, frame11.png and flow10.flo.
"""

import argparse
from pathlib import Path

import cv2
import imageio.v3 as imageio
import numpy as np

import cyctrack
from cyctrack.io.exports.flow_files import read_flo


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--weights")
    arguments = parser.parse_args()
    network = cyctrack.load_weights(arguments.weights)
    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    for path in sorted(arguments.data.glob("*/flow10.flo")):
        truth = read_flo(path)
        known = (np.abs(truth) < 1e9).all(axis=-1)
        frames = np.stack([imageio.imread(path.parent / f"frame{n}.png") for n in (10, 11)])
        flows = {"DIS": dis.calc(*(cv2.cvtColor(f, cv2.COLOR_RGB2GRAY) for f in frames), None)}
        for preset in ("fast", "default", "best"):
            (field,) = cyctrack.flow(frames, weights=network, preset=preset)
            flows[preset] = field.flow
        errors = {
            name: np.linalg.norm((flow - truth)[known], axis=-1) for name, flow in flows.items()
        }
        print(f"{path.parent.name:12}", *(f"{name} {e.mean():.3f} " for name, e in errors.items()))


if __name__ == "__main__":
    main()
