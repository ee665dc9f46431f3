"""Does `cyctrack train` help on footage of an unfamiliar kind? True tracks are used only to score.

python benchmarks/adaptation.py [--look speckle|cells] [--minutes 15]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np

import cyctrack
from cyctrack.evaluation.point_metrics import make_queries, point_metrics
from cyctrack.evaluation.synthetic import labelled_scene

TRAINING_SEEDS, SCORING_SEEDS = range(1000, 1016), range(2000, 2006)


def average_jaccard(weights, look):
    scores = []
    for seed in SCORING_SEEDS:
        video = labelled_scene(seed, look=look)
        rows, starts, scored = make_queries(video.visible, "first")
        truth = video.points[rows] * 256
        queries = np.column_stack([starts, truth[np.arange(len(rows)), starts]])
        result = cyctrack.track(np.stack(list(video.frames)), queries, weights)
        metrics = point_metrics(truth, video.visible[rows], result.tracks, result.visible, scored)
        scores.append(metrics["average_jaccard"])
    return fmean(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--look", choices=["speckle", "cells"], default="cells")
    parser.add_argument("--minutes", default="15")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        videos, run = Path(folder, "videos"), Path(folder, "run")
        videos.mkdir()
        for seed in TRAINING_SEEDS:
            np.save(videos / f"{seed}.npy", list(labelled_scene(seed, look=arguments.look).frames))
        command = ["train", videos, "--out", run, "--minutes", arguments.minutes]
        subprocess.run([sys.executable, "-m", "cyctrack", *command], check=True)
        for name, weights in (("shipped", None), ("adapted", run / "weights.safetensors")):
            print(f"{arguments.look}, {name}: AJ {average_jaccard(weights, arguments.look):.1f}")


if __name__ == "__main__":
    main()
