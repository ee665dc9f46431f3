"""No way of running or stopping a command loses a result or changes an input."""

import errno
import io
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from footage import sliding, write_video
from PIL import Image

import cyctrack
from cyctrack import InputError, TrackResult
from cyctrack.cli import tracking_run
from cyctrack.cli.terminal import as_typed
from cyctrack.files import atomic_path, first_free, numbered_names
from cyctrack.io.exports import flow_files, formats
from cyctrack.io.masks import read_mask, read_masks
from cyctrack.model.devices import choose_device
from cyctrack.model.threads import workers_for
from cyctrack.training import loop
from cyctrack.training.config import load_config

FAST = ("--preset", "fast")
POINT = ("--point", "30,30", *FAST)
BATCH = ("track", "1/cam.mp4", "2/cam.mp4", "3/cam.mp4", *POINT)


@pytest.fixture(autouse=True)
def _video():
    write_video("v.mp4", sliding(3))


@pytest.fixture
def days():
    """Three videos with one name and one first frame, which move at 1, 2 and 3 pixels a frame."""
    for day in (1, 2, 3):
        Path(str(day)).mkdir()
        wide = sliding(1, (128, 64))[0]
        frames = [wide[:, 16 - day * t : 112 - day * t] for t in range(4)]
        write_video(f"{day}/cam.mp4", frames, crf="0")


def speeds(pattern="*.tracks.npz"):
    tracks = (TrackResult.load(path).tracks[0, :, 0] for path in Path().glob(pattern))
    return sorted(round((x[-1] - x[0]) / 3) for x in tracks)


def hidden_files():
    return list(Path().rglob(".*"))


@contextmanager
def before_call(owner, name, number, action):
    original, calls = getattr(owner, name), iter(range(1, 1000))

    def replacement(*arguments):
        if next(calls) == number:
            action()
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, replacement)
        yield


def terminate():
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize("call", [4, 6])
def test_a_batch_resumes_with_each_video_once(cli, days, call):
    with before_call(formats, "export", call, terminate):
        cli(*BATCH, status=130)
    assert not hidden_files()
    assert cli(*BATCH, "--resume").count("is done already") == 1
    assert speeds() == [1, 2, 3]
    assert len(list(Path().glob("cam*"))) == 9


def test_another_videos_partial_is_not_spliced_in(cli, days):
    with before_call(formats, "export", 1, terminate):
        cli("track", "3/cam.mp4", *POINT, status=130)
    assert "different video" in cli("track", "2/cam.mp4", *POINT, "--resume", status=1)
    assert cli(*BATCH, "--resume").count("Resuming") == 1
    assert speeds() == [1, 2, 3]


def test_resume_does_not_take_older_outputs_for_its_own(cli):
    write_video("w.mp4", sliding(3, seed=1))
    batch = ("track", "v.mp4", "w.mp4", "--out", "{name}.csv", *FAST)
    cli(*batch, "--point", "20,20")
    assert "done already" not in cli(*batch, "--point", "40,40", "--resume")
    Path("w.csv").write_text("another run's")
    assert cli(*batch, "--point", "40,40", "--resume").count("done already") == 1
    assert "40.000,40.000" in Path("w.csv").read_text()


def test_a_run_that_finishes_second_takes_other_names(cli):
    with before_call(tracking_run, "summarise", 1, lambda: Path("v.tracks.csv").write_text("a")):
        cli("track", "v.mp4", *POINT)
    assert Path("v.tracks.csv").read_text() == "a"
    assert len(list(Path().glob("v-2.*"))) == 3


def test_claimed_names_go_to_one_run():
    names = [numbered_names("v", [".a", ".b"]) for _ in range(2)]
    with first_free(names[0]) as first, first_free(names[1]) as second:
        assert (first[1].name, second[1].name) == ("v.b", "v-2.b")
    assert not hidden_files()


