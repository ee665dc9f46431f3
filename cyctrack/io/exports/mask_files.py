"""Carried masks on disk, written a frame at a time: a folder of indexed PNGs, or an overlay."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2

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


def _overlay(found: Segmented, palette: Pixels) -> Pixels:
    """Only the objects' bounding box is tinted, and a pixel round it that closes their outline."""
    pixels = found.frame.rgb().copy()
    left, top, width, height = cv2.boundingRect(found.labels)
    box = slice(max(top - 1, 0), top + height + 1), slice(max(left - 1, 0), left + width + 1)
    pixels[box] = tint(pixels[box], Mask(found.labels[box], palette))
    return pixels


@contextmanager
def _video_writer(path: Path, video: Video, palette: Pixels) -> Iterator[Write]:
    with outward_movie_writer(path, video) as write:
        yield lambda found: write(_overlay(found, palette), found.frame.time, found.backward)


def mask_writer(path: Path, video: Video, palette: Pixels) -> AbstractContextManager[Write]:
    if names_folder(path):
        return _folder_writer(path, palette)
    if path.suffix.lower() != ".mp4":
        raise InputError(f"{path}: end its name in .mp4, or name a folder, without an extension")
    return _video_writer(path, video, palette)
