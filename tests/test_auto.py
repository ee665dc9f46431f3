from collections import deque
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from footage import errors, sliding, write_video
from PIL import Image

import cyctrack
from cyctrack import DamagedVideoError, InputError, TrackResult
from cyctrack.cli.tracking_run import Partial
from cyctrack.data.tracklets import Tracklets
from cyctrack.io.video.opening import open_video
from cyctrack.tracking.auto import AutoJob
from cyctrack.tracking.picking import renew

VELOCITY = -4, 0.5
COUNT = 24


def panning(length=12):
    return sliding(12, (128, 96), VELOCITY)[:length]


def new_job(video, count=COUNT, **options):
    network = cyctrack.load_weights()
    return AutoJob(open_video(video, 25), count, network, "fast", resolution=96, **options)


@cache
def panned():
    return new_job(panning()).run()


def long_shot(length, alive=50, life=10):
    """Tracklets of a shot in which every point moves right by a pixel a frame."""
    firsts = np.arange(0, length, life).repeat(alive)
    samples = np.tile(np.float32([[5 + age, 7, 1] for age in range(life)]), (len(firsts), 1))
    return Tracklets(
        ids=np.arange(len(firsts)).astype(str),
        queries=np.column_stack([firsts, samples[::life, :2]]).astype(np.float32),
        frames=np.arange(length),
        times=np.arange(length) / 25,
        size=(64, 48),
        lengths=np.full(len(firsts), life),
        samples=samples,
    )


def test_points_are_right_spread_out_and_replaced_as_they_leave():
    result = panned()
    age = result.frames - result.queries[:, :1]
    truth = result.queries[:, None, 1:] + age[..., None] * VELOCITY
    assert np.percentile(errors(result.tracks, truth)[result.visible], 95) < 1.5
    alive = result.visible.sum(0)
    assert alive.max() <= COUNT < len(result.ids) and alive.min() >= 0.85 * COUNT
    assert (np.isnan(result.tracks[..., 0]) == ~result.visible).all()
    assert (result.visible == (age >= 0) & (age < result.lengths[:, None])).all()
    for frame in (0, -1):
        xy = result.tracks[result.visible[:, frame], frame]
        assert np.histogram2d(*xy.T, (3, 2), [(0, 128), (0, 96)])[0].all()


def test_points_start_inside_the_mask_and_the_crop():
    mask = np.zeros((96, 128), bool)
    mask[40:, 30:] = True
    result = new_job(panning(), 8, mask=mask, crop=(0, 0, 100, 96), start=3, end=8).run()
    assert result.frames.tolist() == [3, 4, 5, 6, 7, 8] and result.times[0] == 0.12
    assert result.visible[:, 0].sum() == 8
    assert ((result.queries[:, 1:] >= (30, 40)) & (result.queries[:, 1:] < (100, 96))).all()


def test_faint_regions_get_points_and_blank_ones_none():
    picture = panning()[0].copy()
    picture[:, 44:88], picture[:, 88:] = 110 + picture[:, 44:88] // 4, 128
    _, xy = renew(picture, np.ones((96, 128), bool), np.zeros((0, 2), np.float32), 20)
    counts = np.histogram(xy[:, 0], [0, 40, 48, 84, 93, 128])[0]
    assert len(xy) == 20 and counts[2] >= 3 and counts[4] == 0


def test_the_younger_of_crowded_points_make_way():
    huddle = np.random.default_rng(0).uniform(60, 63, (10, 2)).astype(np.float32)
    ending, new = renew(panning()[0], np.ones((96, 128), bool), huddle, 10)
    assert len(ending) == len(new) > 5 and 0 not in ending


def test_an_interrupted_run_resumes_to_the_same_tracks():
    job = new_job(panning())
    with closing(job.steps()) as steps:
        deque(islice(steps, 6), maxlen=0)
    assert job.progress == (6, 12)
    Partial(job, "v", Path(), False).save()
    assert len(TrackResult.load("v.partial.npz").frames) == 6
    with pytest.raises(InputError, match="different points"):
        Partial(new_job(panning(), 5), "v", Path(), False).resume()
    resumed = new_job(panning())
    assert Partial(resumed, "v", Path(), False).resume()
    np.testing.assert_array_equal(resumed.run().tracks, panned().tracks)


