import csv
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from footage import write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.signal import lfilter

import cyctrack
from cyctrack import InputError, TrackResult, measure
from cyctrack.measuring.geometry import transform

G = 9.81
METRE = "0,0,200,0,1m"
EVEN = np.arange(60) / 30
UNEVEN = np.cumsum(np.random.default_rng(0).choice([0.01, 0.02, 0.035], 60))
VIEW = np.array([[300, 40, 150], [-20, -180, 600], [0.1, 0.25, 1]])
"""From metres on a floor to pixels."""


def tracked(times=EVEN, **paths):
    """A result from each point's (x, y), which are NaN where it is hidden."""
    xy = np.array([np.broadcast_arrays(x, y, times)[:2] for x, y in paths.values()]).swapaxes(1, 2)
    visible, tracks = np.isfinite(xy).all(2), np.nan_to_num(xy, nan=7).astype(np.float32)
    queries = np.insert(tracks[:, 0], 0, 0, axis=1)
    ids, frames = np.array(list(paths)), np.arange(len(times))
    return TrackResult(
        tracks, visible, np.float32(visible), ids, queries, frames, times, (1280, 720)
    )


def toss(times):
    return 100 + 400 * times, 700 - 200 * (5 * times - G / 2 * times**2)


def hide(path, frames):
    x, y = np.array(np.broadcast_arrays(*path, EVEN)[:2], float)
    x[frames] = np.nan
    return x, y


def table(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("smooth", [None, 0, 3])
def test_a_fall_is_exact_to_its_ends_at_uneven_times(smooth):
    measured = measure(tracked(UNEVEN, ball=toss(UNEVEN)), scale=METRE, smooth=smooth)
    assert measured.unit == "m"
    assert measured.position[0, :, 0] == pytest.approx(0.5 + 2 * UNEVEN, abs=1e-5)
    assert measured.position[0, 0, 1] == pytest.approx((720 - toss(UNEVEN)[1][0]) / 200)
    assert measured.velocity[0, :, 1] == pytest.approx(5 - G * UNEVEN, abs=1e-3)
    assert measured.speed[0] == pytest.approx(np.hypot(2, 5 - G * UNEVEN), abs=1e-3)
    assert measured.acceleration[0] == pytest.approx(np.tile([0, -G], (60, 1)), abs=0.01)


@pytest.mark.parametrize(("error", "memory"), [(0.1, 0), (1, 0), (0.3, 0.8), (0.7, 0.6)])
def test_g_survives_jitter_and_wander(error, memory):
    noise = np.random.default_rng(1).normal(0, error, (2, 60))
    noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)
    measured = measure(tracked(UNEVEN, ball=toss(UNEVEN) + noise), scale=METRE)
    assert measured.acceleration[0, :, 1] == pytest.approx(-G, rel=0.01)


def test_g_of_a_rendered_toss_is_within_one_percent(cli):
    stamps = np.cumsum([0, *np.random.default_rng(0).choice([20, 33, 50], 17)])
    places = np.column_stack([30 + 0.2 * stamps, 150 - 0.2 * stamps * (3 - G / 2000 * stamps)])
    wall = cv2.resize(np.random.default_rng(0).integers(40, 120, (9, 10, 3), np.uint8), (800, 720))
    frames = []
    for x, y in ((places * 4 - 0.5) * 16).round().astype(int).tolist():
        frame = cv2.circle(wall.copy(), (x, y), 36 * 16, (250, 200, 40), -1, cv2.LINE_AA, 4)
        frame = cv2.circle(frame, (x, y), 14 * 16, (20, 20, 160), -1, cv2.LINE_AA, 4)
        frames.append(cv2.resize(frame, (200, 180), interpolation=cv2.INTER_AREA))
    write_video("toss.mp4", frames, stamps=stamps.tolist(), crf="23")
    cli("track", "toss.mp4", "--point", "30,150", "--out", "toss.npz", "--resolution", "180")
    cli("measure", "toss.npz", "--scale", METRE, "--out", "toss.csv")
    assert [float(row["0_ay"]) for row in table("toss.csv")] == pytest.approx([-G] * 18, rel=0.01)


