"""`cyctrack edit` itself: what it refuses, what it serves, and what outlives it."""

import io
import signal
import socket
from base64 import b64decode
from ctypes import c_int
from dataclasses import replace
from multiprocessing import Pipe
from pathlib import Path
from types import SimpleNamespace

import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile
from editing import Editor
from footage import sliding, write_video

import cyctrack
from cyctrack.data.marks import Mark, Queries
from cyctrack.editor import downloads, messages, payloads
from cyctrack.editor.guard import Guard
from cyctrack.editor.interim import REACH, keep_learned
from cyctrack.editor.messages import Orders, Settings
from cyctrack.editor.payloads import Standing
from cyctrack.editor.worker import Worker
from cyctrack.io.video.opening import open_video
from cyctrack.learning import teaching
from cyctrack.learning.learner import Learner
from cyctrack.tracking.sweep import Sweep

STAMPS = [0, 40, 70, 130, 160, 210, 240, 300]


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("editor")
    write_video(folder / "clip.mp4", sliding(), stamps=STAMPS)
    (folder / "clip.points.csv").write_text("id,frame,x,y\nleft,0,30,30\n")
    with Editor(folder, "clip.mp4") as running:
        yield running
        printed, complaints = running.stop()
    assert (running.process.returncode, printed) == (0, "")
    assert "Traceback" not in complaints


