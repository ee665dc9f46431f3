import re
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import cv2
import numpy as np
import pytest
from footage import errors, picture, write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cyctrack
from cyctrack import InputError, TrackResult
from cyctrack.io.video.opening import open_video
from cyctrack.measuring.geometry import fit_homography, transform
from cyctrack.measuring.planes.result import PlaneResult

SIZE = 256, 192
SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
START = np.array([[50.0, 40], [200, 30], [210, 160], [45, 150]])
DRIFT = np.array([[1.5, 0.6], [0.7, 1.1], [0.4, -0.3], [1.9, 0.5]])


@cache
def texture(seed):
    return np.ascontiguousarray((picture(160, seed).movedim(0, -1) * 255).byte().numpy())


def paint(canvas, image, corners):
    source = (SQUARE * image.shape[1::-1] - 0.5).astype(np.float32)
    matrix = cv2.getPerspectiveTransform(source, (corners - 0.5).astype(np.float32))
    layer = cv2.warpPerspective(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), matrix, SIZE)
    return (canvas * (1 - layer[..., 3:] / 255) + layer[..., :3]).round().astype(np.uint8)


def scene(truth, poster=lambda _: texture(0), cover=lambda _: None):
    """Frames of a poster at (T, 4, 2) corners before a still wall, behind an upright board."""
    frames = []
    for index, corners in enumerate(truth):
        frame = paint(cv2.resize(texture(1), SIZE), poster(index), corners)
        if span := cover(index):
            frame = paint(frame, texture(2), SQUARE * [span[1] - span[0], 200] + [span[0], -4])
        frames.append(frame)
    return np.stack(frames)


def drifting(length, step=DRIFT):
    return START + np.arange(length)[:, None, None] * step


def miss(result, truth):
    return errors(result.tracks.swapaxes(0, 1), truth)


@cache
def followed():
    truth = drifting(6)
    return scene(truth), truth, cyctrack.plane(scene(truth), truth[2], 2, fps=25)


@given(st.lists(st.floats(-25, 25), min_size=8, max_size=8))
def test_a_homography_is_recovered_from_four_points(offsets):
    target = START + np.reshape(offsets, (4, 2))
    assert transform(fit_homography(SQUARE, target), SQUARE) == pytest.approx(target)


@pytest.mark.parametrize("first_left", [-60, 30])
def test_a_board_sweeps_across_even_from_the_marked_frame(first_left):
    truth = drifting(20)
    frames = scene(truth, cover=lambda at: (first_left + 11 * at, first_left + 11 * at + 52))
    result = cyctrack.plane(write_video("v.mp4", frames, crf="20"), truth[0])
    assert np.median(miss(result, truth)) < 0.2 and miss(result, truth).max() < 1.5
    assert result.visible.all() and result.found.all()


@pytest.mark.parametrize("speed", [0.4, 2, 4])
def test_a_bold_board_on_the_marked_frame_does_not_take_a_faint_plane_with_it(speed):
    truth = drifting(12, DRIFT * 0.1)
    faint = texture(0) // 4 + 90
    frames = scene(truth, lambda _: faint, lambda at: (40 - speed * at, 102 - speed * at))
    assert miss(cyctrack.plane(frames, truth[0]), truth)[-1].max() < 1


def test_corners_may_leave_the_picture_or_be_marked_outside_it():
    truth = drifting(14, DRIFT + np.array([7, 0]))
    frames = scene(truth)
    for marked in (0, 13):
        result = cyctrack.plane(frames, truth[marked], marked)
        assert miss(result, truth).max() < 0.6
        assert ((truth[..., 0] < SIZE[0]) == result.visible.T).all()


def test_it_is_lost_behind_a_wall_and_found_again_elsewhere():
    truth = drifting(10)
    truth[6:] = np.roll(truth[6:], 1, axis=1) * 0.8
    frames = scene(truth, cover=lambda at: (-5, 260) if 3 <= at < 6 else None)
    result = cyctrack.plane(frames, truth[0])
    assert np.flatnonzero(~result.found).tolist() == [3, 4, 5]
    assert not result.visible[:, 3:6].any() and np.isfinite(result.homographies).all()
    assert miss(result, truth)[result.found].max() < 0.5