@pytest.mark.parametrize(
    ("hertz", "pixels", "error"), [(1, 100, 0.3), (6, 20, 0.3), (2, 0.2, 0.01)]
)
def test_default_smoothing_keeps_swings_wingbeats_and_tremors(hertz, pixels, error):
    times, rate = np.arange(300) / 30, 2 * np.pi * hertz
    swing = pixels * np.sin(rate * times)
    noisy = 300 + swing + np.random.default_rng(0).normal(0, error, 300)
    found = measure(tracked(times, a=(noisy, 5))).acceleration[0, 10:-10, 0]
    truth = -(rate**2) * swing[10:-10]
    assert found @ truth / (truth @ truth) == pytest.approx(1, abs=0.05)
    assert np.corrcoef(found, truth)[0, 1] > 0.99


@pytest.mark.parametrize("rate", [30, 20_000])
def test_a_cutoff_halves_its_frequency_at_any_frame_rate(rate):
    times = np.arange(3 * rate) / rate
    measured = measure(tracked(times, a=(100 * np.cos(2 * np.pi * 5 * times), 0)), smooth=5)
    assert abs(measured.position[0, rate:-rate, 0]).max() == pytest.approx(50, rel=0.01)
    assert measured.cutoff[0] == pytest.approx(5)


def test_hidden_stretches_stay_empty_and_nothing_crosses_them():
    gaps = [*range(10, 20), 21, 24, *range(28, 40)]
    x = np.where(np.arange(60) < 28, 100 + 30 * EVEN, 900 - 30 * EVEN)
    measured = measure(tracked(a=hide((x, 50), gaps), b=(5, 50), c=(np.nan, 0)), distances=["a,b"])
    assert np.flatnonzero(np.isnan(measured.position[0, :, 0])).tolist() == gaps
    assert np.flatnonzero(np.isnan(measured.distances["a", "b"])).tolist() == gaps
    assert np.flatnonzero(np.isnan(measured.speed[0])).tolist() == sorted([*gaps, 20])
    assert np.isnan(measured.acceleration[0, 20:25]).all()
    assert np.nanmax(abs(measured.speed[0] - 30)) < 0.01
    summary = measured.summary()
    assert summary["share_tracked"] == pytest.approx([0.6, 1, 0])
    assert summary["path_length (px)"] == pytest.approx([9 + 1 + 2 + 19, 0, 0], abs=1e-3)
    assert summary["mean_speed (px/s)"][0] == pytest.approx(30, abs=1e-3)


def test_doubtful_frames_can_be_left_out():
    result = tracked(a=(5, 5))
    result.confidence[0, 7] = 0.7
    assert np.isfinite(measure(result).position).all()
    assert np.isnan(measure(result, min_confidence=0.9).position[0, :, 0]).nonzero()[0] == [7]


@given(st.floats(-179, 179), st.sampled_from([0.5, 1, 1.5, 2]), st.booleans())
def test_origin_tilt_and_wide_pixels(tilt, aspect, by_point):
    def pixels(x, y):
        turned = complex(x, y) * np.exp(1j * np.radians(tilt)) * 100
        return 600 + turned.real / aspect, 400 - turned.imag

    result = tracked(EVEN[:2], a=pixels(1, 2), b=pixels(1, 0), c=pixels(3, 2))
    measured = measure(
        replace(result, pixel_aspect=aspect),
        scale=(pixels(0, 1), pixels(3, 5), "5 m"),
        origin=pixels(0, 0),
        axis=pixels(2, 0) if by_point else tilt,
        unit="cm",
        distances=[("a", "b")],
        angles=["a,b,c", "b,c"],
    )
    assert measured.position[0, 0] == pytest.approx([100, 200], abs=0.01)
    assert measured.distances["a", "b"] == pytest.approx(200, abs=0.01)
    assert np.array(list(measured.angles.values())) == pytest.approx(45, abs=0.01)


