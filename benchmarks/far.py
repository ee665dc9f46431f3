"""Far AJ: query each video's first frame, and score its last frame alone, pooled over all points.

    python benchmarks/far.py tapvid_davis.pkl [--only NAME ...] [--preset P] [--weights FILE]

It shows drift and finding again, which a mean over all frames hides. It is no official score.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import cyctrack
from cyctrack.evaluation.point_data import pickled
from cyctrack.evaluation.point_metrics import point_metrics

SIDE = 256


def ends(video, network, preset):
    """The true positions and visibility on the last frame, and cyctrack's."""
    frames = [Image.fromarray(frame).resize((SIDE, SIDE), Image.LANCZOS) for frame in video.frames]
    truth, visible = video.points[video.visible[:, 0]] * SIDE, video.visible[video.visible[:, 0]]
    result = cyctrack.track(np.stack(frames), truth[:, 0], network, preset)
    return [part[:, -1:] for part in (truth, visible, result.tracks, result.visible)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--weights")
    parser.add_argument("--preset", default="default")
    options = parser.parse_args()
    network = cyctrack.load_weights(options.weights)
    videos = (load() for name, load in pickled(options.files) if name in (options.only or [name]))
    parts = zip(*(ends(video, network, options.preset) for video in videos), strict=True)
    pooled = [np.concatenate(part) for part in parts]
    metrics = point_metrics(*pooled, np.ones_like(pooled[1]))
    for name in ("average_jaccard", "average_pts_within_thresh", "occlusion_accuracy"):
        print(f"{name}: {metrics[name]:.1f}")


if __name__ == "__main__":
    main()
