import csv
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from unittest.mock import MagicMock

import av
import numpy as np
import pytest
from footage import sliding, write_video
from PIL import Image

import cyctrack
from cyctrack import InputError, TrackResult
from cyctrack.io.drawing import plot
from cyctrack.io.drawing.painter import Painter, drawable_name, point_colour
from cyctrack.io.video.opening import open_video

NAMES = ["=1+1", 'a"b,\n{$x', "[red]鼻"]


@pytest.fixture
def result():
    tracks = np.array([[[x + 2 * t, 40.0] for t in range(4)] for x in (20.5, 70.5, 120.5)], "f")
    visible = np.ones((3, 4), bool)
    visible[1, 2:] = False
    return TrackResult(
        tracks=tracks,
        visible=visible,
        confidence=np.where(visible, 0.875, 0.125).astype("f"),
        ids=np.array(NAMES),
        queries=np.column_stack([[2, 2, 2], tracks[:, 0]]).astype("f"),
        frames=np.arange(2, 6),
        times=np.array([0.08, 0.12, 0.3, 0.32]),
        size=(161, 100),
    )


def exported(result, name):
    cyctrack.export(result, name)
    with Path(name).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_long_and_wide_csv(result):
    rows = exported(result, "t.csv")
    assert rows[0] == ["id", "frame", "time", "x", "y", "visible", "confidence"]
    assert rows[1] == ["'=1+1", "2", "0.080000", "20.500", "40.000", "1", "0.875"]
    assert rows[8] == [NAMES[1], "5", "0.320000", "76.500", "40.000", "0", "0.125"]
    wide = exported(result, "t.wide.csv")
    assert wide[0][:4] == ["frame", "time", "'=1+1_x", "'=1+1_y"]
    assert wide[4][6:10] == rows[8][3:]
    assert exported(replace(result, times=result.times * np.nan), "t.csv")[1][2] == ""


@pytest.mark.filterwarnings("ignore")
def test_movement_loads_the_deeplabcut_csv(result):
    from movement.io import load_poses

    cyctrack.export(replace(result, ids=np.array(["nose", 'a"b', "鼻"])), "t.dlc.csv")
    poses = load_poses.from_dlc_file("t.dlc.csv").squeeze()
    keypoint = next(name for name in poses.dims if name.startswith("keypoint"))
    assert poses[keypoint].values.tolist() == ["nose", 'a"b', "鼻"]
    assert np.allclose(poses.position.transpose(keypoint, "time", "space"), result.tracks - 0.5)
    assert np.allclose(poses.confidence.transpose(keypoint, "time"), result.confidence)


@pytest.mark.skipif(not shutil.which("tclsh"), reason="needs Tcl, the language of Nuke scripts")
def test_nuke_node_is_well_formed_tcl(result):
    cyctrack.export(result, "t.nk")
    script = """set f [open t.nk]; fconfigure $f -encoding utf-8; set table [lindex [read $f] 1 1]
    puts "[lindex $table 0] [llength [lindex $table 1]]"; set row [lindex $table 2 1]
    puts [llength $row]; foreach column {0 1 2 3} {puts [lindex $row $column]}"""
    done = subprocess.run(["tclsh"], input=script, capture_output=True, text=True, check=True)
    assert [line.strip() for line in done.stdout.splitlines()] == [
        "1 31 3  31",
        "31",
        "curve K x3 1 1 0 0",
        'a"b,\\n{$x',
        "curve x3 70.5 72.5 74.5 76.5",
        "curve x3 60 60 60 60",
    ]


def test_after_effects_keys_sit_at_their_times(result):
    cyctrack.export(replace(result, times=result.frames / 25), "t.txt")
    lines = Path("t.txt").read_text().splitlines()
    assert (lines[0], lines[-1]) == (
        "Adobe After Effects 6.0 Keyframe Data",
        "End of Keyframe Data",
    )
    assert Path("t.txt").read_bytes().count(b"\r\n") == len(lines)
    assert "\tUnits Per Second\t25" in lines
    start = lines.index("Motion Trackers\tTracker #1\tTrack Point #2\tFeature Center")
    assert lines[start + 2] == "\t2\t70.500\t40.000\t"
    with pytest.raises(InputError, match="--fps"):
        cyctrack.export(replace(result, times=result.times * np.nan), "untimed.txt")
    assert not list(Path().glob("*untimed*")) + list(Path().glob(".*"))


def test_blender_script_sets_names_and_markers(result, monkeypatch):
    blender, markers = MagicMock(), []
    new = blender.data.movieclips[-1].tracking.tracks.new
    new.return_value.markers.find_frame = lambda _: markers.append(MagicMock()) or markers[-1]
    monkeypatch.setitem(sys.modules, "bpy", blender)
    cyctrack.export(result, "t.py")
    runpy.run_path("t.py")
    assert [call.kwargs for call in new.call_args_list] == [
        {"name": name, "frame": 3} for name in NAMES
    ]
    assert markers[0].co == pytest.approx((20.5 / 161, 0.6))
    assert [marker.mute for marker in markers[4:8]] == [False, False, True, True]


def test_a_plate_keeps_its_numbers(result, cli):
    replace(result, first_number=1001, times=result.frames / 25).save("t.npz")
    cli("export", "t.npz", "--out", "t.nk", "--out", "t.txt", "--out", "t.py")
    assert "{curve x1003 70.5 72.5" in Path("t.nk").read_text("utf-8")
    assert "\t1003\t70.500\t" in Path("t.txt").read_text()
    assert "clip.frame_start = 1001\nadd('=1+1', 3," in Path("t.py").read_text()