def test_a_plane_seen_at_an_angle():
    walk = np.column_stack([0.2 + 0.6 * EVEN, 0.1 + 0.25 * EVEN**2])
    result = tracked(a=transform(VIEW, walk).T)
    places = np.array([[0, 0], [2, 0], [2, 1], [0, 1], [-0.4, 0.3]])
    seen = transform(VIEW, places)
    known = [(*xy, f"{x}m", f"{100 * y}cm") for xy, (x, y) in zip(seen, places, strict=True)]
    for calibration in (
        {"plane": (seen[:4], "2m", "100cm")},
        {"known": known[1:]},
        {"known": known[1:] + known[:1]},
    ):
        measured = measure(result, **calibration)
        assert measured.position[0] == pytest.approx(walk, abs=1e-4)
        assert measured.acceleration[0, :, 1] == pytest.approx(0.5, abs=1e-3)
    with pytest.raises(InputError, match="slip"):
        measure(result, known=[*known[1:], (*seen[0], "0.5m", "0")])


@pytest.mark.parametrize("speed", [900, -900])
def test_an_angle_counts_turns_even_through_a_hidden_stretch(speed):
    turn = np.radians(speed * EVEN)
    rim = hide((300 + 50 * np.cos(turn), 300 - 50 * np.sin(turn)), range(20, 38))
    result, angles = tracked(hub=(300, 300), rim=rim, mark=(400, 300)), ["hub,rim", "mark,hub,rim"]
    measured = measure(result, scale=METRE, angles=angles, turns=True)
    for angle in measured.angles.values():
        assert np.isnan(angle[20:38]).all()
        assert np.nanmax(abs(angle - speed * EVEN)) < 0.5
    assert "inferred" in measured.notes[0]
    joint = measure(result, angles=angles).angles["mark", "hub", "rim"]
    assert joint[:10] == pytest.approx([0, 30, 60, 90, 120, 150, 180, 150, 120, 90], abs=0.5)


@pytest.mark.parametrize(("count", "shake"), [(1, [2, 5]), (2, []), (6, range(8))])
def test_still_points_take_out_a_handheld_camera(count, shake):
    rng = np.random.default_rng(0)
    cameras = np.tile(np.eye(3).ravel(), (60, 1))
    for entry in shake:
        cameras[1:, entry] += rng.normal(0, [0.02, 0.02, 9, 0.02, 0.02, 9, 2e-5, 2e-5][entry], 59)
    if count == 2:
        cameras[1:, [0, 4, 1, 3, 2]] += rng.normal(0, 0.03, (59, 3))[:, [0, 0, 1, 1, 2]] * [
            1,
            1,
            1,
            -1,
            300,
        ]
    posts = [[50, 60], [1200, 80], [1100, 650], [90, 600], [600, 100], [500, 500]][:count]
    still = np.array([[*posts, place] for place in np.transpose(toss(EVEN / 2))])
    *posts, ball = transform(cameras.reshape(-1, 3, 3), still).transpose(1, 2, 0)
    if count == 6:
        posts[0], posts[1] = hide(posts[0], range(15)), hide(posts[1], range(40, 60))
    paths = {f"p{index}": post for index, post in enumerate(posts)}
    measured = measure(tracked(ball=ball, **paths), reference=list(paths), smooth=0)
    assert measured.position[0] == pytest.approx(still[:, -1], abs=0.01)


def test_a_reference_that_slips_is_outvoted_and_named():
    posts = {"a": (50, 60), "b": (900, 80), "c": (800, 650), "d": (90, 600), "e": (500, 90)}
    result = tracked(dot=(400, 400), loose=(500 + 40 * EVEN, 300), **posts)
    measured = measure(result, reference=[*posts, "loose"])
    assert measured.position[0] == pytest.approx(400, abs=0.15)
    assert "'loose' moves" in measured.notes[-1]
    measured = measure(tracked(a=(5, 5), b=hide((90, 5), [3, 4]), c=(9, 9)), reference="a,b")
    assert np.isnan(measured.position[2, :, 0]).nonzero()[0].tolist() == [3, 4]


