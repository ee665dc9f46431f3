"""Carried masks on disk, written a frame at a time: a folder of indexed PNGs, or an overlay."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from cyctrack.data.coordinates import Pixels
from cyctrack.errors import InputError
from cyctrack.files import atomic_path, names_folder
from cyctrack.io.exports.movie import outward_movie_writer
from cyctrack.io.masks import Mask, tint, write_mask
from cyctrack.io.video.source import Frame, Video


class Segmented(NamedTuple):
    frame: Frame
    """Has the frame's `index`, `time` and `rgb()`."""
    labels: Pixels
    """(H, W); 0 is background."""
    backward: bool
    """Whether this frame lies before the first given mask."""


Write = Callable[[Segmented], None]


@contextmanager
def _folder_writer(path: Path, palette: Pixels) -> Iterator[Write]:
    with atomic_path(path) as folder:
        folder.mkdir()
        yield lambda found: write_mask(
            Mask(found.labels, palette), folder / f"{found.frame.index:05}.png"
        )


@contextmanager
def _video_writer(path: Path, video: Video, palette: Pixels) -> Iterator[Write]:
    with outward_movie_writer(path, video) as write:
        yield lambda found: write(
            tint(found.frame.rgb(), Mask(found.labels, palette)), found.frame.time, found.backward
        )


def mask_writer(path: Path, video: Video, palette: Pixels) -> AbstractContextManager[Write]:
    if names_folder(path):
        return _folder_writer(path, palette)
    if path.suffix.lower() != ".mp4":
        raise InputError(f"{path}: end its name in .mp4, or name a folder, without an extension")
    return _video_writer(path, video, palette)