def test_no_writer_replaces_an_input(cli):
    Path("frames").mkdir()
    for index, frame in enumerate(sliding(3)):
        Image.fromarray(frame).save(f"frames/{index}.JPG")
    Path("data").mkdir()
    write_video("data/v.mp4", sliding(3))
    for name in ("p.csv", "data/v.csv"):
        Path(name).write_text("id,frame,x,y\na,0,30,30\na,2,33,28\n")
    result = cyctrack.track("v.mp4", "p.csv", preset="fast")
    result.save("t.npz")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for write in (
        lambda: cyctrack.export(result, "p.csv"),
        lambda: result.save("v.mp4"),
        lambda: cyctrack.export(TrackResult.load("t.npz"), "data/../v.mp4", video="v.mp4"),
    ):
        with pytest.raises(InputError, match="would change the input"):
            write()
    evaluate = ("eval", "--benchmark", "custom", "--data", "data", *FAST, "--json")
    for command in (
        ("frame", "frames", "--out", "frames/0.JPG"),
        ("frame", "frames", "--out", "frames/grid.jpeg"),
        ("export", "t.npz", "--video", "frames", "--out", "frames/plot.PNG"),
        (*evaluate, "data/v.csv"),
    ):
        assert "would change the input" in cli(*command, status=1)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
    Path("data/report.json").write_text('{"videos_scored": 0}')
    cli(*evaluate, "data/report.json")
    assert json.loads(Path("data/report.json").read_text())["videos_scored"] == 1


def test_a_second_file_does_not_replace_the_first(cli):
    assert "more than once" in cli("track", "v.mp4", "--points", "a", "--points", "b", status=1)


def test_a_closed_pipe_loses_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "cyctrack", "track", "v.mp4", *POINT, "--out", "t.npz"]
    assert subprocess.run(command, stdout=writer, stderr=writer, check=False).returncode == 0
    os.close(writer)
    assert len(TrackResult.load("t.npz").frames) == 3


def test_sigterm_leaves_no_hidden_files(cli):
    with before_call(flow_files, "colour_wheel", 2, terminate):
        cli("flow", "v.mp4", *FAST, status=130)
    assert [path.name for path in Path().iterdir()] == ["v.mp4"]


def test_an_empty_folder_is_filled_and_not_replaced(cli, monkeypatch):
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    cli("flow", "../v.mp4", *FAST, "--out", ".")
    assert len(list(Path().glob("*.flo"))) == 2 and not hidden_files()
    assert "new or empty folder" in cli("flow", "../v.mp4", "--out", ".", status=1)


def test_a_finished_file_is_kept_if_its_name_is_locked(monkeypatch):
    def locked(source, _):
        raise PermissionError(errno.EACCES, "Access is denied", str(source))

    Path("t.csv").write_text("open elsewhere")
    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(OSError, match=r"saved as t-2\.csv"), atomic_path(Path("t.csv")) as new:
        new.write_text("whole")
    assert Path("t-2.csv").read_text() == "whole"


@contextmanager
def files_of_at_most(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)  # or an import would leave a cut .pyc
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_names_the_output():
    result = cyctrack.track("v.mp4", [[x, 30] for x in range(10, 80, 2)], preset="fast")
    import_module("cyctrack.io.drawing.plot")  # which may write matplotlib's font cache
    for ending in ("csv", "npz", "mp4", "png", "pdf", "h5", "slp", "analysis.h5"):
        with pytest.raises(OSError) as caught, files_of_at_most(1500):
            cyctrack.export(result, f"t.{ending}", "v.mp4")
        assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, f"t.{ending}")
    assert not hidden_files() + list(Path().glob("t.*"))


@pytest.mark.parametrize("name", ["f.npz", "f.mp4", "folder"])
def test_a_full_disk_ends_flow_in_one_line(cli, monkeypatch, name):
    monkeypatch.setattr(sys, "stderr", messages := io.StringIO())
    with files_of_at_most(1000):
        cli("flow", "v.mp4", *FAST, "--out", name, status=1)
    assert f"error: {name}: File too large" in messages.getvalue()
    assert not hidden_files()