def test_the_command_writes_the_table_its_units_and_plots(cli):
    paths = {"hip": (0, 0), "knee": hide((0, 200), [2]), "=nan,$x^$": (200 + 60 * EVEN, 200)}
    tracked(**paths).save("leg.tracks.npz")
    Path("m.summary.csv").write_text("my own")
    between = "--distance", "hip,knee", "--angle", 'hip,knee,"=nan,$x^$"'
    for _ in range(2):
        said = cli(
            "measure", "leg.tracks.npz", "--scale", "0,0,200,0,40cm", *between, "--out", "m.csv"
        )
    rows, keys = table("m.csv"), ["x", "y", "vx", "vy", "speed", "ax", "ay"]
    names = [f"{name}_{key}" for name in ("hip", "knee", "'=nan,$x^$") for key in keys]
    ends = ["hip-knee_distance_cm", "hip-knee-=nan,$x^$_angle_deg"]
    assert list(rows[0]) == ["frame", "time", *names, *ends] and len(rows) == 60
    assert [float(rows[3][key]) for key in ("time", names[-3], *ends)] == pytest.approx(
        [0.1, 12, 40, 90], abs=1e-3
    )
    assert {rows[2][key] for key in (*names[7:14], *ends)} == {""}
    assert "cm/s" in said and Path("m.summary.csv").read_text() == "my own"
    last = table("m-2.summary.csv")[2]
    assert last["id"] == "'=nan,$x^$" and float(last["path_length (cm)"]) == pytest.approx(23.6)
    assert not Path("m-3.summary.csv").exists()
    cli("measure", "leg.tracks.npz", *between)
    assert Image.open("leg.motion.png").width > 1000 and len(table("leg.motion.csv")) == 60


def test_without_timestamps_it_asks_for_the_rate(cli):
    replace(tracked(a=(30 * EVEN, 0)), times=EVEN * np.nan).save("t.npz")
    assert "--fps" in cli("measure", "t.npz", "--out", "m.csv", status=1)
    assert not Path("m.csv").exists()
    assert measure("t.npz", fps=100).speed == pytest.approx(100, abs=0.01)
    with pytest.raises(InputError, match=r"frame 1.*--fps"):
        measure(tracked(EVEN * 0, a=(1, 1)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--scale 0,0,9,0,1.5", "with its unit"),
        ("--scale 0,0,9,0,1,5m", "a point for decimals"),
        ("--scale 5,5,5,5,1m", "apart"),
        ("--scale 0,0,9,0,-1m", "above 0"),
        ("--scale 0,0,nan,0,1m", "expected X1"),
        ("--scale 0,0,9,0,2paces --unit m", "cannot turn paces into m"),
        ("--unit cm", "needs a known length"),
        ("--plane 0,0,9,0,0,9,9,9,1m,1m", "in order"),
        ("--known 0,0,0,0 --known 1,1,1m,0 --known 2,2,1m,1m --known 0,5,0,1m", "in a line"),
        ("--axis 3,4", "needs --origin"),
        ("--distance a,B", "no point 'B'; there are a, b"),
        ("--angle a,b,a", "different points"),
        ("--smooth -1", "--smooth"),
        ("--frame 3", "needs --reference"),
        ("--reference a --frame 99", "frame 99"),
        ("--out m.xlsx", "unknown kind"),
    ],
)
def test_mistakes_are_named(cli, arguments, cause):
    tracked(a=(1, 1), b=(5, 5)).save("t.npz")
    assert cause in cli("measure", "t.npz", *arguments.split(), status=1)
    assert [path.name for path in Path().iterdir()] == ["t.npz"]


@pytest.mark.parametrize("length", range(1, 7))
def test_very_short_tracks(length):
    measured = measure(tracked(EVEN[:length], a=(60 * EVEN[:length], 0)))
    assert measured.speed == pytest.approx(60 if length > 1 else np.nan, nan_ok=True)
    assert measured.summary()["path_length (px)"] == pytest.approx(2 * (length - 1))


def test_dir_lists_the_api_and_measuring_needs_no_torch():
    assert {"track", "Tracker", "measure", "plane", "evaluate"} <= set(dir(cyctrack))
    assert "import_module" not in dir(cyctrack)
    assert all(getattr(cyctrack, name) for name in dir(cyctrack))
    code = (
        "import sys, cyctrack; cyctrack.measure, cyctrack.plane; sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
