"""Kinds of footage on which a tracker is tempted to be confidently wrong."""

from pathlib import Path

import numpy as np
import pytest
import torch
from footage import errors, picture, poses, render, sliding, sliding_scene

import cyctrack
from cyctrack.data.marks import Mark, Queries
from cyctrack.data.tracks import SURE_ABOVE
from cyctrack.evaluation.synthetic import Layer, Scene
from cyctrack.tracking.samples import Samples, merge

SIZE = 160, 112
STILL = Layer(picture(256), poses(40, (80, 56)))


def track(network, scene, points, **options):
    truth, visible = scene.tracks(torch.tensor(points).float())
    result = cyctrack.track(render(scene), points, network, **options)
    return result, errors(result.tracks, truth), visible.numpy()


def test_a_point_that_the_camera_left_behind_is_not_found_on_its_twin(network):
    tile = sliding(1, (120, 96))[0]
    wide = np.tile(tile, (1, 3, 1))
    frames = np.stack([wide[:, 6 * t : 6 * t + 112] for t in range(24)])
    result = cyctrack.track(frames, [[20, 30], [30, 60], [12, 80]], network)
    assert result.visible[:, :2].all() and not result.visible[:, 7:].any()


def test_a_cut_hides_every_point_until_their_shot_comes_back(network):
    shot, other = sliding(8, SIZE), sliding(6, SIZE, seed=5)
    points = np.array([(x, y) for x in (40, 70, 100) for y in (30, 60, 90)])
    result = cyctrack.track(np.concatenate([shot[:4], other, shot[3:]]), points, network)
    assert not result.visible[:, 4:10].any()
    assert result.visible[:, -1].all()
    assert errors(result.tracks[:, -1], points + np.array([10.5, -5.25])).max() < 0.5


