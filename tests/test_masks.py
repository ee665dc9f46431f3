"""Carrying masks through cuts, flashes and fast motion, on video whose true masks are known."""

import numpy as np
import pytest
from footage import picture, poses, render

import cyctrack
from cyctrack.evaluation.mask_metrics import region_similarity
from cyctrack.evaluation.synthetic import Layer, Scene
from cyctrack.model.sampling import pixel_centres
from cyctrack.tracking.masks.edges import labelled

SIZE = 192, 128


def shot(length, start=(40, 60), velocity=(3, 0), radius=18, ground=0, pan=(0, 0)):
    """A disc, always of the same pattern, over a ground, and its (T, H, W) region."""
    disc = Layer(picture(160, 1), poses(length, start, velocity), (radius, radius))
    layers = [Layer(picture(256, ground), poses(length, (96, 64), pan)), disc]
    centres = pixel_centres(SIZE)
    regions = [disc.opacity(disc.to_own(centres, time)) > 0.5 for time in range(length)]
    return render(Scene(layers, SIZE, 0.003)), np.stack(regions)


def carried(network, frames, regions, given=0):
    results = cyctrack.segment(frames, {given: regions[given]}, network, resolution=SIZE[1])
    found = {result.frame.index: result.labels > 0 for result in results}
    return np.stack([found[time] for time in range(len(frames))])


def worst(found, regions):
    return min(map(region_similarity, regions, found, strict=True))


@pytest.mark.parametrize("given", [0, 3, 9])
def test_masks_are_empty_in_another_scene_and_come_back_with_their_shot(network, given):
    frames, regions = shot(4)
    other, _ = shot(5, start=(52, 60), ground=5)  # with the disc's double just where it would be
    back, later = shot(4, start=(150, 40), velocity=(-2, 2))
    regions = np.concatenate([regions, np.zeros((5, *SIZE[::-1]), bool), later])
    found = carried(network, np.concatenate([frames, other, back]), regions, given)
    assert not found[4:9].any()
    assert worst(found, regions) > 0.75


def test_two_shots_that_each_have_a_mask_may_alternate(network):
    parts = [shot(3), shot(3, (140, 80), ground=5), shot(3, (60, 50)), shot(3, (120, 70), ground=5)]
    frames, regions = (np.concatenate(part) for part in zip(*parts, strict=True))
    results = cyctrack.segment(frames, {0: regions[0], 3: regions[3]}, network, resolution=SIZE[1])
    assert worst([result.labels > 0 for result in results], regions) > 0.75


def test_an_object_that_has_left_meanwhile_is_not_found_when_the_shot_is_back(network):
    frames, regions = shot(3)
    video = np.concatenate([frames, shot(2, ground=5)[0], shot(4, start=(-90, 0))[0]])
    assert not carried(network, video, regions)[3:].any()


@pytest.mark.parametrize(("gain", "offset", "stop"), [(1.5, 50, 5), (0.4, 0, 9)])
def test_a_flash_or_a_dimmed_light_is_no_cut(network, gain, offset, stop):
    frames, regions = shot(9)
    frames[4:stop] = (frames[4:stop] * gain + offset).clip(0, 255)
    assert worst(carried(network, frames, regions), regions) > 0.75


def test_the_mask_outlasts_a_blank_frame(network):
    frames, regions = shot(7)
    frames[3], regions[3] = 255, False
    assert worst(carried(network, frames, regions), regions) > 0.75


@pytest.mark.parametrize(
    "motion",
    [
        {"start": (15, 60), "velocity": (40, 5), "radius": 11},
        {"start": (60, 60), "velocity": (12, 0), "pan": (-35, 10)},
        {"start": (50, 64), "velocity": (25, 0), "radius": 75},
    ],
    ids=["thrown", "whip pan", "fills the picture"],
)
def test_fast_motion_is_no_cut(network, motion):
    frames, regions = shot(5, **motion)
    assert worst(carried(network, frames, regions), regions) > 0.7


def test_an_object_is_found_again_on_coming_back_into_the_picture(network):
    out, back = shot(5, (30, 40), (-15, 0)), shot(7, (215, 90), (-12, 0))
    frames, regions = (np.concatenate(parts) for parts in zip(out, back, strict=True))
    found = carried(network, frames, regions)
    assert not found[4:6].any()
    assert worst(found[-3:], regions[-3:]) > 0.75


@pytest.mark.parametrize("size", [(1, 1), (300, 3), (5, 90)])
def test_any_frame_size_keeps_a_still_mask(network, size):
    frames = np.full((4, *size[::-1], 3), 90, np.uint8)
    *_, last = cyctrack.segment(frames, np.ones(size[::-1], np.uint8), network)
    assert last.labels.shape == size[::-1] and last.labels.all()


def test_shares_become_labels_in_the_right_pixels():
    shares = np.zeros((2, 8, 10), np.float32)
    shares[0, 2:6, :3], shares[1, :, 7:] = 1, 1
    labels = labelled(shares, np.array([4, 9], np.uint8), (40, 24))
    assert labels[12].tolist() == [4] * 12 + [0] * 16 + [9] * 12
    assert labels[:, 5].tolist() == [0] * 6 + [4] * 12 + [0] * 6
