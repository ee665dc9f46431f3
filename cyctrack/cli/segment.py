"""`cyctrack segment`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cyctrack.cli import options
from cyctrack.cli.outputs import chosen_outputs, stem_of, write_stream
from cyctrack.errors import InputError

MASK_HELP = (
    "A PNG with one colour or index per object; 0 is background. "
    "May be repeated, each with its --frame, to add or correct objects."
)


def segment(
    video: options.Video,
    mask: Annotated[list[Path], Option(help=MASK_HELP)],
    frame: Annotated[list[int] | None, Option(min=0, help="The frame of each mask.")] = None,
    out: Annotated[list[Path] | None, Option(help="A folder for PNGs, or an .mp4 overlay.")] = None,
    start: options.Start = 0,
    end: options.End = None,
    resolution: options.Resolution = None,
    preset: options.Preset = "default",
    fps: options.Fps = None,
    weights: options.Weights = None,
    device: options.Device = None,
) -> None:
    """Carry a mask of one or more objects through a video."""
    from cyctrack.io.exports.mask_files import mask_writer
    from cyctrack.io.masks import read_masks
    from cyctrack.io.video.opening import open_video

    frames = frame or [start]
    if not len(mask) == len(frames) == len(set(frames)):
        raise InputError(
            "give each --mask its own --frame, as in --mask a.png --frame 0 --mask b.png "
            "--frame 85; objects on one frame go in one file, each in its own colour"
        )
    footage = open_video(video, fps)
    given = read_masks(mask, footage.size)
    endings, inputs = ["_masks", ".masks.mp4"], [video, *mask, weights]
    with chosen_outputs(out, stem_of(video), endings, inputs, folders=True) as outputs:
        writers = {path: mask_writer(path, footage, given[0].palette) for path in outputs}

        from cyctrack import api

        network = options.load_network(weights, device)
        masks = {index: one.labels for index, one in zip(frames, given, strict=True)}
        results = api.segment(
            footage, masks, network, preset, start=start, end=end, resolution=resolution
        )
        write_stream(results, writers, footage.expected_frames(start, end))