def test_a_tracked_plate_keeps_its_numbers(cli):
    Path("plate").mkdir()
    for number, frame in enumerate(sliding(3), 1001):
        Image.fromarray(frame).save(f"plate/shot010.{number}.png")
    cli("track", "plate", "--point", "30,30", "--start", 1, "--preset", "fast", "--out", "t.nk")
    assert "{curve x1002 30 " in Path("t.nk").read_text()


def test_a_track_file_of_format_1_opens_and_exports(cli):
    path = Path(__file__).parent / "data/format1.tracks.npz"
    old, stored = TrackResult.load(path), dict(np.load(path))
    assert stored.pop("format_version") == 1
    assert all(np.array_equal(getattr(old, name), array) for name, array in stored.items())
    assert (old.hidden_marks.shape, old.first_number) == ((0, 2), None)
    names = ["t.npz", "t.csv", "t.dlc.csv", "t.nk", "t.png"]
    cli("export", path, *(word for name in names for word in ("--out", name)))
    assert np.array_equal(TrackResult.load("t.npz").tracks, stored["tracks"])
    assert Path("t.csv").read_bytes() == path.with_suffix(".csv").read_bytes()
    assert Path("t.dlc.csv").read_text().splitlines()[1] == "individuals,m1,m1,m1,m2,m2,m2"


def test_the_plot_shows_doubt_and_marks(result, monkeypatch):
    figures = []
    monkeypatch.setattr(plot, "save_figure", lambda figure, _: figures.append(figure))
    confidence = np.array([[1, 0.95, 0.7, 0.2]] * 3, "f")
    changes = {"confidence": confidence, "visible": confidence > 0.5}
    cyctrack.export(replace(result, hidden_marks=np.array([[0, 5]]), **changes), "t.png")
    across, down, strip = figures[0].axes
    dotted, solid, _, marks = (line.get_ydata().tolist() for line in across.lines[:4])
    assert (np.isfinite(solid).tolist(), dotted[2], marks) == ([1, 1, 0, 0], 24.5, [20.5])
    assert np.isnan(dotted[3]) and strip.lines[1].get_xdata().tolist() == [0.32]
    assert across.get_legend().get_texts()[0].get_text() == NAMES[0]
    assert "marked hidden" in [text.get_text() for text in down.get_legend().get_texts()]


@pytest.mark.parametrize("centre", [(640, 360), (40, 30), (1250, 700)])
def test_labels_keep_off_a_small_animal_and_one_another(centre):
    pixels = np.full((720, 1280, 3), 200, np.uint8)
    x, y = centre
    pixels[y - 10 : y + 10, x - 25 : x + 25] = 30
    xy = np.array([(-22, 0), (-10, -8), (-10, 8), (0, 0), (22, 0)]) + np.array(centre)
    painter = Painter(["head", "left wing", "right wing", "thorax", "abdomen"], (1280, 720))
    covered = np.zeros((720, 1280), int)
    for left, top, right, bottom in painter.placer.place(pixels, np.arange(5), xy):
        covered[top:bottom, left:right] += 1
    assert covered.max() == 1 and not covered[pixels[..., 0] == 30].any()
    assert covered.sum() == painter.placer.sizes.prod(axis=1).sum()


def test_overlay_is_upright_timed_and_hollow_when_hidden(result):
    def prepare(stream):
        stream.set_display_rotation(90)
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    grey = np.full((7, 161, 100, 3), 100, np.uint8)
    stamps = [0, 40, 80, 120, 300, 320, 360]
    source = write_video("v.mp4", grey, layout="yuv444p", stamps=stamps, prepare=prepare)
    cyctrack.export(result, "o.mp4", source)
    with av.open("o.mp4") as file:
        codec = file.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    overlay = open_video("o.mp4")
    assert (overlay.size, overlay.pixel_aspect) == ((162, 100), Fraction(1, 2))
    frames = list(overlay.frames())
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.22, 0.24])
    assert np.abs(frames[0].rgb()[40, 70] - np.array(point_colour(1))).max() < 50
    assert np.abs(frames[3].rgb()[40, 76].astype(int) - 100).max() < 50
    with pytest.raises(InputError, match="tracks are for a 161x100 video"):
        cyctrack.export(result, "o.mp4", grey)


def test_names_in_pictures_are_plain_text(result):
    cyctrack.export(replace(result, ids=np.array(["$\\bad{$", "_x", "хвост"])), "t.png")
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")
    assert [drawable_name(name, 7) for name in ("хвост", "a b", "鼻")] == ["хвост", "a b", "#7"]


def test_npz_round_trip_without_pickle(result):
    result.save("t.npz")
    loaded = TrackResult.load("t.npz")
    for name, value in vars(result).items():
        assert np.array_equal(getattr(loaded, name), value)
    arrays = dict(np.load("t.npz"))
    for change, message in (
        ({"format_version": 3}, "newer"),
        ({"tracks": np.zeros(3)}, "'tracks' is missing or malformed"),
        ({"ids": np.array([{}, {}, {}])}, "plain arrays"),
    ):
        np.savez("bad.npz", **arrays | change)
        with pytest.raises(InputError, match=message):
            TrackResult.load("bad.npz")
