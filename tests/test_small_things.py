"""Things that are a few pixels wide in the working frame."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from footage import errors, new_job, picture, poses, render, resume_midway, sliding_scene

import cyctrack
from cyctrack.evaluation.synthetic import Layer, Scene
from cyctrack.tracking.points import point_set
from cyctrack.tracking.points.close_up import is_small

SIZE, RESOLUTION = (384, 216), 58
"""Reduced as much as 1080p is by default."""
STARTS = [(30, 30), (30, 80), (30, 130)]


@cache
def crossing(post=False, seed=0):
    """Frames and true tracks of a textured, a dark and a light 20-pixel disc."""
    textured, dark, light = (picture(32, 3 * seed + number) for number in (7, 8, 9))
    looks = textured, dark * 0.3, light * 0.3 + 0.7
    layers = sliding_scene(26, SIZE, (0, 0)).layers
    for look, start in zip(looks, STARTS, strict=True):
        layers.append(Layer(look, poses(26, start, (12, 2)), (10, 10)))
    if post:
        layers.append(Layer(picture(256, 3 + seed), poses(26, (200, 108)), (50, 900)))
    scene = Scene(layers, SIZE, 0.003)
    return render(scene), *(part.numpy() for part in scene.tracks(torch.tensor(STARTS).float()))


@pytest.mark.parametrize("options", [{}, {"crop": (800, 400, 320, 240)}])
def test_a_20_pixel_animal_is_followed_in_1080p(network, options):
    ground = Layer(picture(512), poses(12, (960, 540)))
    animal = Layer(picture(32, 4) * 0.5, poses(12, (860, 480), (9, 4)), (10, 10))
    scene = Scene([ground, animal], (1920, 1080), 0)
    result = cyctrack.track(render(scene), [[860, 480]], network, **options)
    truth = scene.tracks(torch.tensor([[860.0, 480]]))[0].numpy()
    assert errors(result.tracks, truth).max() < 2
    assert result.visible.all()


@pytest.mark.parametrize("frame", [0, 12])
def test_plain_and_textured_things_are_followed_over_busy_ground(network, frame):
    frames, truth, _ = crossing()
    result = cyctrack.track(frames, truth[:, frame], network, frame=frame, resolution=RESOLUTION)
    assert errors(result.tracks, truth).max() < 2
    assert result.visible.all()


def test_a_thing_twice_as_large_is_followed_in_a_frame_twice_as_large(network):
    frames, truth, _ = crossing()
    doubled = frames.repeat(2, 1).repeat(2, 2)
    result = cyctrack.track(doubled, truth[:, 0] * 2, network, resolution=RESOLUTION)
    assert errors(result.tracks, truth * 2).max() < 4


def test_most_are_hidden_behind_a_post_and_found_beyond_it(network):
    """The rest meet a look-alike: the ground has plain blobs of their size."""
    hidden = found = 0
    for seed in range(8):
        frames, truth, visible = crossing(post=True, seed=seed)
        result = cyctrack.track(frames, STARTS, network, resolution=RESOLUTION)
        assert not visible[:, 12:18].any()
        hidden += (~result.visible[:, 12:18]).all(1).sum()
        found += (result.visible & (errors(result.tracks, truth) < 2))[:, -3:].all(1).sum()
    assert hidden >= 19 and found >= 16, f"of 24, {hidden} were hidden and {found} found again"


def test_only_enclosed_colours_count_as_small():
    rgb = np.full((100, 200, 3), 200, np.uint8)
    rgb[40:60, 20:40] = rgb[:, 70:76] = rgb[30:, 130:] = 50
    speck, blank, line, corner, frame_corner = (30, 50), (100, 50), (73, 50), (133, 33), (200, 0)
    xy = torch.tensor([speck, blank, line, corner, frame_corner]).float()
    assert is_small(rgb, xy, 1).tolist() == [True, False, False, False, False]


def test_a_thing_does_not_depend_on_other_points_that_come_and_go(network, monkeypatch):
    monkeypatch.setattr(point_set, "CPU_GROUP", 3)
    frames, truth, _ = crossing()
    alone = cyctrack.track(frames[:10], [[2, *truth[1, 2]]], network, resolution=RESOLUTION)
    marks = [("a", 0, *truth[0, 0]), ("a", 4, *truth[0, 4]), ("c", 0, *truth[2, 0])]
    marks += [(f"g{k}", 0, 200 + 20 * k, 190) for k in range(5)] + [("b", 2, *truth[1, 2])]
    Path("p.csv").write_text("\n".join(["id,frame,x,y", *(",".join(map(str, m)) for m in marks)]))
    together = cyctrack.track(frames[:10], "p.csv", network, resolution=RESOLUTION)
    assert errors(alone.tracks[0], together.tracks[-1]).max() < 0.05
    assert errors(together.tracks[:2], truth[[0, 2], :10]).max() < 2


def test_stopping_while_they_are_hidden_resumes_to_the_same_result(network):
    job, resumed = (new_job(network, crossing(post=True)[0], STARTS, RESOLUTION) for _ in range(2))
    resume_midway(job, resumed, 14)
    assert np.array_equal(resumed.result().tracks, job.result().tracks)
