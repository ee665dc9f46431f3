"""Changing marks, and tracking in any order, give what a fresh run would."""

from collections import deque
from itertools import islice

import numpy as np
import pytest
from footage import errors, sliding

from cyctrack.data.marks import Mark, Queries
from cyctrack.io.video.opening import open_video
from cyctrack.tracking.workspace import Workspace

FRAMES = sliding(40, (64, 48), (0.5, -0.25))


def marks(*rows, hidden=()):
    given = [Mark("", x + t / 2, y - t / 4, t, name) for name, t, x, y in rows]
    return Queries.from_marks([*given, *(Mark("", 0, 0, t, name, False) for name, t in hidden)])


def workspace(network, queries):
    return Workspace(open_video(FRAMES), queries, network, resolution=48)


def assert_same(result, fresh):
    assert result.ids.tolist() == fresh.ids.tolist()
    assert errors(result.tracks, fresh.tracks).max() < 0.02
    assert np.abs(result.confidence - fresh.confidence).max() < 0.02


A, B = [("a", t, 20, 30) for t in (2, 20, 35)], [("b", 10, 35, 25)]


@pytest.mark.parametrize(
    ("changed", "steps"),
    [
        (marks(*A, *B, ("a", 27, 20.5, 30)), 2 * (35 - 20 - 2)),
        (marks(A[0], A[2], *B), 2 * (35 - 2 - 1)),
        (marks(*B, *A), 0),
        (marks(*B), 0),
        (marks(*A, ("renamed", *B[0][1:])), 0),
        (marks(*A, *B, hidden=[("a", 37)]), 4),
    ],
)
def test_a_changed_mark_tracks_only_its_own_stretches(network, changed, steps):
    edited = workspace(network, marks(*A, *B))
    edited.run()
    edited.set_marks(changed)
    assert edited.progress == (0, steps)
    assert_same(edited.run(), workspace(network, changed).run())
    assert edited.progress == (steps, steps)


def test_tracks_fill_in_outward_from_the_focus_however_often_it_moves(network):
    queries = marks(*A, *B)
    edited = workspace(network, queries)
    deque(islice(edited.steps(focus=20), 8), maxlen=0)
    assert np.isfinite(edited.result().tracks[0, 18:23]).all()
    assert np.isnan(edited.result().tracks[0, 30]).all()
    for focus in (3, 38, 11, 30, 0):
        deque(islice(edited.steps(focus), 7), maxlen=0)
    edited.set_marks(queries := marks(*A, *B, ("b", 25, 35, 25)))
    deque(edited.steps(focus=25), maxlen=0)
    assert_same(edited.result(), workspace(network, queries).run())


def test_a_hidden_mark_hides_its_point_and_is_stored_apart(network):
    result = workspace(network, marks(*B, hidden=[("b", 4), ("b", 15)])).run()
    assert np.flatnonzero(~result.visible[0]).tolist() == [4, 15]
    assert result.hidden_marks.tolist() == [[0, 4], [0, 15]]
    assert (len(result.queries), len(result.corrections)) == (1, 0)
