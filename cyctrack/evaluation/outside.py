"""Other people's trackers: a Python callable, or predictions that were saved to files."""

import sys
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import quote

import numpy as np
import torch
from numpy.typing import NDArray

from cyctrack.data.coordinates import Pixels
from cyctrack.data.tracks import VISIBLE_ABOVE, TrackResult, read_arrays
from cyctrack.errors import InputError
from cyctrack.evaluation.baselines import PointTracker, Tracks
from cyctrack.files import atomic_path

AT_QUERY = 2.0
"""Pixels within which a tracker gives a query back, on that query's own frame."""
OTHER_SCALE = 0.1
"""Tracks scaled by less than this share are inaccurate, and not of another frame size."""
SAME_QUERY = 0.01
"""Pixels by which a stored query may differ from ours through rounding."""


def _import_file(path: str) -> ModuleType:
    """Under a name of its own, since the file's may be taken."""
    spec = spec_from_file_location("cyctrack_outside_tracker", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_callable(name: str) -> Callable[..., Any]:
    """What `FILE.py:FUNCTION` or `MODULE:FUNCTION` names. It can import its neighbours."""
    source, _, attribute = name.rpartition(":")
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise InputError(f"{source}: no such file")
    if not is_file and not all(map(str.isidentifier, source.split("."))):
        raise InputError(f"--tracker {name}: expected FILE.py:FUNCTION or MODULE:FUNCTION")
    sys.path.insert(0, str(Path(source).resolve().parent if is_file else Path.cwd()))
    try:
        module: Any = _import_file(source) if is_file else import_module(source)
    except ModuleNotFoundError as error:
        raise InputError(f"--tracker {name}: {error}") from None
    found = reduce(lambda holder, part: getattr(holder, part, None), attribute.split("."), module)
    if not callable(found):
        raise InputError(f"--tracker {name}: {source} has no function '{attribute}'")
    return found


def _numbers(values: Any, where: str) -> NDArray[np.float64]:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().double()
    try:
        return np.asarray(values, np.float64)
    except TypeError, ValueError, RuntimeError:
        raise InputError(f"{where}: tracks and visibility must be arrays of numbers") from None


def _flags(values: Any, where: str) -> NDArray[np.bool_]:
    chances = _numbers(values, where)
    if not ((chances >= 0) & (chances <= 1)).all():
        raise InputError(f"{where}: visibility must be true or false, or a chance from 0 to 1")
    return chances > VISIBLE_ABOVE


def _check_convention(
    tracks: NDArray[Any], queries: NDArray[Any], size: NDArray[Any], where: str
) -> None:
    """Refuse tracks that only pass through their queries if they are read another way."""
    rows, starts, asked = np.arange(len(queries)), queries[:, 0].astype(int), queries[:, 1:]
    given = tracks[rows, starts]

    def fits(xy: NDArray[Any]) -> bool:
        return bool(np.median(np.linalg.norm(xy - asked, axis=1)) <= AT_QUERY)

    if fits(given):
        return
    readings = {"are y, x, and not x, y": given[:, ::-1]}
    if tracks.shape[0] == tracks.shape[1]:
        readings["are (T, Q, 2), and not (Q, T, 2)"] = tracks[starts, rows]
    with np.errstate(all="ignore"):
        factor = size if len(rows) < 3 else np.median(asked / given, 0)
        spread_out = len(rows) < 3 or np.ptp(asked, axis=0).min() > 8 * AT_QUERY
        if spread_out and abs(factor - 1).max() > OTHER_SCALE:
            readings[f"are not in the pixels of the {size[0]}x{size[1]} frames"] = given * factor
    for mistake, xy in readings.items():
        if fits(xy):
            raise InputError(f"{where}: to judge by the query frames, the tracks {mistake}")


def _checked(
    tracks: Any, visible: NDArray[np.bool_], frames: Pixels, queries: NDArray[Any], where: str
) -> Tracks:
    xy, shape = _numbers(tracks, where), (len(queries), len(frames))
    if (xy.shape, visible.shape) != ((*shape, 2), shape):
        raise InputError(
            f"{where}: expected tracks of (Q, T, 2) = {(*shape, 2)} and visibility of {shape}, "
            f"not {xy.shape} and {visible.shape}"
        )
    _check_convention(xy, queries, np.array(frames.shape[2:0:-1]), where)
    return xy, visible


def called(function: Callable[..., Any], video: str) -> PointTracker:
    def tracker(frames: Pixels, queries: NDArray[Any]) -> Tracks:
        answer = function(frames, queries.astype(np.float32))
        if isinstance(answer, TrackResult):
            answer = answer.tracks, answer.visible
        if not (isinstance(answer, tuple | list) and len(answer) == 2):
            raise InputError(f"{video}: the tracker must return a pair: tracks and visibility")
        return _checked(answer[0], _flags(answer[1], video), frames, queries, video)

    return tracker


def file_of(folder: Path, video: str) -> Path:
    """No two videos share a file, and none leaves the folder."""
    return folder / f"{quote(video, safe=' ')}.npz"


def saved(path: Path) -> PointTracker:
    def tracker(frames: Pixels, queries: NDArray[Any]) -> Tracks:
        if not path.is_file():
            raise InputError(f"{path}: no such file, and leaving a video out would bias the score")
        arrays, where = read_arrays(path), str(path)
        if "tracks" not in arrays or ("visible" in arrays) == ("occluded" in arrays):
            raise InputError(f"{path}: expected 'tracks', and one of 'visible' and 'occluded'")
        asked = _numbers(arrays.get("queries", queries), where)
        if asked.shape != queries.shape or not (abs(asked - queries) <= SAME_QUERY).all():
            raise InputError(
                f"{path}: its queries are not this run's rows of frame, x, y; "
                "use the --mode and --native that --save-queries had"
            )
        flags = _flags(arrays.get("visible", arrays.get("occluded")), where)
        return _checked(arrays["tracks"], flags ^ ("occluded" in arrays), frames, queries, where)

    return tracker


def write_question(path: Path, frames: Pixels, queries: NDArray[Any]) -> None:
    """Exactly what a callable is given."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez(file, video=frames, queries=queries.astype(np.float32), format_version=1)
