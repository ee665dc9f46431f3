"""Pictures, marks and tracks, in the forms that the page reads."""

from base64 import b64encode
from enum import IntEnum
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from cyctrack.data.tracks import SURE_ABOVE, TrackResult
from cyctrack.editor.edits import Points
from cyctrack.io.video.source import Frame

JPEG_QUALITY = 90


class Standing(IntEnum):
    """A point on a frame. Where frames share a column of the timeline, the highest shows."""

    SURE = 0
    PENDING = 1
    HIDDEN = 2
    DOUBTFUL = 3


def jpeg(frame: Frame, shrink: int) -> bytes:
    """A quick picture, for moving through the video."""
    pixels: Any = frame.rgb()
    if shrink > 1:
        size = [max(side // shrink, 1) for side in pixels.shape[1::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    quality = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)[1].tobytes()


def png(frame: Frame) -> bytes:
    """Exactly the pixels that the tracker is given."""
    return cv2.imencode(".png", cv2.cvtColor(frame.rgb(), cv2.COLOR_RGB2BGR))[1].tobytes()


def points(given: Points) -> list[dict[str, Any]]:
    """Each mark is its frame, x and y; one that says "hidden" is its frame alone."""
    return [
        {
            "name": name,
            "marks": [
                [frame, mark.x, mark.y] if mark.visible else [frame]
                for frame, mark in sorted(marks.items())
            ],
        }
        for name, marks in given.items()
    ]


def packed(values: NDArray[Any], kind: str = "<f4") -> str:
    return b64encode(values.astype(kind).tobytes()).decode()


def _columns(result: TrackResult, first: int, stop: int) -> slice:
    return slice(*np.searchsorted(result.frames, [first, stop]))


def _standings(result: TrackResult, at: slice) -> NDArray[np.uint8]:
    standings = np.full(result.visible[:, at].shape, Standing.HIDDEN, np.uint8)
    standings[result.visible[:, at]] = Standing.DOUBTFUL
    standings[result.confidence[:, at] > SURE_ABOVE] = Standing.SURE
    standings[np.isnan(result.tracks[:, at, 0])] = Standing.PENDING
    return standings


def tracks(result: TrackResult | None, first: int, stop: int) -> dict[str, Any]:
    """(N, T, 3) float32: x, y and standing, on as many of those frames as there are."""
    if result is None:
        return {"ids": [], "columns": 0, "values": ""}
    at = _columns(result, first, stop)
    values = np.dstack([result.tracks[:, at], _standings(result, at)])
    return {"ids": result.ids.tolist(), "columns": values.shape[1], "values": packed(values)}


def overview(result: TrackResult | None, first: int, stop: int, columns: int) -> dict[str, Any]:
    """(N, C) uint8 standings, with those frames shared evenly among up to `columns`."""
    if result is None:
        return tracks(None, first, stop)
    standings = _standings(result, _columns(result, first, stop))
    columns = min(columns, stop - first)
    edges = np.arange(columns) * (stop - first) // columns
    edges = edges[edges < standings.shape[1]]
    values = np.full((len(standings), columns), Standing.PENDING, np.uint8)
    if len(edges):
        values[:, : len(edges)] = np.maximum.reduceat(standings, edges, axis=1)
    return {"ids": result.ids.tolist(), "columns": columns, "values": packed(values, "u1")}