def test_every_request_needs_the_token_and_this_host(editor):
    assert editor.parts.hostname == "127.0.0.1"
    remove, token = {"do": "remove", "name": "left"}, editor.parts.path
    for path in ("/", "/main.js", "/api/state", "/%C3%A9/", f"{token[:-2]}/", f"{token[:-1]}x/"):
        assert editor.send(path)[0] == 403
    assert editor.send("/api/edit", remove)[0] == 403
    for foreign in (
        {"Host": "example.org"},
        {"Host": "127.0.0.1.example.org"},
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert editor.send("", **foreign)[0] == editor.send("api/edit", remove, **foreign)[0] == 403
    assert editor.get("state")["points"][0]["name"] == "left"
    status, _, headers = editor.send("", Host="localhost:9000", Origin="http://localhost:9000")
    assert status == 200 and "default-src 'self'" in headers["Content-Security-Policy"]


def test_the_browsers_address_works_once():
    guard, headers = Guard(None), {"host": "127.0.0.1:1"}
    ticket = f"/{guard.ticket}/"
    assert guard._own_answer(headers, ticket).headers["location"] == f"/{guard.token}/"
    assert guard._own_answer(headers, ticket).status_code == 403


def test_it_serves_nothing_but_its_page_and_its_results(editor):
    for path in (
        "../routes.py",
        "..%2Froutes.py",
        "clip.mp4",
        "api/download/py",
        "api/download/..%2Fx",
    ):
        assert editor.send(path)[0] == 404


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("edit", "{", 400, "Invalid JSON"),
        ("edit", b"\xff\xfe", 400, "Invalid JSON"),
        ("edit", "[" * 5000, 400, "Invalid JSON"),
        ("edit", " " * 20_000, 413, "Large"),
        ("edit", {"do": "explode"}, 400, "explode"),
        ("edit", '{"do":"place","name":"left","frame":1,"x":NaN,"y":1}', 400, "finite"),
        ("edit", {"do": "place", "name": "left", "frame": 1, "x": 1e300, "y": 1}, 400, "outside"),
        ("edit", {"do": "place", "name": "left", "frame": 8, "x": 5, "y": 5}, 400, "past the end"),
        ("edit", {"do": "hide", "name": "left", "frame": 8}, 400, "past the end"),
        ("edit", {"do": "hide", "name": "left", "frame": 0}, 400, "where it can be seen"),
        ("edit", {"do": "hide", "name": "gone", "frame": 1}, 400, "no point called"),
        ("edit", {"do": "rename", "name": "left", "to": "\x1b[2J"}, 400, "one line of text"),
        ("edit", {"do": "rename", "name": "left", "to": "x" * 201}, 400, "200 characters"),
        ("edit", {"do": "scale", "scale": "1,1,1,1,2m"}, 400, "a pixel or more apart"),
        ("focus", {"frame": -1}, 400, "frame"),
        ("picture?frame=8", None, 400, "past the end"),
        ("picture?frame=one", None, 400, "integer"),
        ("tracks?first=0&count=1000000", None, 400, "count"),
        ("download/safetensors", None, 400, "no model"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_request_gets_a_clear_refusal_and_changes_nothing(editor, path, body, status, cause):
    before = editor.finished()
    answer = editor.send(f"api/{path}", body)
    assert answer[0] == status and cause in answer[1].decode()
    assert editor.get("state") == before


def test_pictures_and_times_are_the_readers(editor):
    frames = list(open_video(editor.folder / "clip.mp4").frames())
    for number in (6, 2, 1, 7):
        _, content, headers = editor.send(f"api/picture?frame={number}&kind=png")
        assert np.array_equal(imageio.imread(content), frames[number].rgb())
        assert float(headers["X-Time"]) == pytest.approx(STAMPS[number] / 1000)
    assert imageio.imread(editor.get("picture?frame=3&shrink=2")).shape == (32, 48, 3)


def test_corrections_end_in_what_track_gives_and_every_export_downloads(editor):
    editor.finished()
    editor.edit("add", name="b", frame=4, x=60, y=30)
    editor.edit("place", name="left", frame=6, x=39.2, y=25.4)
    editor.edit("hide", name="b", frame=1)
    editor.edit("rename", name="b", to="right")
    editor.edit("scale", scale="0,0,50,0,1m")
    editor.finished()
    expected = cyctrack.track(editor.folder / "clip.mp4", editor.folder / "clip.points.csv")
    shown = editor.shown()
    assert list(shown) == ["left", "right"] and shown["right"][1, 2] == Standing.HIDDEN
    np.testing.assert_allclose(np.stack([*shown.values()])[..., :2], expected.tracks, atol=0.01)
    saved = np.load(io.BytesIO(editor.get("download/tracks.npz")))
    np.testing.assert_allclose(saved["confidence"], expected.confidence, atol=0.01)

    plot = editor.get("plot?name=left")
    x = np.frombuffer(b64decode(plot["values"]), "<f4").reshape(3, -1)[0]
    assert (plot["unit"], plot["per"]) == ("m", "s")
    np.testing.assert_allclose(x, expected.tracks[0, :, 0] / 50, atol=0.02)
    for ending in (".tracks.csv", ".tracks.nk", ".overlay.mp4", ".motion.csv"):
        status, content, headers = editor.send(f"api/download/{ending[1:]}")
        assert status == 200 and content
        assert headers["Content-Disposition"] == f'attachment; filename="clip{ending}"'
    offered = editor.send("exports.js")[1].decode()
    assert [e for e in downloads.ENDINGS if f'"{e[1:]}"' not in offered] == [downloads.MODEL]


def test_killing_the_server_loses_no_mark_and_leaves_no_tracker(tmp_path):
    tifffile.imwrite("stack.tif", sliding()[..., 0].astype(np.uint16) * 9, photometric="minisblack")
    editor = Editor(tmp_path, "stack.tif")
    editor.edit("add", name="cell", frame=5, x=20.5, y=10)
    editor.stop(signal.SIGKILL)
    assert Path("stack.points.csv").read_text() == "id,frame,x,y,visible\ncell,5,20.5,10,1\n"


def test_a_port_in_use_is_named(cli):
    np.save("clip.npy", sliding())
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another" in cli(
            "edit", "clip.npy", "--port", taken.getsockname()[1], status=1
        )


def marks(*rows):
    return Queries.from_marks(Mark("test", x, y, frame, name) for name, frame, x, y in rows)


def new_worker():
    return Worker(Settings(Path("clip.npy")), Path("a.csv"), None, None)


def follow(worker, orders, reports=None):
    """Give a worker its orders in this process, and return the tracks that it ends with."""
    reports = [] if reports is None else reports
    worker.inbox = SimpleNamespace(latest=orders, give_way=lambda: None)
    worker.send = reports.append
    worker._follow(orders)
    assert reports[-1].stage == "done"
    return [report.result for report in reports if report.whole][-1]


def test_only_what_has_changed_is_tracked_again_even_after_reopening(monkeypatch):
    np.save("clip.npy", sliding())
    stepped, step = [], Sweep.step
    monkeypatch.setattr(Sweep, "step", lambda *a: (stepped.append(a[1].frame.index), step(*a)))
    first = follow(new_worker(), Orders(0, marks(("a", 0, 30, 30), ("a", 4, 36, 27)), 4, False))
    assert stepped[0] == 4 and set(stepped) == set(range(8))

    stepped.clear()
    worker, renamed = new_worker(), [("paw", 0, 30, 30), ("paw", 4, 36, 27)]
    again = follow(worker, Orders(0, marks(*renamed), 0, False))
    assert not stepped and again.ids == ["paw"] and np.array_equal(again.tracks, first.tracks)
    follow(worker, Orders(1, marks(*renamed, ("paw", 6, 39, 25.5)), 6, False))
    assert set(stepped) == {4, 5, 6, 7}


def test_in_a_long_video_a_sketch_comes_first_and_leaves_no_trace(monkeypatch):
    monkeypatch.setattr("cyctrack.editor.worker.SPAN", 4)
    np.save("clip.npy", sliding())
    final = follow(new_worker(), Orders(0, marks(("a", 3, 30, 30)), 3, False), reports := [])
    first = reports[0].result.tracks[0]
    assert np.isnan(first[[0, 6, 7]]).all()
    np.testing.assert_allclose(first[1:6], 30 + np.outer(range(-2, 3), (1.5, -0.75)), atol=1)
    assert np.array_equal(final.tracks, cyctrack.track("clip.npy", [[3, 30, 30]]).tracks)


def test_a_model_is_saved_reopened_and_refined_and_track_agrees(monkeypatch):
    monkeypatch.setattr(teaching, "MAX_STEPS", 6)
    np.save("clip.npy", sliding())
    rows, more = [("a", 0, 30, 30)], [("a", 0, 30, 30), ("a", 6, 39, 25.5)]
    learned = follow(new_worker(), Orders(0, marks(*rows), 0, True))
    Path("a.csv").write_text("id,frame,x,y\na,0,30,30\n")
    assert np.array_equal(learned.tracks, cyctrack.track("clip.npy", "a.csv", learn=True).tracks)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "steps", None)
        again = follow(worker := new_worker(), Orders(0, marks(*rows), 0, True))
    assert np.array_equal(again.tracks, learned.tracks)
    refined = follow(worker, Orders(1, marks(*more), 6, True))
    Path("a.csv").write_text("id,frame,x,y\na,0,30,30\na,6,39,25.5\n")
    expected = cyctrack.track("clip.npy", "a.csv", weights=worker.model_file)
    np.testing.assert_allclose(refined.tracks, expected.tracks, atol=0.01)


