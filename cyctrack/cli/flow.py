"""`cyctrack flow`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cyctrack.cli import options
from cyctrack.cli.outputs import chosen_outputs, stem_of, write_stream

OUT_HELP = "A .npz file, an .mp4 colour-wheel video, or a folder for .flo files. May be repeated."


def flow(
    video: options.Video,
    source: Annotated[
        int | None, Option("--from", min=0, help="Go from this frame to every other.")
    ] = None,
    out: Annotated[list[Path] | None, Option(help=OUT_HELP)] = None,
    start: options.Start = 0,
    end: options.End = None,
    resolution: options.Resolution = None,
    preset: options.Preset = "default",
    fps: options.Fps = None,
    weights: options.Weights = None,
    device: options.Device = None,
) -> None:
    """Flow and visibility for every pixel, from each frame to the next."""
    from cyctrack.io.exports.flow_files import flow_writer
    from cyctrack.io.video.opening import open_video

    footage = open_video(video, fps)
    endings, inputs = [".flow.npz", ".flow.mp4"], [video, weights]
    with chosen_outputs(out, stem_of(video), endings, inputs, folders=True) as outputs:
        writers = {path: flow_writer(path, footage) for path in outputs}

        from cyctrack import api

        network = options.load_network(weights, device)
        fields = api.flow(
            footage, source, network, preset, start=start, end=end, resolution=resolution
        )
        write_stream(fields, writers, footage.expected_frames(start, end))
