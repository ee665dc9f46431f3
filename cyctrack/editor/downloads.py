"""The files that the page offers, by the ending of their names."""

import shutil
from collections.abc import Callable
from pathlib import Path

from cyctrack.data.tracks import TrackResult
from cyctrack.editor import motion
from cyctrack.io.exports import formats
from cyctrack.io.video.source import Video

MODEL = ".safetensors"
MEASUREMENTS = (".motion.csv", ".motion.summary.csv", ".motion.png")
TRACKS = tuple(f".tracks{ending}" for ending in formats.ENDINGS if ending != ".mp4")
ENDINGS = (*TRACKS, ".overlay.mp4", *MEASUREMENTS, MODEL)


def write(
    path: Path,
    result: TrackResult,
    video: Video,
    scale: str | None,
    model: Path | None,
    advance: Callable[[], None],
) -> None:
    if model and path.name.endswith(MODEL):
        shutil.copyfile(model, path)
    elif path.name.endswith(MEASUREMENTS):
        motion.measure(result, scale).save(path)
    else:
        # A SLEAP project links to the video, from wherever the browser puts it.
        source = video if path.suffix == ".mp4" else Path(video.name).absolute()
        formats.export(result, path, source, advance)
