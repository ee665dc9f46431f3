"""Small videos whose motion is known, and helpers for tracking in them."""

from collections import deque
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
import torch

from cyctrack.data.marks import Queries, marks_from_rows
from cyctrack.evaluation.synthetic import Layer, Scene, texture
from cyctrack.io.video.opening import open_video
from cyctrack.tracking.workspace import Workspace

EXAMPLES = Path(__file__).parents[1] / "examples"


def errors(tracks, truth):
    return np.linalg.norm(tracks - np.asarray(truth), axis=-1)


def new_job(network, video, rows, resolution=None, preset="default"):
    marks = Queries.from_marks(marks_from_rows(rows))
    return Workspace(open_video(video), marks, network, preset, resolution=resolution)


def resume_midway(job, resumed, step):
    """Finish `job`, and then `resumed` from what `job` had saved after that step."""
    for done, _ in enumerate(job.steps()):
        if done == step:
            job.result().save("partial.npz", job.snapshot())
    resumed.restore(dict(np.load("partial.npz")), "partial.npz")
    deque(resumed.steps(), maxlen=0)


def poses(length, start, velocity=(0, 0), turn=0.0):
    time = torch.arange(float(length))
    x, y = (start[axis] + velocity[axis] * time for axis in (0, 1))
    return torch.stack([x, y, turn * time, torch.ones(length)], dim=1)


def picture(side, seed=0):
    return texture(side, "pebbles", np.random.default_rng(seed))


def sliding_scene(length=8, size=(96, 64), velocity=(1.5, -0.75), seed=0, turn=0.0):
    centre = size[0] / 2, size[1] / 2
    layer = Layer(picture(2 * max(size), seed), poses(length, centre, velocity, turn))
    return Scene([layer], size, noise=0.003)


def render(scene):
    return np.stack(list(scene.frames()))


@cache
def sliding(length=8, size=(96, 64), velocity=(1.5, -0.75), seed=0):
    """Frames of a texture that moves by `velocity` pixels a frame."""
    frames = render(sliding_scene(length, size, velocity, seed))
    frames.flags.writeable = False
    return frames


def write_video(
    path,
    frames,
    codec="libx264",
    layout="yuv420p",
    stamps=None,
    muxer=None,
    prepare=None,
    **options,
):
    """`stamps` are in milliseconds; by default the rate is 25 frames/s."""
    defaults = {"crf": "12", "preset": "veryfast"} if codec == "libx264" else {}
    with av.open(f"file:{path}", "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, 25, defaults | options)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = layout
        if stamps is not None:
            stream.codec_context.time_base = stream.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for index, pixels in enumerate(frames):
            source = "rgb24" if pixels.ndim == 3 else "gray16le"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), source)
            if stamps is not None:
                frame.pts, frame.time_base = stamps[index], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return Path(path)
