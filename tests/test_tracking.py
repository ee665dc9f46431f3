"""Known answers for the shipped weights, and the faults that users of other trackers report."""

import csv
import gc
from collections import deque
from pathlib import Path

import numpy as np
import pytest
import torch
from footage import (
    EXAMPLES,
    errors,
    new_job,
    picture,
    poses,
    render,
    sliding,
    sliding_scene,
    write_video,
)

import cyctrack
from cyctrack import InputError
from cyctrack.evaluation.synthetic import Layer, Scene
from cyctrack.io.video.decoded import DecodedFrame
from cyctrack.tracking.presets import PRESETS

VELOCITY = np.array([1.5, -0.75])


@pytest.mark.parametrize("preset", PRESETS)
def test_integer_queries_on_any_frame_are_tracked_both_ways(network, preset):
    points = np.array([[0, 30, 30], [4, 50, 35], [7, 70, 25]])
    result = cyctrack.track(sliding(), points, network, preset)
    truth = points[:, None, 1:] + (np.arange(8) - points[:, :1])[..., None] * VELOCITY
    assert errors(result.tracks, truth).max() < 0.5
    assert np.array_equal(result.tracks[[0, 1, 2], points[:, 0]], points[:, 1:])
    assert result.visible.all()
    assert (result.tracks.dtype, result.size, result.ids.tolist()) == (
        "f",
        (96, 64),
        ["0", "1", "2"],
    )
    assert np.array_equal(result.queries, points)
    assert ((result.confidence > 0.5) & (result.confidence <= 1)).all()


@pytest.mark.parametrize("preset", ["fast", "best"])
def test_every_preset_finds_the_example_again(network, preset):
    result = cyctrack.track(EXAMPLES / "disc.mp4", [[60, 100]], network, preset, resolution=128)
    assert not result.visible[0, 30] and result.visible[0, -1]
    assert errors(result.tracks[0, -1], [324.2, 106.4]) < 2


def test_the_example_is_hidden_behind_the_post_and_found_again(network):
    with (EXAMPLES / "disc.csv").open() as file:
        rows = np.array([row[2:] for row in list(csv.reader(file))[1:]], float).reshape(4, -1, 3)
    truth, visible = rows[..., :2], rows[..., 2] > 0
    result = cyctrack.track(EXAMPLES / "disc.mp4", EXAMPLES / "disc.points.csv", network)
    assert result.visible[~visible].mean() < 0.25
    assert result.visible[:, -10:].all()
    assert errors(result.tracks, truth)[:, -10:].max() < 1
    assert np.median(errors(result.tracks, truth)[visible]) < 0.3


def test_a_point_does_not_stick_to_a_long_occluder(network):
    cover = poses(50, (-60, 48))
    cover[:, 0] = torch.tensor(np.interp(range(50), [0, 8, 38, 46], [-60, 64, 64, 200]))
    scene = Scene(
        [*sliding_scene(50, (128, 96), (0.3, 0)).layers, Layer(picture(128, 9), cover, (50, 80))],
        (128, 96),
    )
    points = torch.tensor([[50.0, 30], [60, 50], [70, 70], [45, 60]])
    truth, visible = scene.tracks(points)
    result = cyctrack.track(render(scene), points, network)
    assert not visible[:, 10:38].any()
    assert not result.visible[:, 10:38].any()
    assert result.visible[:, -1].all()
    assert errors(result.tracks, truth)[:, -1].max() < 1


def test_a_covered_point_does_not_leap_to_a_weak_look_alike(network):
    frames = np.repeat(sliding(1, (256, 96)), 8, 0)
    patch = frames[0, 28:68, 20:60] * 0.5 + frames[0, 28:68, 190:230] * 0.5
    frames[:, 28:68, 190:230] = patch
    frames[4:, :, :90] = 128
    result = cyctrack.track(frames, [[40, 48]], network)
    assert result.visible[0].tolist() == [True] * 4 + [False] * 4