def test_black_noisy_and_unrelated_frames_are_not_the_plane():
    frames = followed()[0].copy()
    frames[1], frames[2] = 0, np.random.default_rng(0).integers(0, 256, frames[2].shape)
    frames[3], frames[4] = cv2.resize(texture(4), SIZE), frames[4, :, ::-1]
    result = cyctrack.plane(frames, START)
    assert result.found.tolist() == [True, False, False, False, False, True]


def test_a_blank_sheet_is_held_by_its_edges():
    truth = drifting(10)
    result = cyctrack.plane(scene(truth, lambda _: np.full((160, 160, 3), 250, np.uint8)), truth[0])
    assert miss(result, truth).max() < 0.7


def test_a_surface_that_changes_is_carried_but_never_sure():
    def poster(at):
        return cv2.addWeighted(texture(0), max(1 - at / 10, 0), texture(3), min(at / 10, 1), 0)

    truth, inner = drifting(14), SQUARE * 0.7 + 0.15
    corners = transform([fit_homography(SQUARE, each) for each in truth], inner)
    result = cyctrack.plane(scene(truth, poster), corners[0])
    # A dissolve between two pictures is itself a slight apparent motion.
    assert miss(result, corners).max() < 2.5 and result.visible.all()
    assert (result.confidence[:, -1] < 0.9).all() and (result.confidence[:, 1] > 0.9).all()


def test_the_npz_is_a_track_file_with_homographies(cli):
    frames, truth, _ = followed()
    write_video("v.mp4", frames)
    corners = ",".join(map(str, truth[2, ::-1].ravel()))
    cli("plane", "v.mp4", "--corners", corners, "--frame", 2, "--start", 1, "--end", 4)
    result, homographies = TrackResult.load("v.plane.npz"), np.load("v.plane.npz")["homographies"]
    assert result.frames.tolist() == [1, 2, 3, 4] and result.times[1] == pytest.approx(0.08)
    assert miss(result, truth[1:5, ::-1]).max() < 0.3
    assert homographies[1] == pytest.approx(np.eye(3))
    assert errors(transform(homographies, truth[2]), truth[1:5]).max() < 0.3
    assert open_video("v.plane.mp4").count() == 4
    PlaneResult.load("v.plane.npz").export("v.homographies.csv")
    rows = np.loadtxt("v.homographies.csv", delimiter=",", skiprows=1)
    assert rows[:, 3:] == pytest.approx(homographies.reshape(-1, 9), rel=1e-10)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [0, 3, 2, 1]])
def test_corner_pins_are_upright_and_keep_a_plates_numbers(order):
    _, truth, result = followed()
    rows = {name: getattr(result, name)[order] for name in ("tracks", "queries")}
    result = replace(result, first_number=1001, **rows)
    for name in ("pin.nk", "pin.txt"):
        result.export(name)
    nuke = Path("pin.nk").read_text()
    assert nuke.startswith("CornerPin2D {") and " from3 {256 192}" in nuke
    for knob, corner in enumerate([3, 2, 1, 0], 1):
        curves = re.search(rf"to{knob} {{{{curve x1001 (.*)}} {{curve x1001 (.*)}}}}", nuke)
        x, y = (np.array(curve.split(), float) for curve in curves.groups())
        assert errors(np.column_stack([x, 192 - y]), truth[:, corner]).max() < 0.2
    header, *pins, end = Path("pin.txt").read_bytes().decode().split("\r\n\r\n")[1:]
    assert "Units Per Second\t25" in header and end == "End of Keyframe Data\r\n"
    for number, (pin, corner) in enumerate(zip(pins, [0, 1, 3, 2], strict=True), 1):
        heading, _, *lines = pin.split("\r\n")
        assert heading == f"Effects\tADBE Corner Pin #1\tADBE Corner Pin-000{number}"
        keys = np.loadtxt(lines)
        assert keys[:, 0].tolist() == list(range(1001, 1007))
        assert errors(keys[:, 1:], truth[:, corner]).max() < 0.2


