"""What `plane` returns, and its files."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cyctrack.data.tracks import TrackResult
from cyctrack.errors import InputError
from cyctrack.files import atomic_path, check_outputs
from cyctrack.io.exports import formats, pins, plane_movies
from cyctrack.io.exports.columns import write_columns
from cyctrack.io.video.opening import VideoLike, open_video
from cyctrack.io.video.source import Video
from cyctrack.measuring.units import Floats

PINS = {".nk": pins.nuke_pin, ".txt": pins.after_effects_pin, ".py": pins.blender_plane}
HOMOGRAPHIES = ".homographies.csv"
STEADY = (".stabilised.mp4", ".stabilized.mp4")
ENDINGS = (HOMOGRAPHIES, *STEADY, *formats.ENDINGS)


@dataclass(frozen=True, eq=False)
class PlaneResult(TrackResult):
    """The tracks of a plane's four corners. One is visible if it is placed and in the picture."""

    homographies: Floats = field(kw_only=True)
    """(T, 3, 3) from the marked frame's pixels to each frame's, on columns of x, y, 1."""
    found: NDArray[np.bool_] = field(kw_only=True)
    """(T,): whether the plane was seen. Elsewhere its place is interpolated, or held."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], name: str) -> Self:
        corners = TrackResult.from_arrays(arrays, name)
        length = len(corners.frames)
        shapes = [np.shape(arrays.get(key, ())) for key in ("ids", "homographies", "found")]
        if shapes != [(4,), (length, 3, 3), (length,)]:
            raise InputError(f"{name}: is a track file, but not one from `cyctrack plane`")
        return cls(**vars(corners), homographies=arrays["homographies"], found=arrays["found"])

    def export(
        self,
        path: str | os.PathLike[str],
        video: VideoLike | None = None,
        image: str | os.PathLike[str] | None = None,
        advance: Callable[[], None] = lambda: None,
    ) -> None:
        """Write what `plane --out` would. A movie needs the `video`, and may pin an `image` on."""
        ending = formats.ending_of(path := Path(path), ENDINGS)
        source = video.name if isinstance(video, Video) else video
        check_outputs([path], self.made_from(source, image).inputs)
        if ending in PINS:
            with atomic_path(path) as temporary:
                temporary.write_text("".join(PINS[ending](self)), "utf-8", newline="")
        elif ending == HOMOGRAPHIES:
            entries = {f"h{i + 1}{j + 1}": self.homographies[:, i, j] for i, j in np.ndindex(3, 3)}
            stamps = {"frame": self.frames, "time": self.times, "found": self.found}
            write_columns(stamps | entries, path, digits=12)
        elif not ending.endswith(".mp4"):
            formats.export(self, path, video)
        elif video is None:
            raise InputError(f"{path}: a movie needs the video")
        elif ending in STEADY:
            plane_movies.write_stabilised(self, open_video(video), path, advance)
        else:
            picture = plane_movies.read_insert(Path(image)) if image else None
            plane_movies.write_preview(self, open_video(video), picture, path, advance)
