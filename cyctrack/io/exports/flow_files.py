"""Dense flow on disk, written a frame at a time: `.flo`, NPZ and a colour-wheel video."""

import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cyctrack.data.coordinates import Pixels
from cyctrack.errors import InputError
from cyctrack.files import atomic_path, names_folder
from cyctrack.io.exports.movie import outward_movie_writer
from cyctrack.io.video.source import Video

FORMAT_VERSION = 1
FLO_MAGIC = b"PIEH"
HALF_SATURATION = 0.01
"""Share of the frame's longer side at which a move is drawn half saturated."""
HIDDEN_LEVEL = 140
"""Brightness, of 255, at which hidden pixels are drawn."""


class FlowField(NamedTuple):
    """Where every pixel of frame `source` is on frame `target`."""

    source: int
    target: int
    flow: NDArray[np.float32]
    """(H, W, 2): x and y displacement in source pixels."""
    visible: NDArray[np.bool_]
    """(H, W): whether `target` shows the pixel."""
    time: float
    """Of `target`, in seconds."""


def write_flo(flow: NDArray[np.float32], path: Path) -> None:
    header = FLO_MAGIC + struct.pack("<ii", flow.shape[1], flow.shape[0])
    with path.open("wb") as file:
        file.writelines([header, np.ascontiguousarray(flow, "<f4").data])


def read_flo(path: Path) -> NDArray[np.float32]:
    """(H, W, 2) from Middlebury's format, where values above 1e9 mean unknown."""
    data = path.read_bytes()
    width, height = struct.unpack("<ii", data[4:12].ljust(8, b"\0"))
    if data[:4] != FLO_MAGIC or min(width, height) < 1 or len(data) != 12 + 8 * width * height:
        raise InputError(f"{path}: not a complete .flo file")
    return np.frombuffer(data, "<f4", offset=12).reshape(height, width, 2)


def colour_wheel(field: FlowField) -> Pixels:
    """Hue is direction (red is right), saturation is speed, and hidden pixels are darker.

    The scale is fixed, so a colour means the same on every frame.
    """
    x, y = cv2.split(field.flow)
    speed, angle = cv2.cartToPolar(x, y)
    planes = [
        cv2.convertScaleAbs(angle, alpha=180 / math.tau),
        cv2.convertScaleAbs(speed / (speed + HALF_SATURATION * max(speed.shape)), alpha=255),
        field.visible.view(np.uint8) * np.uint8(255 - HIDDEN_LEVEL) + np.uint8(HIDDEN_LEVEL),
    ]
    return np.asarray(cv2.cvtColor(cv2.merge(planes), cv2.COLOR_HSV2RGB), np.uint8)


Write = Callable[[FlowField], None]


@contextmanager
def _npz_writer(path: Path) -> Iterator[Write]:
    pairs = []
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:

        def put(name: str, array: Any) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)

        def write(field: FlowField) -> None:
            pairs.append((field.source, field.target))
            put(f"flow_{field.source}_{field.target}", field.flow)
            put(f"visible_{field.source}_{field.target}", field.visible)

        yield write
        put("pairs", sorted(pairs))
        put("format_version", FORMAT_VERSION)


@contextmanager
def _folder_writer(path: Path) -> Iterator[Write]:
    with atomic_path(path) as folder:
        folder.mkdir()

        def write(field: FlowField) -> None:
            stem = f"{field.source:06}_{field.target:06}"
            write_flo(field.flow, folder / f"{stem}.flo")
            Image.fromarray(field.visible).save(folder / f"{stem}.visible.png", compress_level=1)

        yield write


@contextmanager
def _flo_writer(path: Path) -> Iterator[Write]:
    with atomic_path(path) as temporary:

        def write(field: FlowField) -> None:
            if temporary.exists():
                raise InputError(
                    f"{path}: a .flo file holds one pair of frames; name a folder instead"
                )
            write_flo(field.flow, temporary)

        yield write


@contextmanager
def _video_writer(path: Path, video: Video) -> Iterator[Write]:
    with outward_movie_writer(path, video) as write:
        yield lambda field: write(colour_wheel(field), field.time, field.target < field.source)


def flow_writer(path: Path, video: Video) -> AbstractContextManager[Write]:
    """The writer that a name asks for. A name without an extension is a folder of `.flo` files."""
    writers = {".npz": _npz_writer, ".flo": _flo_writer}
    if names_folder(path):
        return _folder_writer(path)
    if path.suffix.lower() == ".mp4":
        return _video_writer(path, video)
    if path.suffix.lower() not in writers:
        raise InputError(f"{path}: end its name in .npz, .mp4 or .flo, or name a folder")
    return writers[path.suffix.lower()](path)
