"""The best preset, in which a point's neighbours vote on it."""

import numpy as np
import pytest
import torch
from footage import errors, new_job, picture, poses, render, resume_midway, sliding, sliding_scene

import cyctrack
from cyctrack import InputError
from cyctrack.evaluation.synthetic import Layer, Scene
from cyctrack.tracking.points import point_set

SIZE = 128, 96


def tracked_beside_truth(network, scene, points):
    result = cyctrack.track(render(scene), points, network, "best")
    return result, *(part.numpy() for part in scene.tracks(torch.tensor(points).float()))


def test_a_turn_does_not_bias_the_vote(network):
    scene = sliding_scene(12, SIZE, (0.5, 0), turn=0.03)
    result, truth, _ = tracked_beside_truth(network, scene, [[64, 48], [40, 40], [80, 60]])
    assert errors(result.tracks, truth).max() < 0.5


def test_a_speck_that_jiggles_is_not_held_back_by_the_still_ground(network):
    route = poses(12, (64, 48))
    route[:, 0] += 2 * torch.arange(12).sin()
    speck = Layer(picture(32, 4), route, (2, 2))
    scene = Scene([*sliding_scene(12, SIZE, (0, 0)).layers, speck], SIZE)
    result, truth, _ = tracked_beside_truth(network, scene, [[64, 48]])
    assert errors(result.tracks, truth).max() < 0.35
    assert result.visible.all()


def test_points_either_side_of_an_edge_keep_to_their_own_surface(network):
    body = Layer(picture(128, 9), poses(12, (34, 48), (0, 1.5)), (30, 900))
    scene = Scene([*sliding_scene(12, SIZE, (0, 0)).layers, body], SIZE)
    result, truth, _ = tracked_beside_truth(network, scene, [[60, 40], [68, 40]])
    assert errors(result.tracks, truth).max() < 1
    assert result.visible.all()


def test_a_track_does_not_depend_on_the_other_queries(network, monkeypatch):
    monkeypatch.setattr(point_set, "CPU_GROUP", 40)
    others = [[frame, 20 + 10 * frame, 20] for frame in range(5)]
    alone = cyctrack.track(sliding(), [[3, 40, 30]], network, "best")
    together = cyctrack.track(sliding(), [*others, [3, 40, 30]], network, "best")
    assert errors(alone.tracks[0], together.tracks[-1]).max() < 0.01


@pytest.mark.parametrize("resolution", [None, 40])
def test_resuming_gives_the_same_result(network, resolution):
    rows = [[0, 30, 30], [2, 60, 30]]
    job, resumed = (new_job(network, sliding(), rows, resolution, "best") for _ in range(2))
    resume_midway(job, resumed, 4)
    assert np.array_equal(resumed.result().tracks, job.result().tracks)


def test_too_many_points_are_refused(network):
    points, tracker = np.full((10_001, 2), 5), cyctrack.Tracker(network, "best")
    with pytest.raises(InputError, match="best preset's limit of 10,000"):
        cyctrack.track(sliding(), points, network, "best")
    tracker.update(sliding()[0])
    with pytest.raises(InputError, match="best preset's limit of 10,000"):
        tracker.add(points)
