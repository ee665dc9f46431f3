import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyctrack.evaluation.mask_metrics import boundary, boundary_accuracy, region_similarity
from cyctrack.evaluation.point_metrics import make_queries, point_metrics


def test_point_metrics_on_a_worked_example():
    truth = np.zeros((1, 5, 2))
    tracks = np.array([[[99, 0], [0.5, 0], [0, 2], [0, 0], [0, 0]]])
    truly_visible, visible = np.array([[1, 1, 1, 1, 0]], bool), np.array([[1, 1, 1, 0, 1]], bool)
    metrics = point_metrics(truth, truly_visible, tracks, visible, np.arange(5)[None] > 0)
    assert metrics["pts_within_2"] == pytest.approx(200 / 3)  # 2 pixels is not under 2
    assert (metrics["jaccard_2"], metrics["jaccard_4"]) == (20, 50)
    assert (metrics["average_jaccard"], metrics["occlusion_accuracy"]) == (38, 50)


def test_query_modes():
    visible = np.ones((3, 7), bool)
    visible[1, :2] = visible[2] = False
    first, strided = make_queries(visible, "first"), make_queries(visible, "strided")
    assert (first.tracks.tolist(), first.frames.tolist()) == ([0, 1], [0, 2])
    assert first.scored[1].tolist() == [0, 0, 0, 1, 1, 1, 1]
    assert (strided.tracks.tolist(), strided.frames.tolist()) == ([0, 0, 1], [0, 5, 5])
    assert strided.scored[2].tolist() == [1, 1, 1, 1, 1, 0, 1]


def test_mask_metrics_on_shifted_halves():
    columns, empty = np.arange(200)[None].repeat(100, 0), np.zeros((100, 200), bool)
    assert region_similarity(columns < 80, columns < 100) == 0.8
    assert [boundary_accuracy(columns < 80, columns < edge) for edge in (82, 83)] == [1, 0]
    assert (region_similarity(empty, empty), boundary_accuracy(empty, empty)) == (1, 1)
    assert boundary_accuracy(columns < 80, empty) == 0


@given(st.integers(0, 1000))
def test_boundary_accuracy_equals_its_definition(seed):
    a, b = np.random.default_rng(seed).random((2, 200, 250)) < 0.002
    edges = [np.argwhere(boundary(region)) for region in (a, b)]
    near = np.linalg.norm(edges[0][:, None] - edges[1], axis=-1) <= 3
    precision, recall = near.any(axis=0).mean(), near.any(axis=1).mean()
    assert boundary_accuracy(a, b) == pytest.approx(2 * precision * recall / (precision + recall))
