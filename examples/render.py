"""Render the example: a disc passes behind a post while the camera drifts.

Writes `disc.mp4`, the queries `disc.points.csv` and the true tracks `disc.csv` beside this file.
"""

from pathlib import Path

import av
import numpy as np
import torch

from cyctrack.evaluation.synthetic import Layer, Scene, texture

FOLDER = Path(__file__).parent
FRAMES, RATE, SIZE = 60, 30, (384, 216)
POINTS = {"disc": (60, 100), "rim": (52, 124), "post": (192, 40), "ground": (310, 180)}


def scene() -> Scene:
    rng, t = np.random.default_rng(3), torch.linspace(0, 1, FRAMES)
    ground = torch.stack([192 - 24 * t, 108 + 8 * t, 0.03 * t, 1 + 0.04 * t], dim=1)
    disc = torch.stack([60 + 260 * t, 108 - 22 * (6 * t).sin(), 0.5 * t, 1 + 0.1 * t], dim=1)
    post = torch.stack([192 - 12 * t, 108 + 0 * t, 0 * t, 1 + 0 * t], dim=1)
    layers = [
        Layer(texture(512, "pebbles", rng) * 0.5 + 0.1, ground),
        Layer(texture(96, "pebbles", rng) * 0.8 + 0.2, disc, (32, 32)),
        Layer(texture(320, "pebbles", rng), post, (22, 300)),
    ]
    return Scene(layers, SIZE, noise=0)


def main() -> None:
    example = scene()
    # The quick encoder of overlays moves in whole pixels, and would show slow layers late.
    with av.open(FOLDER / "disc.mp4", "w") as file:
        stream = file.add_stream("libx264", RATE, {"preset": "slow", "crf": "14"})
        stream.codec_context.width, stream.codec_context.height = SIZE
        for frame in example.frames():
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode(None))
    queries = [f"{name},{x},{y}\n" for name, (x, y) in POINTS.items()]
    (FOLDER / "disc.points.csv").write_text("".join(["id,x,y\n", *queries]))
    tracks, visible = example.tracks(torch.tensor(list(POINTS.values()), dtype=torch.float32))
    rows = [
        f"{name},{frame},{x:.3f},{y:.3f},{visible[point, frame]:d}\n"
        for point, name in enumerate(POINTS)
        for frame, (x, y) in enumerate(tracks[point].tolist())
    ]
    (FOLDER / "disc.csv").write_text("".join(["id,frame,x,y,visible\n", *rows]))


if __name__ == "__main__":
    main()
