"""Labels, crops and paths, on made-up candidates whose right answer is plain."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from cyctrack.data.marks import Mark, Queries
from cyctrack.learning import teaching
from cyctrack.learning.candidates import NOWHERE, Candidates, _peaks
from cyctrack.learning.decoding import decode
from cyctrack.learning.detector import STRIDE
from cyctrack.learning.examples import (
    CROP,
    MAX_EXAMPLES,
    Cropper,
    Labels,
    choose_frames,
    drop_left_behind,
    example_of,
)
from cyctrack.learning.fitting import TARGET_SPREAD
from cyctrack.learning.footage import Shot
from cyctrack.learning.guide import Guide
from cyctrack.learning.habits import Habits
from cyctrack.learning.verdict import Verdict, judge
from cyctrack.model.sampling import pixel_centres
from cyctrack.tracking.backdrop import Backdrop

LENGTH = 40


def line(start, velocity=(1, 0)):
    return (start + np.arange(LENGTH)[:, None] * np.array(velocity)).astype(np.float32)


def unguided(points):
    shape = LENGTH, points
    nowhere = np.full((*shape, 2), np.nan, np.float32)
    return Guide(nowhere, np.zeros(shape, np.float32), *np.zeros((2, *shape), bool))


def solve(places, chances, labels, guide=None, ids="ab"):
    """Each point has the same (T, 2) `places` as peaks, with its row of `chances`."""
    guide, shape = guide or unguided(len(chances)), (LENGTH, len(chances), len(places) + 1)
    xy, chance = np.zeros((*shape, 2), np.float32), np.zeros(shape, np.float32)
    xy[:, :, :-1] = np.stack(places, axis=1)[:, None]
    xy[:, :, -1], chance[..., :-1] = np.nan_to_num(guide.xy, nan=NOWHERE), chances
    found = Candidates(xy, chance, xy * np.nan, (1 - chance.sum(-1)).clip(0))
    habits = Habits.of(ids[: len(chances)], [np.stack(labels, axis=1)])
    return judge(found, guide, decode(found, guide, habits))


def test_two_points_do_not_settle_on_one_spot():
    first, second = line((10, 10)), line((60, 50), (-1, 0))
    verdict = solve(
        [first, second], [[0.9, 0.1], [0.55, 0.45]], [first, second], ids=["a/x", "b/x"]
    )
    assert np.allclose(verdict.xy, np.stack([first, second], axis=1), atol=0.5)


def test_the_parts_of_one_animal_stay_together():
    head, tail, other_tail = line((10, 10)), line((30, 10)), line((30, 90))
    places, chances = [head, tail, other_tail], [[1, 0, 0], [0, 0.4, 0.6]]
    together = solve(places, chances, [head, tail], ids=["a/head", "a/tail"])
    apart = solve(places, chances, [head, tail], ids=["a/head", "b/tail"])
    assert np.allclose(together.xy[:, 1], tail, atol=0.5)
    assert np.allclose(apart.xy[:, 1], other_tail, atol=0.5)


def test_look_alikes_are_in_doubt_until_a_mark_tells_them_apart():
    one, other = line((10, 10)), line((10, 60))
    assert solve([one, other], [[0.6, 0.4]], [one]).confidence.max() < 0.9
    guide = unguided(1)
    guide.xy[0], guide.confidence[0], guide.marked[0] = other[0], 1, True
    assert np.allclose(solve([one, other], [[0.5, 0.5]], [one], guide).xy[:, 0], other, atol=0.5)


def test_a_sure_tracker_stands_where_the_detector_sees_nothing():
    path, guide = line((10, 10)), unguided(1)
    guide.xy[:, 0], guide.confidence[:] = path, 0.99
    verdict = solve([line((80, 80), (0, 0))], [[1e-3]], [path], guide)
    assert np.allclose(verdict.xy[:, 0], path)
    assert (verdict.confidence > 0.5).all()


def test_turn_and_zoom_come_from_the_labels():
    def change(turn, zoom):
        arm = 20 * np.geomspace(1, zoom, LENGTH) * np.exp(1j * np.linspace(0, turn, LENGTH))
        ends = line((50, 50)), line((50, 50)) + np.column_stack([arm.real, arm.imag])
        return Habits.of("ab", [np.stack(ends, axis=1)]).change

    assert (change(0, 1) < 0.3).all()
    assert change(2.5, 1)[0] > 3
    assert change(0, 2)[1] > 0.4


@given(st.floats(10, 50), st.floats(10, 30))
def test_a_peak_is_read_where_the_target_was_put(x, y):
    offsets = pixel_centres((16, 10), stride=STRIDE) - torch.tensor([x, y])
    logits = 20 - offsets.square().sum(-1) / (2 * TARGET_SPREAD**2)
    xy, chance, *_ = _peaks(logits[None], torch.full((1, 2), torch.nan))
    assert np.allclose(xy[0, 0], (x, y), atol=0.05)
    assert chance[0, 0] > 0.99


@given(st.integers(0, 1000))
def test_a_crop_keeps_its_label_on_the_thing(seed):
    picture, no = np.zeros((90, 120, 3), np.uint8), np.zeros(1, bool)
    offsets = pixel_centres((120, 90)).numpy() - (60, 40)
    picture[:] = 255 * np.exp(-np.square(offsets).sum(-1, keepdims=True) / 18)  # too soft to alias
    labels = Labels(np.float32([[60, 40]]), no, no, np.full((1, 2), np.nan, np.float32))
    example = example_of(Shot(0, None, picture, None, None), labels, [0])
    cropper = Cropper([example], np.float32([np.pi, 0.5]))
    crop = cropper._warp(example, labels.xy[0], np.random.default_rng(seed))
    centre = np.average(
        pixel_centres((CROP, CROP)).flatten(0, 1), 0, crop.picture[..., 0].ravel().astype(float)
    )
    assert np.allclose(centre, crop.xy[0], atol=0.05)


@given(st.integers(1, 3000), st.integers(3000, 200_000))
def test_what_is_studied_does_not_grow_with_the_video(count, length):
    frames = np.linspace(0, length - 1, count).astype(int).tolist()
    marks = Queries.from_marks(Mark("", 5, 5, frame, "a") for frame in frames)
    stretches = teaching.stretches_round(marks, range(length))
    assert frames[0] in stretches[0]
    assert sum(map(len, stretches)) < 2 * teaching.STUDIED


def test_the_examples_are_few_and_hold_every_mark():
    xy = np.random.default_rng(0).random((1200, 2, 2), np.float32)
    marked, hidden = np.zeros((2, 1200, 2), bool)
    marked[7, 0] = hidden[1111, 1] = True
    chosen = choose_frames(Labels(xy, marked, hidden, xy), 384**2)
    assert {7, 1111} <= set(chosen.tolist())
    assert MAX_EXAMPLES / 2 < len(chosen) <= MAX_EXAMPLES


def test_marks_check_one_another_only_where_the_found_path_joins_them():
    guide, xy = unguided(3), np.stack([line((10, 10))] * 3, axis=1)
    guide.marked[[0, 10, 20, 30]] = True
    confidence = np.ones((LENGTH, 3), np.float32)
    confidence[[5, 15], 1] = 0
    xy[25:, 2] += 100
    lesson = teaching.Lesson(None, range(LENGTH), guide)
    assert lesson.joins().tolist() == [0, 0, 0]
    known = Verdict(xy, confidence, confidence, confidence, xy)
    assert lesson._replace(known=known).joins().tolist() == [3, -1, 1]


def test_a_subject_may_face_any_way_if_the_tracker_sees_it_turn_round():
    def turn(lengths):
        arm = lengths * np.exp(1j * np.linspace(0, 2.5, LENGTH))
        ends = line((50, 50)), line((50, 50)) + np.column_stack([arm.real, arm.imag])
        rough = np.stack(ends, axis=1)
        return Habits.of("ab", [rough[:3]], [rough]).change[0]

    assert turn(20) > 3
    assert turn(np.where(np.arange(LENGTH) < 3, 20, 60)) < 0.3  # one end is on something else


def square_on_a_floor(square, label, marked=False):
    """An example of a white square on a floor whose red level is its x."""
    floor = np.zeros((200, 200, 3), np.uint8)
    floor[..., 0] = np.arange(200)
    picture, (x, y) = floor.copy(), square
    picture[y - 6 : y + 6, x - 6 : x + 6] = 255
    shot = Shot(0, None, picture, None, Backdrop(floor, np.ones((200, 200), bool)))
    nowhere = np.full((1, 2), np.nan, np.float32)
    labels = Labels(np.float32([label]), np.array([marked]), np.array([False]), nowhere)
    return example_of(shot, labels, [0])


def test_the_floor_changes_under_a_subject_that_moves_over_it():
    example = square_on_a_floor((100, 100), (100, 100))
    cropper, floors = Cropper([example], np.float32([0.1, 0.1])), []
    for seed in range(40):
        crop = cropper._warp(example, example.labels.xy[0], np.random.default_rng(seed))
        x, y = crop.xy[0].astype(int)
        assert (crop.picture[y, x] == 255).all()
        floors.append(crop.picture[y + 16, x, 0])
    assert np.ptp(floors) > 60


def test_a_label_that_is_left_on_the_floor_teaches_nothing():
    def kept(mark):
        places = mark, (120, 100), (60, 100)
        examples = [square_on_a_floor((60, 100), mark, marked=True)]
        examples += [square_on_a_floor((120, 100), place) for place in places[1:]]
        drop_left_behind(examples)
        return [bool(np.isfinite(each.labels.xy).all()) for each in examples]

    assert kept((60, 100)) == [True, True, False]
    assert kept((30, 30)) == [True, True, True]  # the floor itself was marked


def test_a_detector_of_one_mark_overrules_only_a_tracker_that_was_lost():
    tracked, detected, guide = line((10, 10)), line((10, 60)), unguided(1)
    guide.xy[:, 0], guide.confidence[:], guide.marked[0] = tracked, 0.6, True
    guide.confidence[20] = 0
    sure = np.full((LENGTH, 1), 0.99, np.float32)
    verdict = Verdict(detected[:, None], sure, 0 * sure, sure, guide.xy)
    one, two = (verdict.modest(guide, np.array([marks]), np.array([True])) for marks in (1, 2))
    assert (one.xy[:, 0] == np.concatenate([tracked[:20], detected[20:]])).all()
    assert one.confidence.max() < 0.9
    assert (two.xy[:, 0] == detected).all()


def test_a_detector_of_one_mark_confirms_the_tracker_only_with_other_points():
    guide, sure = unguided(2), np.full((LENGTH, 2), 0.99, np.float32)
    guide.xy[:], guide.confidence[:] = line((10, 10))[:, None], 0.6
    verdict = Verdict(guide.xy, sure, guide.confidence, sure, guide.xy)
    confidence = verdict.modest(guide, np.ones(2, int), np.array([True, False])).confidence
    assert ((confidence > 0.9) == [True, False]).all()


def test_limbs_that_swing_on_a_steady_body_neither_turn_nor_zoom_it():
    swing = 1.6 * np.sin(np.arange(LENGTH) * 0.7)
    body = [line((x, 50)) for x in (20, 40, 60, 80)]
    limb = np.column_stack([np.sin(swing), np.cos(swing)]) * 15
    rough = np.stack([*body, body[0] + limb, body[3] + limb * (-1, 1)], axis=1)
    assert (Habits.of("abcdef", [rough[::9]], [rough]).change < 0.3).all()