def test_a_very_slow_video_still_gets_its_overlay(cli):
    cli("track", "v.mp4", *POINT, "--fps", 1e-5)
    assert TrackResult.load("v.tracks.npz").times[-1] == pytest.approx(2e5)


def test_training_killed_before_its_first_step_resumes(cli):
    def die():
        raise KeyboardInterrupt

    small = "data: {frame_size: 128, pool: 1}\nscenes: {batch: 1}\nlong_cycles: {batch: 0}\n"
    Path("c.yaml").write_text(small + "steps: 1\ncrop: 32\nchecks: 0\nseed: 7")
    with before_call(loop.ClipPool, "advance", 1, die):
        cli("train", "v.mp4", "--config", "c.yaml", status=130)
    assert Path("runs/run-1/checkpoint.safetensors").exists()
    Path("runs/run-1/checkpoint.safetensors").unlink()  # as if it had died while writing that
    assert "starting it again" in cli("train", "v.mp4", "--resume")
    assert Path("runs/run-1/weights.safetensors").exists()
    assert load_config(Path("runs/run-1/config.yaml")).seed == 7


def test_a_reversed_sprite_radius_is_named():
    with pytest.raises(InputError, match=r"sprite_radius.*smallest radius first"):
        load_config(None, scenes={"sprite_radius": [55, 4]})


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_overlapping_calls_give_the_threads_back(two_threads):
    first, second = (cyctrack.flow(sliding(3), preset="fast") for _ in range(2))
    next(first), next(second), list(first)
    assert torch.get_num_threads() == 1
    list(second)
    assert torch.get_num_threads() == 2


def test_calls_on_two_threads_give_the_threads_back(two_threads):
    inside, leave, counts = threading.Event(), threading.Event(), []

    def other():
        with workers_for(torch.device("cpu")) as workers:
            inside.set()
            leave.wait()
        counts.extend([workers.count, torch.get_num_threads()])

    with workers_for(torch.device("cpu")):
        (thread := threading.Thread(target=other)).start()
        inside.wait()
    leave.set()
    thread.join()
    (later := threading.Thread(target=lambda: counts.append(torch.get_num_threads()))).start()
    later.join()
    assert [*counts, torch.get_num_threads()] == [2, 2, 2, 2]


def test_a_thread_that_met_torch_during_anothers_call_gets_every_core(two_threads):
    def call():
        with workers_for(torch.device("cpu")) as workers:
            count = workers.count
        return count, torch.get_num_threads()

    with ThreadPoolExecutor(1) as other:
        with workers_for(torch.device("cpu")):
            other.submit(torch.get_num_threads).result()  # as loading the weights would
        assert other.submit(call).result() == (2, 2)
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == 2


def test_a_suggested_command_is_quoted_for_the_systems_shell(monkeypatch):
    for system, expected in (("linux", "'my runs\\a' b"), ("win32", '"my runs\\a" b')):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", system)
            assert as_typed("my runs\\a", "b") == expected


