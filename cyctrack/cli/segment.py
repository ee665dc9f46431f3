"""`cyctrack segment`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cyctrack.cli import options
from cyctrack.cli.outputs import check_outputs, fresh_names, stem_of, write_stream


def segment(
    video: options.Video,
    mask: Annotated[
        Path, Option(help="A PNG with one colour or index per object; 0 is background.")
    ],
    frame: Annotated[int | None, Option(min=0, help="The frame that the mask is for.")] = None,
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
    from cyctrack.io.masks import read_mask
    from cyctrack.io.video.opening import open_video

    footage = open_video(video, fps)
    labels, palette = read_mask(mask, footage.size)
    outputs = out or fresh_names(stem_of(video), ["_masks", ".masks.mp4"])
    check_outputs(outputs, [video, mask, weights], folders=True)
    writers = {path: mask_writer(path, footage, palette) for path in outputs}

    from cyctrack import api

    network = options.load_network(weights, device)
    masks = {start if frame is None else frame: labels}
    results = api.segment(
        footage, masks, network, preset, start=start, end=end, resolution=resolution
    )
    write_stream(results, writers, footage.expected_frames(start, end))