def test_the_blender_script_sets_each_plane_marker_from_the_bottom_left(monkeypatch):
    class Markers(list):
        def find_frame(self, frame):
            return next((marker for marker in self if marker.frame == frame), None)

        def insert_frame(self, frame, co=None):
            self.append(SimpleNamespace(frame=frame))
            return self[-1]

    class Tracks(list):
        def new(self, **_):
            self.append(SimpleNamespace(markers=Markers()))
            return self[-1]

    bpy, tracking = MagicMock(), SimpleNamespace(tracks=Tracks(), plane_tracks=Tracks())
    bpy.data.movieclips = [SimpleNamespace(tracking=tracking)]
    bpy.ops.clip.create_plane_track = tracking.plane_tracks.new
    monkeypatch.setitem(sys.modules, "bpy", bpy)
    _, truth, result = followed()
    result.export("plane.py")
    exec(Path("plane.py").read_text(), {})
    markers = tracking.plane_tracks[0].markers
    assert [marker.frame for marker in markers] == [1, 2, 3, 4, 5, 6]
    corners = np.array([marker.corners for marker in markers]) * [256, -192] + [0, 192]
    assert errors(corners, truth[:, ::-1]).max() < 0.2


def test_the_preview_pins_an_image_and_the_stabilised_plane_stands_still():
    frames, truth, result = followed()
    insert = np.zeros((600, 800, 4), np.uint8)
    insert[:300, :400], insert[300:, 400:] = (255, 0, 0, 255), (0, 0, 255, 255)
    Image.fromarray(insert).save("insert.png")
    result.export("p.mp4", frames, "insert.png")
    result.export("p.stabilised.mp4", frames)
    places = transform(fit_homography(SQUARE, truth[5]), [[0.1, 0.1], [0.9, 0.9], [0.8, 0.2]])
    x, y = places.astype(int).T
    expected = [(255, 0, 0), (0, 0, 255), frames[5][y[2], x[2]]]
    assert abs(open_video("p.mp4").frame(5).rgb()[y, x] - np.array(expected)).max() < 30
    assert miss(cyctrack.plane("p.stabilised.mp4", truth[2]), truth[2]).max() < 0.4


def test_damage_keeps_the_frames_before_it(cli):
    frames, truth, _ = followed()
    Path("plate").mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(f"plate/{index}.png")
    Path("plate/4.png").write_bytes(Path("plate/4.png").read_bytes()[:900])
    corners = ",".join(map(str, truth[0].ravel()))
    assert "frame 4" in cli("plane", "plate", "--corners", corners, "--out", "p.npz", status=1)
    assert miss(TrackResult.load("p.npz"), truth[:4]).max() < 0.2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--corners 1,2,3", "expected X1"),
        ("--corners 50,40,200,30,45,150,210,160", "in order"),
        ("--corners 0,0,1,0,1,1,0,1", "too little"),
        ("--corners 300,0,400,0,400,90,300,90", "too little"),
        ("--frame 9", "past the end"),
        ("--out v.mp4", "would change the input"),
        ("--out p.obj", "unknown kind"),
        ("--image v.mp4", "cannot be read as an image"),
        ("--image v.png --out p.npz", "add --out"),
    ],
)
def test_mistakes_are_named(cli, arguments, cause):
    write_video("v.mp4", followed()[0][:2])
    corners = [] if "--corners" in arguments else ["--corners", "50,40,200,30,210,160,45,150"]
    assert cause in cli("plane", "v.mp4", *corners, *arguments.split(), status=1)
    assert [path.name for path in Path().iterdir()] == ["v.mp4"]


def test_a_plane_with_nothing_on_it_is_refused():
    with pytest.raises(InputError, match="no texture"):
        cyctrack.plane(np.full((2, 192, 256, 3), 90, np.uint8), START)