def test_a_jolt_of_the_camera_loses_nothing(network):
    wide = sliding(1, (300, 128))[0]
    frames = np.stack([wide[:, left : left + 192] for left in (0, 1, 2, 62, 63, 64)])
    points = np.array([(x, y) for x in range(80, 180, 10) for y in range(10, 120, 10)])
    result = cyctrack.track(frames, points, network)
    assert result.visible.all()
    assert errors(result.tracks[:, 3], points - [62, 0]).max() < 0.5
    assert errors(result.tracks[:, 5], points - [64, 0]).max() < 0.5


def test_points_leave_the_frame_instead_of_piling_up_at_its_edge(network):
    there = sliding(12, velocity=(4, 0))
    result = cyctrack.track(np.concatenate([there, there[-2::-1]]), [[80, 20], [85, 45]], network)
    assert not result.visible[:, 6:17].any()
    assert (result.tracks[:, 7, 0] > 96).all()
    assert result.visible[:, -1].all()
    assert errors(result.tracks[:, -1], [[80, 20], [85, 45]]).max() < 0.5


@pytest.mark.parametrize("resolution", [None, 32])
def test_a_still_scene_has_no_jitter(network, resolution):
    points = np.array([[30.3, 20.7], [60.5, 40.5]])
    result = cyctrack.track(np.repeat(sliding()[:1], 30, 0), points, network, resolution=resolution)
    assert errors(result.tracks, points[:, None]).max() < 0.01


def test_a_track_does_not_depend_on_the_other_queries(network):
    frames, crowd = sliding(12), np.random.default_rng(0).uniform(2, 62, (500, 2))
    alone = cyctrack.track(frames, [[6, 40, 30]], network)
    together = cyctrack.track(
        frames, [*np.column_stack([np.arange(500) % 12, crowd]), [6, 40, 30]], network
    )
    assert errors(alone.tracks[0], together.tracks[-1]).max() < 0.01


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (17, 31), (301, 5)])
def test_tiny_odd_and_blank_frames_give_numbers(network, size):
    for frames in (
        sliding(3, (320, 40))[:, : size[1], : size[0]],
        np.zeros((3, *size[::-1], 3), np.uint8),
    ):
        result = cyctrack.track(frames, [[1, size[0] / 2, size[1] / 2], [0, *size]], network)
        assert np.isfinite(result.tracks).all() and np.isfinite(result.confidence).all()


def test_the_last_step_reads_the_full_resolution_frame(network):
    scene = sliding_scene(20, (512, 384), (0.37, -0.21), turn=0.001)
    points = torch.tensor(np.random.default_rng(0).uniform(60, 320, (30, 2))).float()
    result = cyctrack.track(render(scene), points, network, resolution=96)
    assert np.median(errors(result.tracks, scene.tracks(points)[0])) < 0.1


def test_a_point_that_leaves_the_crop_is_hidden_though_its_pixels_still_match(network):
    frames = sliding(8, (256, 128), (6, 0))
    result = cyctrack.track(frames, [[110, 64]], network, crop=(0, 0, 128, 128), resolution=64)
    assert result.visible[0, :3].all()
    assert not result.visible[0, 4:].any()


def test_corrections_are_passed_through_and_mend_the_track(network):
    frames = np.concatenate([sliding(5), sliding(5, seed=7)])
    Path("p.csv").write_text("id,frame,x,y\nnose,8,64.5,37.75\nnose,0,30,30\n")
    result = cyctrack.track(frames, "p.csv", network)
    steps = np.arange(5)[:, None] * VELOCITY
    assert (
        errors(result.tracks[0], np.concatenate([steps + 30, steps + np.array([60, 40])])).max()
        < 0.5
    )
    assert result.tracks[0, 8].tolist() == [64.5, 37.75]
    assert result.corrections.tolist() == [[0, 8, 64.5, 37.75]]


