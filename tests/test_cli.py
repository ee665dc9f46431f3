import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from footage import sliding, write_video
from PIL import Image

from cyctrack import TrackResult
from cyctrack.io.exports import formats
from cyctrack.tracking.workspace import Workspace

TRACK = ("track", "v.mp4", "--points", "p.csv")


@pytest.fixture(autouse=True)
def _inputs():
    write_video("v.mp4", sliding())
    Path("p.csv").write_text("id,frame,x,y\nnose,0,30,30\ntail,5,60,30\n")


def new_files():
    return sorted({path.name for path in Path().iterdir()} - {"v.mp4", "p.csv", "cache"})


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "cyctrack", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "segment" in done.stdout
    assert "cyctrack.cli.track" in done.stderr and " torch" not in done.stderr


def test_default_outputs_are_numbered_not_replaced(cli):
    assert "the shipped weights" in cli(*TRACK)
    cli(*TRACK)
    assert new_files() == [
        f"{stem}.{ending}"
        for stem in ("v-2", "v")
        for ending in ("overlay.mp4", "tracks.csv", "tracks.npz")
    ]
    cli("export", "v.tracks.npz", "--out", "again.csv", "--out", "again.mp4", "--video", "v.mp4")
    assert Path("again.csv").read_text() == Path("v.tracks.csv").read_text()
    assert Path("again.mp4").read_bytes() == Path("v.overlay.mp4").read_bytes()


def test_a_grid_inside_a_mask_beside_single_points(cli):
    mask = np.zeros((64, 96), np.uint8)
    mask[:32, 48:] = 255
    Image.fromarray(mask).save("m.png")
    cli("track", "v.mp4", "--grid", 4, "--mask", "m.png", "--point", "9,9,2", "--out", "t.npz")
    expected = [[2, 9, 9], [0, 60, 8], [0, 84, 8], [0, 60, 24], [0, 84, 24]]
    assert TrackResult.load("t.npz").queries.tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["track", "v.mp4"], "say what to track"),
        (["track", "gone.mp4", "--grid", 2], "gone.mp4: no such file"),
        (["track", "p.csv", "--grid", 2], "p.csv: cannot be read as video"),
        (["track", "v.mp4", "--grid", 5000], "past the limit"),
        (["track", "v.mp4", "--point", "5,5,8"], "frame 8 is past the end"),
        (["track", "v.mp4", "--point", "5,90"], "look swapped"),
        ([*TRACK, "--out", "p.csv"], "would change the input"),
        ([*TRACK, "--out", "./v.mp4"], "would change the input"),
        ([*TRACK, "--out", "no/such/t.csv"], "cannot write in no/such"),
        ([*TRACK, "--out", "t.xlsx"], "unknown kind of output"),
        ([*TRACK, "--crop", "1,2"], "expected X,Y,WIDTH,HEIGHT"),
        ([*TRACK, "--weights", "p.csv"], "not a cyctrack weights file"),
        ([*TRACK, "v.mp4", "--out", "t.csv"], "put {name} in each --out"),
        (["export", "p.csv", "--out", "t.csv"], "not an NPZ"),
        (["frame", "v.mp4", "--frame", 20], "past the end"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(cli, arguments, message):
    output = cli(*arguments, status=1)
    assert message in output
    assert len(output.splitlines()) == 1
    assert not new_files()


def test_names_stay_text_in_the_terminal(cli):
    Path("p.csv").write_text("id,x,y\n[red]:smile:\x1b[2J,80,30\n")
    write_video("v.mp4", sliding(velocity=(5, 0)))
    assert "[red]:smile:\\x1b[2J: " in cli(*TRACK, "--out", "t.npz")


def test_a_table_that_is_read_as_fijis_is_announced(cli):
    Path("p.csv").write_text("Mean,X,Y,Slice\n200,20,10,3\n")
    assert "as Fiji's table" in cli("frame", "v.mp4", "--points", "p.csv")


def test_one_bad_video_does_not_stop_the_rest(cli):
    Path("bad.mp4").write_bytes(b"junk")
    write_video("w.mp4", sliding(seed=1))
    output = cli("track", "v.mp4", "bad.mp4", "w.mp4", "--grid", 2, "--out", "{name}.csv", status=1)
    assert output.count("Using the shipped weights") == 1
    assert "1 of 3 videos failed" in output
    assert new_files() == ["bad.mp4", "v.csv", "w.csv", "w.mp4"]


def test_ranks_share_the_videos(torchrun):
    write_video("w.mp4", sliding(seed=1))
    output = torchrun(
        "-m", "cyctrack", "track", "v.mp4", "w.mp4", "--grid", 2, "--out", "{name}.csv"
    )
    assert (output.count("Wrote v.csv"), output.count("Wrote w.csv"), output.count("Using")) == (
        1,
        1,
        2,
    )


def test_ctrl_c_saves_the_tracks_so_far_and_resume_finishes(cli, monkeypatch):
    cli(*TRACK, "--out", "whole.csv")
    steps = Workspace.steps

    def interrupted(job):
        for count, _ in enumerate(steps(job)):
            if count == 3:
                os.kill(os.getpid(), signal.SIGINT)
            yield

    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "steps", interrupted)
        assert "--resume" in cli(*TRACK, "--out", "t.csv", status=130)
    assert new_files() == ["v.partial.npz", "whole.csv"]
    assert TrackResult.load("v.partial.npz").frames.tolist() == [0, 1, 2, 3]
    assert "different settings" in cli(*TRACK, "--resume", "--preset", "fast", status=1)
    assert "Resuming" in cli(*TRACK, "--out", "t.csv", "--resume")
    assert Path("t.csv").read_text() == Path("whole.csv").read_text()
    assert new_files() == ["t.csv", "whole.csv"]


def test_damage_keeps_the_tracks_before_it(cli):
    path = write_video("v.mp4", sliding(30), muxer={"movflags": "faststart"}, g="3")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    output = cli(*TRACK, status=1)
    partial = TrackResult.load("v.partial.npz")
    assert f"damaged at frame {len(partial.frames)}" in output
    assert np.isfinite(partial.tracks).all()
    assert new_files() == ["v.partial.npz"]


def test_a_full_disk_leaves_earlier_results_whole(cli, monkeypatch):
    def filling(_):
        yield "half a file"
        raise OSError(errno.ENOSPC, "No space left on device", f"file:{next(Path().glob('.*'))}")

    Path("t.csv").write_text("earlier")
    monkeypatch.setitem(formats.TEXT_FORMATS, ".csv", filling)
    assert "t.csv: No space left" in cli(*TRACK, "--out", "t.csv", status=1)
    assert Path("t.csv").read_text() == "earlier"
    assert new_files() == ["t.csv", "v.partial.npz"]


def test_frame_draws_the_points_it_is_given(cli):
    cli("frame", "v.mp4", "--frame", 5)
    cli("frame", "v.mp4", "--frame", 5, "--points", "p.csv")
    plain, marked = (np.array(Image.open(name)) for name in ("v.frame5.png", "v-2.frame5.png"))
    assert plain.shape[1] > 1000
    assert 0 < (plain != marked).any(axis=-1).mean() < 0.02
