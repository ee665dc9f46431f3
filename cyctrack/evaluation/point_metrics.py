"""TAP-Vid's query protocols and metrics."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Mode = Literal["first", "strided"]
THRESHOLDS = (1, 2, 4, 8, 16)
QUERY_STRIDE = 5


class Protocol(NamedTuple):
    """Q queries on N true tracks of T frames."""

    tracks: NDArray[np.int64]
    """(Q,): the true track that each query is on."""
    frames: NDArray[np.int64]
    """(Q,)."""
    scored: NDArray[np.bool_]
    """(Q, T)."""


def scored_frames(query_frames: NDArray[Any], length: int, mode: Mode) -> NDArray[np.bool_]:
    """(Q, T): the frames after each query in first mode, and all but its own in strided mode."""
    offsets = np.arange(length) - query_frames[:, None]
    return np.asarray(offsets > 0 if mode == "first" else offsets != 0)


def make_queries(visible: NDArray[np.bool_], mode: Mode) -> Protocol:
    """Query (N, T) tracks on their first visible frame, or on every fifth frame where visible."""
    if mode == "first":
        tracks = np.flatnonzero(visible.any(axis=1))
        frames = visible[tracks].argmax(axis=1)
    else:
        strides, tracks = np.nonzero(visible[:, ::QUERY_STRIDE].T)
        frames = strides * QUERY_STRIDE
    return Protocol(tracks, frames, scored_frames(frames, visible.shape[1], mode))


def point_metrics(
    truth: NDArray[Any],
    truly_visible: NDArray[np.bool_],
    tracks: NDArray[Any],
    visible: NDArray[np.bool_],
    scored: NDArray[np.bool_],
) -> dict[str, float]:
    """One video's metrics in percent, from (Q, T, 2) pixel positions and (Q, T) flags."""
    squared_error = np.square(tracks.astype(np.float64) - truth).sum(axis=-1)
    seen, claimed = truly_visible & scored, visible & scored
    metrics = {"occlusion_accuracy": (seen == claimed)[scored].mean()}
    for threshold in THRESHOLDS:
        correct = seen & (squared_error < threshold**2)
        false_positives = (claimed & ~correct).sum()
        metrics[f"pts_within_{threshold}"] = correct.sum() / seen.sum()
        metrics[f"jaccard_{threshold}"] = (correct & claimed).sum() / (seen.sum() + false_positives)
    for name, prefix in (
        ("average_jaccard", "jaccard"),
        ("average_pts_within_thresh", "pts_within"),
    ):
        metrics[name] = np.mean([metrics[f"{prefix}_{threshold}"] for threshold in THRESHOLDS])
    return {name: 100 * float(value) for name, value in metrics.items()}