def test_a_blinking_point_does_not_leap_to_its_twin(network):
    frames = np.repeat(sliding(1, SIZE) // 8 + 60, 20, 0)
    y, x = np.mgrid[: SIZE[1], : SIZE[0]] + 0.5
    for time, frame in enumerate(frames):
        for centre in [(90, 70)] if 6 <= time < 12 else [(90, 70), (50 + time, 50)]:
            frame[np.hypot(x - centre[0], y - centre[1]) < 4] = 240
    result = cyctrack.track(frames, [[50, 50]], network)
    assert not result.visible[0, 6:12].any()
    assert result.visible[0, -1] and errors(result.tracks[0, -1], [69, 50]) < 1


def test_a_thing_that_darts_off_is_not_left_behind_on_the_ground(network):
    route = poses(40, (30, 56))
    route[:, 0] += (torch.arange(40) - 4).clamp(min=0) % 12 * 9
    scene = Scene([STILL, Layer(picture(32, 4) * 0.3 + 0.7, route, (4, 4))], SIZE, 0.003)
    result, error, _ = track(network, scene, [[30, 56]])
    assert not (result.visible & (error > 6)).any()
    assert (result.visible & (error < 2)).mean() > 0.8


def test_a_hidden_point_stays_on_the_ground_while_the_camera_pans(network):
    pan = poses(24, (80, 56))
    pan[:, 0] -= (torch.arange(24) - 8).clamp(min=0) * 3
    cover = pan.clone()
    cover[:, 0] += 30
    cover[:4, 1] -= torch.tensor([70, 60, 40, 20])
    scene = Scene([Layer(picture(384), pan), Layer(picture(64, 3), cover, (18, 18))], SIZE)
    result, error, visible = track(network, scene, [[110, 56]])
    assert not visible[0, 5:].any() and not result.visible[0, 5:].any()
    assert error[0, -1] < 4


def test_a_cover_that_is_taken_for_the_camera_does_not_carry_points_away(network):
    cover = poses(40, (0, 56))
    cover[:, 0] = torch.tensor(np.interp(range(40), [0, 36], [-75, 260]))
    scene = Scene([STILL, Layer(picture(256, 9), cover, (70, 200))], SIZE)
    result, error, visible = track(network, scene, [(x, y) for x in (70, 100) for y in (30, 80)])
    assert not visible[:, 18].any() and not result.visible[:, 18].any()
    assert result.visible[:, -1].all() and error[:, -1].max() < 1


@pytest.mark.parametrize("degrees", [10, -20])
def test_a_fast_wheel_is_followed_all_the_way_round(network, degrees):
    wheel = Layer(picture(128, 6), poses(40, (80, 56), turn=np.radians(degrees)), (48, 48))
    result, error, _ = track(network, Scene([STILL, wheel], SIZE), [[100, 56], [70, 80], [60, 40]])
    assert result.visible.all() and error.max() < 2


def test_a_small_fast_ball_is_followed_when_it_reverses(network):
    route = poses(20, (0, 40), (0, 4))
    route[:, 0] = 330 - 30 * (torch.arange(20) - 10).abs()
    ground = Layer(picture(512) * 0.6, poses(20, (192, 108)))
    scene = Scene([ground, Layer(torch.ones(3, 32, 32), route, (3.5, 3.5))], (384, 216), 0.003)
    result, error, _ = track(network, scene, [[30, 40]])
    assert result.visible.all() and error.max() < 3


@pytest.mark.parametrize("preset", ["fast", "default"])
def test_nothing_is_visible_in_a_blank_video(network, preset):
    result = cyctrack.track(np.full((5, 48, 64, 3), 90, np.uint8), [[30, 20]], network, preset)
    assert not result.visible[0, 1:].any()


def test_marks_that_disagree_are_reported_and_marks_that_agree_are_sure(network):
    Path("p.csv").write_text("id,frame,x,y\na,0,20,40\na,20,75,20\nb,0,20,40\nb,20,30,35\n")
    result = cyctrack.track(sliding(21, velocity=(0.5, -0.25)), "p.csv", network)
    leap = int(np.hypot(*np.diff(result.tracks[0], axis=0).T).argmax())
    assert (result.confidence[0, leap - 2 : leap + 4] < SURE_ABOVE).all()
    assert (result.confidence[1] > SURE_ABOVE).all()
    assert result.frames_to_check()[0].points == ["a"]


def test_doubt_is_remembered_after_a_point_has_become_something_else(network):
    """One texture dissolves into another, which moves another way."""
    first, second = sliding(36, velocity=(0.5, 0)), sliding(36, velocity=(0, 0.5), seed=3)
    share = np.clip((np.arange(36) - 4) / 6, 0, 1)[:, None, None, None]
    frames = (first * (1 - share) + second * share).astype(np.uint8)
    result = cyctrack.track(frames, [(x, y) for x in (30, 50, 70) for y in (20, 35)], network)
    assert (result.confidence[:, :4] > SURE_ABOVE).all()
    assert (result.confidence[:, 14:] < SURE_ABOVE).all()


def test_a_plainly_followed_point_stays_sure(network):
    scene = sliding_scene(60, velocity=(0.4, 0.2))
    result, error, _ = track(network, scene, [[30, 20], [50, 40]])
    assert (result.confidence > SURE_ABOVE).all() and error.max() < 0.5


def judged(forward, backward):
    """The merged confidence of rows of x and confidence, between marks at x = 0 on either side."""
    last = len(forward) + 1
    samples = Samples(range(last + 1), 1)
    for way, rows in ((1, forward), (-1, backward)):
        for frame, (x, chance) in enumerate(rows, 1):
            samples.write(way, frame, torch.tensor([0]), torch.tensor([[x, 0]]), [chance])
    marks = Queries.from_marks([Mark("", 0, 0, frame, "a") for frame in (0, last)])
    whole = samples.merged(samples.frames, marks, np.ones(2, "f"))
    assert np.array_equal(samples.merged(range(2, 3), marks, np.ones(2, "f")), whole[:, 2:3])
    return whole[0, 1:-1, 2]


@pytest.mark.parametrize("order", [1, -1])
def test_a_leg_is_judged_by_how_it_meets_the_next_mark(order):
    other = ([(90, 0)] * 3 + [(0, 0.99)])[::order]

    def confidence(leg):
        return judged(*(leg[::order], other)[::order])[::order][:3]

    assert confidence([(0, 0.6), (0, 0.1), (0, 0.6), (0, 0.6)]) == pytest.approx([0.6, 0.1, 0.9375])
    assert confidence([(40, 0.99)] * 4) == pytest.approx([0.8] * 3)
    assert confidence([(40, 0.99)] * 3 + [(40, 0.1)]) == pytest.approx([0.99] * 3)


def test_two_ways_that_agree_blend_by_nearness_to_their_marks():
    forward, backward = np.float32([[10, 10, 0.8]] * 2), np.float32([[11, 10, 0.8], [60, 10, 0.8]])
    agreed, disputed = merge(forward, backward, np.float32([0.25, 0.25]), np.ones(2, "f"))
    assert agreed[:2].tolist() == [10.25, 10] and agreed[2] > 0.99
    assert disputed[:2].tolist() == [10, 10] and disputed[2] == pytest.approx(0.16 / 0.36)
