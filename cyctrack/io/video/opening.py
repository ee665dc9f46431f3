"""The one way in to every kind of video, for tracking and training alike."""

import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyctrack.errors import InputError
from cyctrack.io.video.container import VideoFile
from cyctrack.io.video.images import PLATE_SUFFIXES, TIFF_SUFFIXES, UNREADABLE, is_image
from cyctrack.io.video.norpix import NORPIX_MAGIC, NorpixSequence
from cyctrack.io.video.source import ENDS_EARLY, UnreadableVideoError, Video, check_fps
from cyctrack.io.video.stacks import ArrayFile, ArrayVideo, ImageFolder
from cyctrack.io.video.tiff import TIFF_MAGIC, TiffStack

VideoLike = str | os.PathLike[str] | NDArray[Any] | Video

VIDEO_SUFFIXES = {
    ".3gp", ".asf", ".avi", ".cine", ".dv", ".flv", ".gif", ".h264", ".h265", ".hevc", ".m2t",
    ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mod", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf",
    ".npy", ".nut", ".ogv", ".qt", ".seq", ".ts", ".vob", ".webm", ".wmv", ".y4m",
}  # fmt: skip
"""What a search of a folder takes for video. A file named directly may be called anything."""


def open_video(source: VideoLike, fps: float | None = None) -> Video:
    """Open a file, a folder of images or a (T, H, W, 3) uint8 array. `fps` sets its times."""
    check_fps(fps)
    if isinstance(source, Video):
        video = source
    elif isinstance(source, str | os.PathLike):
        video = _open_path(Path(source))
    else:
        video = ArrayVideo(np.asarray(source))
    video.fps = fps or video.fps
    return video


def _open_path(path: Path) -> Video:
    if path.is_dir():
        images = [file for file in path.iterdir() if is_image(file.name)]
        # A plate may have a thumbnail beside it, or a whole set of proxies.
        plate = [file for file in images if file.suffix.lower() in PLATE_SUFFIXES]
        others = [file for file in images if file.suffix.lower() not in PLATE_SUFFIXES]
        return ImageFolder(str(path), max(others, plate, key=len))
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if path.suffix.lower() in TIFF_SUFFIXES or magic in TIFF_MAGIC:
            return TiffStack(path)
        if path.suffix.lower() in PLATE_SUFFIXES:
            return ImageFolder(str(path), [path])
        if magic == NORPIX_MAGIC:
            return NorpixSequence(path)
        if path.suffix.lower() == ".npy":
            return ArrayFile(path)
    except InputError:
        raise
    except UNREADABLE as error:
        cause = ENDS_EARLY if isinstance(error, struct.error) else error
        raise UnreadableVideoError(f"{path}: cannot be read as video ({cause})") from None
    return VideoFile(path)


def _is_stack(path: Path) -> bool:
    try:
        return TiffStack(path).length != 1
    except UNREADABLE:
        return True  # so that whoever opens it names the fault


def find_videos(root: Path) -> list[Path]:
    """Every video under `root`, in a fixed order. A folder of images counts as one video."""
    if root.is_file():
        return [root]
    if not root.is_dir():
        raise InputError(f"{root}: no such file or folder")
    found, visited = [], set()
    for folder, folders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        names = [] if real in visited else sorted(names)
        folders[:] = [] if real in visited else sorted(n for n in folders if not n.startswith("."))
        visited.add(real)
        paths = [Path(folder, name) for name in names if not name.startswith(".")]
        videos = [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]
        images = [path for path in paths if is_image(path.name)]
        tiffs = [path for path in images if path.suffix.lower() in TIFF_SUFFIXES]
        if tiffs and _is_stack(tiffs[0]):
            videos += tiffs
        # Pictures beside videos are their thumbnails, not frames.
        found += videos or ([Path(folder)] if len(images) > 1 else [])
    if not found:
        raise InputError(f"{root}: no videos found in this folder or below it")
    return found
