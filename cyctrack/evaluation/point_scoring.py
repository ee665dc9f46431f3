"""Scoring a point tracker on one labelled video."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from cyctrack.data.coordinates import Pixels
from cyctrack.evaluation.baselines import PointTracker
from cyctrack.evaluation.journal import Journal, Row
from cyctrack.evaluation.point_data import Labelled
from cyctrack.evaluation.point_metrics import Mode, Protocol, make_queries, point_metrics
from cyctrack.io.drawing.painter import Painter
from cyctrack.io.exports.movie import movie_writer
from cyctrack.io.video.source import resize

SIDE = 256
"""TAP-Vid's frame size, and the pixels in which its thresholds are always counted."""
COMPARISON_SIDE = 512


class Question(NamedTuple):
    """One video under a protocol: what a tracker is given, and the answer."""

    frames: Pixels
    """(T, H, W, 3)."""
    queries: NDArray[Any]
    """(Q, 3): frame, x and y, in those frames' pixels."""
    protocol: Protocol
    truth: NDArray[Any]
    """(Q, T, 2) in 0..1."""
    truly_visible: NDArray[np.bool_]
    """(Q, T)."""


def pose_question(video: Labelled, mode: Mode, native: bool) -> Question | None:
    """None if no visible label would be scored. `native` skips the resize."""
    rows, starts, scored = protocol = make_queries(video.visible, mode)
    truth, truly_visible = video.points[rows], video.visible[rows]
    if video.known is not None:
        scored &= video.known[rows]
    if not (scored & truly_visible).any():
        return None
    frames = np.stack(
        [
            frame
            if native
            else np.asarray(Image.fromarray(frame).resize((SIDE, SIDE), Image.Resampling.LANCZOS))
            for frame in video.frames
        ]
    )
    # A label may lie a fraction of a pixel outside the frame.
    xy = truth[np.arange(len(rows)), starts].clip(0, 1) * frames.shape[2:0:-1]
    return Question(frames, np.column_stack([starts, xy]), protocol, truth, truly_visible)


def score_points(
    question: Question, tracker: PointTracker, journal: Journal | None, comparison: Path | None
) -> Row:
    """The video's metrics, from the `journal` if it has them."""
    frames, queries, (rows, _, scored), truth, truly_visible = question
    size = np.array(frames.shape[2:0:-1])

    def compute() -> Row:
        tracks, visible = tracker(frames, queries)
        if comparison:
            once = np.unique(rows, return_index=True)[1]
            _write_comparison(
                comparison,
                frames,
                np.nan_to_num(tracks[once] / size, nan=-1).clip(-1, 2),
                visible[once],
                truth[once],
                truly_visible[once],
            )
        metrics = point_metrics(
            truth * SIDE, truly_visible, tracks * (SIDE / size), visible, scored
        )
        return {"queries": len(rows), **metrics}

    if journal is None:
        return compute()
    return journal.row(
        [frames, truth, truly_visible, scored], compute, not comparison or comparison.exists()
    )


def _write_comparison(
    path: Path,
    frames: Pixels,
    tracks: NDArray[Any],
    visible: NDArray[np.bool_],
    truth: NDArray[Any],
    truly_visible: NDArray[np.bool_],
) -> None:
    """Predictions as dots, each tied to a white cross at the truth. Positions are 0..1."""
    zoom = max(COMPARISON_SIDE / max(frames.shape[1:3]), 1)
    size = round(frames.shape[2] * zoom), round(frames.shape[1] * zoom)
    painter = Painter([""] * len(tracks), size)
    with movie_writer(path, size) as write:
        for time, frame in enumerate(frames):
            image = Image.fromarray(resize(frame, size))
            draw, now = ImageDraw.Draw(image), slice(time, time + 1)
            for point in np.flatnonzero(truly_visible[:, time]):
                x, y = (truth[point, time] * size).tolist()
                draw.line([x, y, *(tracks[point, time] * size).tolist()], painter.colours[point])
                draw.line([x - 6, y, x + 6, y, x, y, x, y - 6, x, y + 6], "white")
            write(painter.paint(np.asarray(image), tracks[:, now] * size, visible[:, now]), np.nan)
