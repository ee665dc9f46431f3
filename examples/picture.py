"""Track the example, and save three frames of its overlay as the tracking page's picture."""

import tempfile
from pathlib import Path

import imageio.v3 as imageio
import numpy as np

import cyctrack
from cyctrack.io.video.opening import open_video

FOLDER = Path(__file__).parent
SHOWN = (16, 31, 52)


def main() -> None:
    result = cyctrack.track(FOLDER / "disc.mp4", FOLDER / "disc.points.csv")
    with tempfile.TemporaryDirectory() as scratch:
        cyctrack.export(result, Path(scratch, "overlay.mp4"), FOLDER / "disc.mp4")
        overlay = open_video(Path(scratch, "overlay.mp4"))
        frames = [overlay.frame(index).rgb() for index in SHOWN]
    panels = [np.pad(frame, [(0, 0), (2, 2), (0, 0)], constant_values=255) for frame in frames]
    imageio.imwrite(FOLDER.parent / "docs/example.jpg", np.hstack(panels), quality=92)


if __name__ == "__main__":
    main()