def test_damage_keeps_the_tracks_before_it():
    Path("plate").mkdir()
    for index, frame in enumerate(panning(5)):
        Image.fromarray(frame).save(f"plate/{index}.png")
    Path("plate/3.png").write_bytes(Path("plate/3.png").read_bytes()[:500])
    with pytest.raises(DamagedVideoError) as raised:
        new_job("plate").run()
    assert raised.value.result.frames.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"count": 0}, "1 or more"),
        ({"count": 10**6}, "limit"),
        ({"mask": np.zeros((96, 128))}, "no room"),
        ({"mask": np.ones((128, 96))}, "mask must be"),
        ({"start": 5}, "past the end"),
        ({}, "no corner"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        new_job(np.zeros((2, 96, 128, 3), np.uint8), **options).run()


def test_a_short_shot_saves_as_an_ordinary_track_file():
    panned().made_from("v.mp4").save("t.npz")
    np.testing.assert_array_equal(np.load("t.npz")["tracks"], panned().tracks)
    speeds = cyctrack.measure("t.npz").speed
    assert np.nanmedian(speeds) == pytest.approx(25 * np.hypot(*VELOCITY), rel=0.05)


def test_a_long_shot_costs_only_its_living_points():
    shot = long_shot(10_000)
    shot.save("t.npz")
    assert Path("t.npz").stat().st_size < 25 * len(shot.samples)
    loaded = Tracklets.load("t.npz")
    assert loaded.alive(9995).tolist() == list(range(49_950, 50_000))
    tracks, visible, _ = loaded.grids(np.array([70]), slice(8, 13))
    assert visible.tolist() == [[False, False, True, True, True]]
    assert tracks[0, 2:, 0].tolist() == [5, 6, 7]
    with pytest.raises(InputError, match="come and go"):
        _ = loaded.tracks
    replace(shot, lengths=shot.lengths + 1).save("bad.npz")
    with pytest.raises(InputError, match="malformed"):
        Tracklets.load("bad.npz")


def test_the_command_writes_each_point_only_while_it_lives(cli):
    write_video("v.mp4", panning())
    mask = np.zeros((96, 128), np.uint8)
    mask[30:90, 4:100] = 255
    Image.fromarray(mask).save("mask.png")
    settings = "--preset", "fast", "--resolution", 96
    assert "at a time" in cli("track", "v.mp4", "--auto", 12, "--mask", "mask.png", *settings)
    result = TrackResult.load("v.tracks.npz")
    assert len(result.ids) > 12 and (result.queries[:, 2] > 30).all()
    rows = np.loadtxt("v.tracks.csv", delimiter=",", skiprows=1)
    assert rows[:, 3:5] == pytest.approx(result.tracks[result.visible], abs=1e-3)
    assert rows[:, 1].tolist() == result.visible.nonzero()[1].tolist()
    assert open_video("v.overlay.mp4").count() == 12
    assert "its own points" in cli("track", "v.mp4", "--auto", 5, "--grid", 2, status=1)
    assert cyctrack.track(panning(2), auto=5, preset="fast").visible[:, 0].sum() == 5


def test_exports_grow_with_the_points_alive(monkeypatch):
    monkeypatch.setattr("cyctrack.data.tracklets.MAX_SAMPLES", 0)
    for ending in ("csv", "napari.csv", "nk", "txt", "py"):
        for length in (30, 300):
            cyctrack.export(long_shot(length, alive=2), f"{length}.{ending}")
        assert Path(f"300.{ending}").stat().st_size < 13 * Path(f"30.{ending}").stat().st_size
    middle = '{curve K x10 0 1 1 1 1 1 1 1 1 1 1 0} "2" {curve x10 5 5 6 7 8 9 10 11 12 13 14 14}'
    assert middle in Path("30.nk").read_text()
    assert "add('2', 10, [[0.078125, 0.8541667, 0.0], [0.078125" in Path("30.py").read_text()
