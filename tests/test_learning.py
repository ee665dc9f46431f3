"""Learning from marks, end to end, on a small scene whose truth is known."""

from collections import deque
from contextlib import closing

import numpy as np
import pytest
import torch
from footage import errors, sliding

import cyctrack
from cyctrack.data.marks import Mark, Queries
from cyctrack.io.video.opening import open_video
from cyctrack.jobs import Options, Request
from cyctrack.learning import finder, teaching
from cyctrack.learning.learner import Learner
from cyctrack.learning.model import KIND, PointModel
from cyctrack.model.weights import read_tensors, write_tensors
from cyctrack.tracking.presets import get_preset
from cyctrack.tracking.workspace import Workspace

SIZE, COLOURS = (96, 64), {"red": (230, 40, 40), "blue": (40, 60, 240)}
SMALL = {"resolution": 64, "preset": "fast"}


def scene(length=20, phase=0.0, away=()):
    """Two discs that circle, and halfway through jump to where no tracker would look."""
    time = np.arange(length)
    angle = phase + 0.1 * time + 2.2 * (time >= length // 2)
    offset = np.stack([30 * np.cos(angle), 18 * np.sin(angle)], axis=-1)
    truth = np.stack([offset, -offset]) + np.divide(SIZE, 2)
    frames = np.repeat(sliding(1, SIZE) // 3 + 60, length, 0)
    y, x = np.mgrid[: SIZE[1], : SIZE[0]] + 0.5
    for path, colour in zip(truth, COLOURS.values(), strict=True):
        for at in set(range(length)) - set(away):
            cover = np.clip(5.5 - np.hypot(x - path[at, 0], y - path[at, 1]), 0, 1)[..., None]
            frames[at] = frames[at] * (1 - cover) + cover * colour
    return frames, truth


def marks(truth, *frames):
    return [
        Mark("test", *truth[point, frame], frame, name)
        for point, name in enumerate(COLOURS)
        for frame in frames
    ]


def write_marks(path, given):
    rows = (f"{mark.name},{mark.frame},{mark.x},{mark.y}\n" for mark in given)
    path.write_text("".join(["id,frame,x,y\n", *rows]))
    return path


def new_learner(network, frames, given, model=None):
    queries = Queries.from_marks(given)
    return Learner(Workspace(open_video(frames), queries, network, **SMALL), model)


@pytest.fixture(autouse=True)
def _few_steps(monkeypatch):
    monkeypatch.setattr(teaching, "MAX_STEPS", 6)


@pytest.fixture(scope="module")
def learned(network):
    """A learner that has finished, and its progress at every step."""
    frames, truth = scene()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(teaching, "MAX_STEPS", 150)
        learner = new_learner(network, frames, marks(truth, 0, 6))
        return learner, [learner.progress for _ in learner.steps()]


def test_it_finds_the_points_after_a_jump_and_passes_through_the_marks(learned):
    result, truth = learned[0].result(), scene()[1]
    assert result.visible.all()
    assert errors(result.tracks, truth).max() < 2
    assert (result.tracks[:, [0, 6]] == truth[:, [0, 6]].astype(np.float32)).all()
    assert (result.confidence[:, [0, 6]] == 1).all()


def test_progress_only_rises_and_ends_at_its_total(learned):
    done = [done for done, _ in learned[1]]
    assert done == sorted(done)
    assert len(set(learned[0].progress)) == 1
    assert learned[0].finished


def test_a_saved_model_finds_its_points_without_marks(learned):
    frames, truth = scene(12, phase=4)
    learned[0].model.save("discs.safetensors")
    result = cyctrack.track(frames, weights="discs.safetensors")
    assert result.ids.tolist() == list(COLOURS)
    assert result.visible.all()
    assert errors(result.tracks, truth).max() < 2
    assert (result.tracks == cyctrack.track(frames, weights=learned[0].model).tracks).all()


def test_points_are_hidden_while_the_subject_is_away(learned):
    result = cyctrack.track(scene(24, away=range(8, 18))[0], weights=learned[0].model)
    assert result.visible[:, :8].all()
    assert not result.visible[:, 8:18].any()
    empty = cyctrack.track(scene(8, away=range(8))[0], weights=learned[0].model)
    assert not empty.visible.any()
    assert np.isnan(empty.tracks).all()


def test_a_model_uses_marks_and_tracks_points_that_it_does_not_know(learned, tmp_path):
    frames, _ = scene(8)
    (tmp_path / "m.csv").write_text(
        "id,frame,x,y,visible\nground,0,48,32,1\nblue,2,20,25,1\nblue,5,,,0\n"
    )
    result = cyctrack.track(frames, tmp_path / "m.csv", learned[0].model, **SMALL)
    assert result.ids.tolist() == ["red", "blue", "ground"]
    assert result.tracks[1, 2].tolist() == [20, 25]
    assert result.hidden_marks.tolist() == [[1, 5]]
    assert not result.visible[1, 5]
    assert errors(result.tracks[2], (48, 32)).max() < 1


def test_a_long_video_goes_in_stretches_and_resumes_between_them(learned, monkeypatch):
    monkeypatch.setattr(finder, "STRETCH", 8)
    monkeypatch.setattr(finder, "MARGIN", 3)
    frames, truth = scene(30)
    request = Request(open_video(frames), Options(get_preset("fast")), None)
    whole, resumed = (request.job(learned[0].model) for _ in range(2))
    snapshots = [whole.snapshot() for _ in whole.steps()]
    resumed.restore(snapshots[len(snapshots) // 2], "partial")
    assert sum(1 for _ in resumed.steps()) < len(snapshots)
    assert errors(whole.result().tracks, truth).max() < 2
    assert (resumed.result().tracks == whole.result().tracks).all()
    other = Request(open_video(frames[1:]), request.options, None).job(learned[0].model)
    with pytest.raises(cyctrack.InputError, match="cannot be resumed"):
        other.restore(snapshots[-1], "partial")


def test_the_seed_alone_decides_the_result(network):
    frames, truth = scene(4)
    rows, threads = truth[:, 0], torch.get_num_threads()

    def fingerprint(seed, cores):
        torch.set_num_threads(cores)
        try:
            with torch.inference_mode(cores == 2):
                return cyctrack.learn(frames, rows, network, seed=seed, **SMALL).fingerprint
        finally:
            torch.set_num_threads(threads)

    assert fingerprint(0, 1) == fingerprint(0, 2) != fingerprint(1, 1)


def test_a_new_mark_refines_the_model_with_less_work(network, monkeypatch):
    monkeypatch.setattr(teaching, "MAX_STEPS", 45)
    frames, truth = scene(6)
    learner = new_learner(network, frames, marks(truth, 0))
    with closing(learner.steps()) as steps:
        next(_ for _ in steps if learner.stage == "learning")
    assert learner.model is None
    learner.run()
    first, whole = learner.model, learner.progress[1]
    before = first.fingerprint
    learner.set_marks(Queries.from_marks(marks(truth, 0, 5)[2:]))
    assert not learner.finished
    assert learner.progress[1] < 0.6 * whole
    result = learner.run()
    assert result.ids.tolist() == learner.model.ids == ["blue"]
    assert errors(result.tracks[0, 5], truth[1, 5]) < 1e-4
    del first.__dict__["fingerprint"]
    assert first.fingerprint == before


def test_the_commands_learn_from_several_videos_and_track_a_batch(cli, tmp_path):
    for name, phase in (("a", 0), ("b", 2), ("c", 4)):
        frames, truth = scene(4, phase)
        np.save(f"{name}.npy", frames)
        if name != "c":
            write_marks(tmp_path / f"{name}.csv", [marks(truth, 1)[name == "b"]])
    small = "--resolution", 64, "--preset", "fast"
    assert "{name}" in cli("learn", "a.npy", "b.npy", "--points", "a.csv", status=1)
    cli("learn", "a.npy", "b.npy", "--points", "{name}.csv", "--out", "m.safetensors", *small)
    assert PointModel.load("m.safetensors").ids == ["red", "blue"]
    model = "--weights", "m.safetensors", "--points", "{name}.csv"
    assert "there is no c.csv" in cli("track", "b.npy", "c.npy", *model, "--fps", 25, *small)
    assert cyctrack.TrackResult.load("b.tracks.npz").confidence[1, 1] == 1
    assert cyctrack.TrackResult.load("c.tracks.npz").ids.tolist() == ["red", "blue"]
    cli("track", "a.npy", "--points", "a.csv", "--learn", "--out", "a.npz", *small)
    assert cyctrack.TrackResult.load("a.npz").ids.tolist() == ["red"]


def test_doubt_suggests_learning(cli, tmp_path):
    frames, truth = scene(12, away=range(4, 12))
    np.save("a.npy", frames)
    points = write_marks(tmp_path / "a.csv", marks(truth, 0))
    command = "track", "a.npy", "--points", points, "--resolution", 64
    assert "--learn" in cli(*command, "--out", "a.npz")
    assert "--learn" not in cli(*command, "--out", "b.npz", "--end", 1)


def test_what_cannot_be_learned_is_refused(learned):
    frames, _ = scene(2)
    with pytest.raises(cyctrack.InputError, match="81 points are past the limit of 64"):
        cyctrack.track(frames, grid=9, learn=True)
    with pytest.raises(cyctrack.InputError, match="nothing to track"):
        cyctrack.track(frames)
    with pytest.raises(cyctrack.InputError, match="finds its own points"):
        cyctrack.track(frames, weights=learned[0].model, grid=2)
    with pytest.raises(cyctrack.InputError, match="marks of each"):
        cyctrack.learn([frames, frames], "marks.csv")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"layout_version": 2}, "newer cyctrack"),
        ({"ids": ["one"]}, "do not fit"),
        ({"ids": ["twin", "twin"]}, "is damaged"),
        ({"side": -1}, "side = -1"),
    ],
)
def test_a_bad_model_file_is_named(learned, tmp_path, change, cause):
    learned[0].model.save(path := tmp_path / "m.safetensors")
    tensors, header = read_tensors(path, KIND)
    write_tensors(tmp_path / "bad.safetensors", tensors, **header | change)
    with pytest.raises(cyctrack.InputError, match=cause):
        cyctrack.track(scene(2)[0], weights=tmp_path / "bad.safetensors")


def test_damage_keeps_what_was_found_before_it(learned, tmp_path):
    from PIL import Image

    frames, truth = scene(12)
    for at, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"{at:02}.png")
    (tmp_path / "09.png").write_bytes((tmp_path / "09.png").read_bytes()[:200])
    with pytest.raises(cyctrack.DamagedVideoError) as caught:
        cyctrack.track(tmp_path, weights=learned[0].model)
    assert errors(caught.value.result.tracks, truth[:, :9]).max() < 2


def test_a_finished_learner_has_nothing_left_to_do(learned):
    assert not deque(learned[0].steps())