def test_apples_gpu_is_used_only_when_named_and_from_one_thread(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device().type == "cpu"
    with workers_for(choose_device("mps")) as workers:
        assert workers.count == 0


@pytest.mark.parametrize(
    ("card", "built", "usable"),
    [
        ((6, 1), "sm_75 sm_86 compute_120", False),
        ((7, 0), "sm_75", False),
        ((8, 9), "sm_75 sm_86", True),
        ((12, 0), "sm_86 sm_90", False),
        ((12, 0), "sm_90 compute_90", True),
        ((10, 3), "sm_100a compute_90a", False),
    ],
)
def test_a_card_without_kernels_is_not_chosen(monkeypatch, card, built, usable):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    assert choose_device().type == ("cuda" if usable else "cpu")
    if not usable:
        with pytest.raises(InputError, match="no kernels"):
            choose_device("cuda")


def painted(name, *objects, mode="RGB"):
    """Each object is a colour and the left edge of a square of 400 pixels."""
    pixels = np.zeros((64, 96, 4), np.uint8)
    for colour, left in objects:
        pixels[20:40, left : left + 20] = (*colour, 255)
    image = Image.fromarray(pixels)
    if mode == "P":
        image = image.convert("RGB").convert("P", palette=Image.Palette.ADAPTIVE)
    (image.quantize() if mode == "transparent P" else image.convert(mode)).save(name)
    return Path(name)


@pytest.mark.parametrize("mode", ["P", "transparent P"])
def test_a_palette_in_any_order_gives_the_same_objects(mode):
    labels = read_mask(painted("m.png", ((255, 0, 0), 10), ((0, 90, 255), 50), mode=mode)).labels
    assert labels[0, 0] == 0 and sorted(np.bincount(labels.ravel())[1:]) == [400, 400]


def test_a_colour_is_one_object_in_every_mask():
    red, blue = (255, 0, 0), (0, 0, 255)
    paths = painted("a.png", (red, 10), mode="P"), painted("b.png", (blue, 10), (red, 50))
    first, second = read_masks(paths)
    assert first.labels[30, 20] == second.labels[30, 60] != second.labels[30, 20]
    assert tuple(first.palette[first.labels[30, 20]]) == red


@pytest.mark.parametrize(
    ("mode", "canvas"), [("L", 255), ("RGB", 255), ("RGB", 60), ("P", 255), ("P", 60), ("P", 2)]
)
def test_a_canvas_that_is_not_black_is_background(mode, canvas):
    image = Image.new("RGB", (96, 64), (canvas,) * 3)
    image.paste((255, 0, 0), (10, 44, 30, 64))
    (image.quantize() if mode == "P" else image.convert(mode)).save("m.png")
    labels = read_mask(Path("m.png")).labels
    assert labels[50, 20] and np.count_nonzero(labels) == 400


def test_a_soft_edge_of_few_colours_is_no_object_but_a_thin_line_is():
    pixels = np.zeros((64, 96, 3), np.uint8)
    pixels[19:41, 9:31], pixels[20:40, 10:30] = 90, 255
    Image.fromarray(pixels).quantize().save("soft.png")
    assert np.bincount(read_mask(Path("soft.png")).labels.ravel())[1:].tolist() == [400]
    pixels[19:41, 9:31], pixels[30, 31:61] = 255, 90
    Image.fromarray(pixels).save("tail.png")
    assert np.bincount(read_mask(Path("tail.png")).labels.ravel())[1:].tolist() == [30, 484]


def test_palettes_that_disagree_are_read_by_colour():
    red, blue = [255, 0, 0], [0, 0, 255]
    for name, palette in (("a.png", red + blue), ("b.png", blue + red)):
        image = Image.fromarray(np.kron([[0, 1, 2]], np.ones((8, 8))).astype(np.uint8))
        image.putpalette([0, 0, 0, *palette])
        image.save(name)
    first, second = (mask.labels[0, ::8] for mask in read_masks([Path("a.png"), Path("b.png")]))
    assert (first.tolist(), second.tolist()) == ([0, 2, 1], [0, 1, 2])


def test_segment_takes_a_mask_for_each_frame(cli):
    Path("v.mp4").rename("trial.1.mp4")
    painted("a.png", ((255, 0, 0), 10)), painted("b.png", ((0, 0, 255), 60))
    masks = ("segment", "trial.1.mp4", *FAST, "--mask", "a.png", "--mask", "b.png")
    assert "its own --frame" in cli(*masks, status=1)
    cli(*masks, "--frame", 0, "--frame", 2)
    first, last = (np.array(Image.open(f"trial.1_masks/0000{t}.png")) for t in (0, 2))
    assert (np.unique(first).tolist(), last[30, 22], last[30, 70]) == ([0, 2], 2, 1)
    cli("track", *masks[1:], "--grid", 6, "--out", "t.npz")
    assert set(TrackResult.load("t.npz").queries[:, 1].tolist()) == {24, 72}