def test_a_range_of_rotated_variable_rate_video_keeps_frames_and_times(network):
    stored = np.rot90(sliding(), 1, axes=(1, 2))
    stamps = [0, 40, 50, 200, 210, 500, 540, 580]
    path = write_video(
        "v.mp4", stored, stamps=stamps, prepare=lambda stream: stream.set_display_rotation(-90)
    )
    result = cyctrack.track(path, [[4, 50, 30]], network, start=2, end=6)
    assert result.frames.tolist() == [2, 3, 4, 5, 6]
    assert result.times == pytest.approx([0.05, 0.2, 0.21, 0.5, 0.54])
    assert errors(result.tracks[0], np.arange(-2, 3)[:, None] * VELOCITY + [50, 30]).max() < 0.6


def test_streaming_matches_whole_video_tracking_in_constant_state(network):
    tracker, found = cyctrack.Tracker(), []
    for index, frame in enumerate(sliding()):
        found.append(tracker.update(frame))
        if index == 2:
            tracker.add([[40, 30]])
    assert [len(step.xy) for step in found] == [0, 0, 0, 1, 1, 1, 1, 1]
    whole = cyctrack.track(sliding(), [[2, 40, 30]], network)
    assert np.allclose([step.xy[0] for step in found[3:]], whole.tracks[0, 3:], atol=0.01)
    with pytest.raises(InputError, match="first one's"):
        tracker.update(np.zeros((8, 8, 3), np.uint8))


def test_frames_are_let_go_once_tracked(network):
    frames = np.tile(sliding(), (10, 1, 1, 1))
    steps = new_job(network, write_video("v.mp4", frames), [[40, 30]], 32).steps()
    deque((next(steps) for _ in range(10)), maxlen=0)
    before = sum(type(thing) is DecodedFrame for thing in gc.get_objects())
    deque((next(steps) for _ in range(50)), maxlen=0)
    assert sum(type(thing) is DecodedFrame for thing in gc.get_objects()) < before + 10
    steps.close()


@pytest.mark.parametrize("resolution", [None, 40])
def test_stopping_after_any_frame_resumes_to_the_same_result(network, resolution):
    path, rows = write_video("v.mp4", sliding(7)), [[2, 30, 30], [5, 60, 30]]
    job, saved = new_job(network, path, rows, resolution), []
    for _ in job.steps():
        saved.append(Path(f"{len(saved)}.npz"))
        job.result().save(saved[-1], job.snapshot())
    assert len(saved) == 5 + 6
    for snapshot in saved:
        resumed = new_job(network, path, rows, resolution)
        resumed.restore(dict(np.load(snapshot)), snapshot.name)
        deque(resumed.steps(), maxlen=0)
        assert np.array_equal(resumed.result().tracks, job.result().tracks), snapshot
    with pytest.raises(InputError, match="different points"):
        new_job(network, path, rows[:1], resolution).restore(dict(np.load(saved[3])), "partial")


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[8, 5, 5]], {}, "frame 8 is past the end; it has 8 frames"),
        ([[5, 5]], {"start": 9}, "past the end"),
        ([[1, 5, 5]], {"start": 2}, "outside the chosen frames"),
        ([[500, 5]], {}, "outside the 96x64 frame"),
        ([[np.nan, 5]], {}, "finite"),
        ([5, 5], {}, "rows of x, y"),
        ([], {}, "no points"),
        (np.full((100_001, 2), 5), {}, "past the limit"),
        ([[5, 5]], {"preset": "turbo"}, "unknown preset"),
        ([[5, 5]], {"device": "abacus"}, "unknown device"),
        ([[5, 5]], {"crop": (10, 10, 20, 20)}, "outside the crop"),
        ([[5, 5]], {"crop": (0, 0, 200, 20)}, "not inside"),
        ([[5, 5]], {"fps": 0}, "fps"),
    ],
)
def test_bad_requests_name_their_cause(points, options, message):
    with pytest.raises(InputError, match=message):
        cyctrack.track(sliding(), points, **options)


def test_too_many_points_times_frames_are_refused_at_once():
    endless = np.broadcast_to(sliding()[:1], (10**6, 64, 96, 3))
    with pytest.raises(InputError, match="points x frames"):
        cyctrack.track(endless, np.full((1000, 2), 5))