def test_the_timeline_hides_no_doubtful_frame():
    result = cyctrack.TrackResult.load(Path(__file__).parent / "data/format1.tracks.npz")
    confidence = np.array([[1, 1, 1, 0.7, 0.1, 1, 0, 0]], np.float32)
    tracks = np.where(confidence[..., None] > 0, np.ones(2, np.float32), np.nan)
    result = replace(
        result, ids=np.array(["a"]), frames=np.arange(10, 18), tracks=tracks,
        confidence=confidence, visible=confidence > 0.5,
    )  # fmt: skip
    table = payloads.overview(result, 10, 20, 5)
    wanted = Standing.SURE, Standing.DOUBTFUL, Standing.HIDDEN, Standing.PENDING, Standing.PENDING
    assert b64decode(table["values"]) == bytes(wanted)


def test_learned_tracks_stay_except_round_a_new_mark():
    def result(value, corrections):
        flat = np.full((1, 100), value, np.float32)
        return cyctrack.TrackResult(
            np.dstack([flat, flat]), flat > 0, flat, np.array(["a"]), np.array([[0, 1, 1]]),
            np.arange(100), np.arange(100.0), (9, 9), np.array(corrections).reshape(-1, 4),
        )  # fmt: skip

    keep_learned(tracked := result(0, [0, 50, 2, 2]), result(1, []))
    assert np.flatnonzero(tracked.tracks[0, :, 0] == 0).tolist() == [*range(50 - REACH, 51 + REACH)]


def test_the_tracker_waits_only_while_a_picture_is_being_made(monkeypatch):
    drawing, naps = c_int(3), []

    def nap(seconds):
        naps.append(seconds)
        drawing.value -= 1

    monkeypatch.setattr(messages, "time", SimpleNamespace(monotonic=lambda: 0, sleep=nap))
    inbox = messages.Inbox(Pipe(False)[0], drawing)
    inbox.give_way()
    inbox.give_way()
    assert len(naps) == 3
