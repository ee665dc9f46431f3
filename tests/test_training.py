import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from footage import sliding, write_video

from cyctrack import load_weights
from cyctrack.model.config import ModelConfig
from cyctrack.model.network import Network
from cyctrack.model.weights import (
    fingerprint,
    read_tensors,
    save_weights,
    shipped_weights,
    write_tensors,
)
from cyctrack.training import objective
from cyctrack.training.clips import longest_shot
from cyctrack.training.config import LongCycleConfig, TrainConfig, load_config
from cyctrack.training.dormancy import DORMANT_BELOW, dormancy
from cyctrack.training.judge import Judge
from cyctrack.training.long_cycles import walk

SMALL = {
    "steps": 3,
    "crop": 48,
    "checks": 0,
    "data": {"frame_size": 128, "clip_length": 4, "pool": 3},
    "scenes": {"batch": 2, "points": 16, "sprites": 1, "max_shift": 6},
    "long_cycles": {"batch": 1, "hops": 3, "points": 32},
}
TINY_MODEL = {"widths": [16, 16, 16, 16], "coarse_blocks": 0, "dense_width": 16, "point_width": 32}


@pytest.fixture(autouse=True)
def _videos():
    Path("videos/more").mkdir(parents=True)
    write_video("videos/a.mp4", sliding(6, (128, 128)))
    np.save("videos/more/b.npy", sliding(6, (160, 128), seed=1))


def command(**changes):
    Path("c.yaml").write_text(yaml.safe_dump(SMALL | changes))
    return ["train", "videos", "--config", "c.yaml"]


def position(run="runs/run-1"):
    return read_tensors(Path(run, "checkpoint.safetensors"), "checkpoint")[1]["position"]


def test_a_short_run_learns_flow(cli):
    def error(run):
        frames = torch.tensor(sliding(2, (64, 64), (3, -2), seed=5)).movedim(-1, 1) / 255
        network = load_weights(f"runs/{run}/weights.safetensors")
        encoded = network.encode(frames)
        flow = network.flow(encoded[:1], encoded[1:], 3).flow[0, :, 16:48, 16:48]
        return float((flow - torch.tensor([3, -2])[:, None, None]).norm(dim=0).mean())

    settings = {
        "model": TINY_MODEL,
        "crop": 64,
        "warmup_steps": 10,
        "learning_rate": 0.006,
        "scenes": {"batch": 3, "points": 16, "sprites": 0, "max_shift": 16, "still_camera": 0},
        "cycles": {"every": 10},
        "long_cycles": {"batch": 0},
    }
    for steps in (1, 200):
        cli(*command(steps=steps, **settings), "--from-scratch")
    assert error("run-2") < 1.5
    assert error("run-2") < error("run-1") / 2


def test_only_units_far_below_zero_are_dormant():
    inputs = torch.tensor([[-1.0], [1]]) * 2 + torch.tensor([9, 0, -2 * DORMANT_BELOW, -10])
    assert dormancy(inputs) == pytest.approx(5 - DORMANT_BELOW)


@pytest.mark.parametrize(("changes", "awake"), [({}, 8), ({"dormancy": 0}, 0)])
def test_training_wakes_dead_units(cli, changes, awake):
    torch.manual_seed(0)
    network = Network(ModelConfig(**TINY_MODEL))
    layer = network.encoder.stages[3][0][0]
    layer.weight.data[:8], layer.bias.data[:8] = -0.01, -0.05
    save_weights(network, Path("dead.safetensors"), [])
    settings = {"steps": 50, "warmup_steps": 0, "learning_rate": 0.002, "long_cycles": {"batch": 0}}
    cli(*command(**settings, **changes), "--weights", "dead.safetensors")
    trained, outputs = load_weights("runs/run-1/weights.safetensors"), []
    trained.encoder.stages[3].register_forward_hook(lambda *call: outputs.append(call[2]))
    trained.encode(torch.tensor(sliding(6, (128, 128))).movedim(-1, 1) / 255)
    assert (outputs[0][:, :8].amax((0, 2, 3)) > 0).sum() == awake


def test_runs_are_seeded_logged_and_never_overwritten(cli):
    Path("videos/broken.mp4").write_bytes(b"junk")
    outputs = [cli(*command(seed=seed)) for seed in (1, 1, 2)]
    assert outputs[0].count("skipping videos/broken.mp4") == 1
    assert "--weights runs/run-1/weights.safetensors" in outputs[0]
    first, again, other = (
        fingerprint(load_weights(f"runs/run-{n}/weights.safetensors")) for n in (1, 2, 3)
    )
    assert first == again != other
    assert b"real/census" in next(Path("runs/run-1").glob("events*")).read_bytes()
    assert load_config(Path("runs/run-3/config.yaml")).seed == 2
    assert "is not empty" in cli(*command(), "--out", "runs/run-1", status=1)


@pytest.mark.parametrize(
    ("off", "absent"),
    [
        ({"cycles": {"pair": 0, "census": 0}}, {"real/pair", "real/census"}),
        (
            {"cycles": {"higher_order": 0, "visibility": 0}},
            {"real/higher_order", "real/visibility"},
        ),
        (
            {"cycles": {"smoothness": 0, "changed_view": False, "penalty": "squared"}},
            {"real/smoothness"},
        ),
        ({"scenes": {"batch": 0}}, {"dense/flow"}),
        ({"scenes": {"sprites": 0}, "cycles": {"hops": 7}}, set()),
    ],
)
def test_each_part_can_be_switched_off(cli, off, absent):
    cli(*command(steps=1, **off))
    log = next(Path("runs/run-1").glob("events*")).read_bytes()
    terms = {
        "dense/flow",
        *(
            f"real/{name}"
            for name in ("pair", "higher_order", "census", "smoothness", "visibility")
        ),
    }
    assert {term for term in terms if term.encode() not in log} == absent


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cycles": {"censsus": 1}}, "unknown key 'cycles.censsus'"),
        ({"learning_rate": -1}, "learning_rate = -1"),
        ({"crop": 256}, "crop must not exceed data.frame_size"),
        ({"model": {"widths": [8] * 4}}, "`model.widths` differs from the starting weights"),
        ({"model": {"radius": 2}}, "`model.radius` differs from the starting weights"),
    ],
)
def test_bad_settings_are_named(cli, changes, message):
    assert message in cli(*command(**changes), status=1)
    assert not Path("runs").exists()


def test_a_folder_without_readable_video_is_an_error(cli):
    Path("empty").mkdir()
    assert "no videos found" in cli("train", "empty", status=1)
    Path("empty/a.mp4").write_bytes(b"junk")
    assert "none of the videos could be read" in cli("train", "empty", status=1)


def test_a_non_finite_loss_never_reaches_the_weights(cli, monkeypatch, network):
    forward = objective.Objective.forward
    monkeypatch.setattr(
        objective.Objective, "forward", lambda *a: forward(*a) | {"bad": torch.tensor(torch.inf)}
    )
    cli(*command())
    assert fingerprint(load_weights("runs/run-1/weights.safetensors")) == fingerprint(network)


def test_settings_and_checkpoints_with_retired_keys_still_open(cli):
    retired = {"rough_flow": 0.2, "max_roll": 0.3, "sprite_agility": 0.0}
    cli(*command(steps=1, scenes=SMALL["scenes"] | retired))
    path = Path("runs/run-1/checkpoint.safetensors")
    tensors, header = read_tensors(path, "checkpoint")
    header["config"]["scenes"] = SMALL["scenes"] | retired
    header["config"]["steps"] = 2
    write_tensors(path, tensors, **header)
    cli("train", "videos", "--resume")
    assert position()["step"] == 2


def test_minutes_set_the_schedule(cli):
    cli(*command(steps=10**6), "--minutes", 0.005)
    assert position()["seconds"] >= 0.3
    assert position()["step"] < 1000


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes(cli, number):
    arguments = command(steps=30, checkpoint_seconds=0.01)
    with subprocess.Popen([sys.executable, "-m", "cyctrack", *arguments]) as process:
        while process.poll() is None and not Path("runs/run-1/weights.safetensors").exists():
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode in (130, -signal.SIGKILL)
    assert 0 < position()["step"] < 30
    cli("train", "videos", "--resume")
    assert position()["step"] == 30


def test_harmful_training_keeps_the_starting_weights(cli, network):
    output = cli(*command(checks=1, learning_rate=0.2, warmup_steps=0, steps=4))
    assert "starting weights were kept" in output
    assert fingerprint(load_weights("runs/run-1/weights.safetensors")) == fingerprint(network)


def test_standing_still_cannot_win_the_judge(network, monkeypatch):
    judge = Judge([Path("videos/a.mp4")], TrainConfig(**SMALL), network.device)
    assert judge.score(network) > 70

    def still(_, frames, xy):
        return xy.expand(len(frames), -1, -1), torch.ones(len(frames), len(xy))

    monkeypatch.setattr("cyctrack.training.judge.follow_through", still)
    assert judge.score(network) < 25


def test_long_cycles_keep_only_true_tracks(network):
    frames = torch.tensor(sliding(10, (96, 96), (2, 1))).movedim(-1, 1)
    leaving, staying = [90.0, 50.0], [30.0, 40.0]
    tracks = walk(network, frames, torch.tensor([leaving, staying]), LongCycleConfig())
    assert tracks.shape == (10, 1, 2)
    assert tracks[-1, 0].tolist() == pytest.approx([48, 49], abs=0.5)


def test_clips_stop_at_scene_cuts():
    shot, other = sliding(9, velocity=(4, 0)), sliding(4, seed=3)
    assert np.array_equal(longest_shot(shot), shot)
    assert np.array_equal(longest_shot(np.concatenate([other, shot, other[:2]])), shot)
    assert len(longest_shot(np.stack([shot[0] // 4, 255 - other[0] // 4]))) == 1


def test_every_shipped_recipe_is_valid():
    recipes = list(shipped_weights().parent.rglob("*.yaml"))
    assert recipes
    assert all(load_config(recipe).format_version == 1 for recipe in recipes)


RANK_SCRIPT = """
import os, pathlib
from cyctrack.cli.main import main
from cyctrack.model.weights import fingerprint
from cyctrack.training import clips, loop

def note(kind, text):
    with open(f"{kind}{os.environ['RANK']}", "a") as file:
        print(text, file=file)

read_clip, save = clips.read_clip, loop.Run._save
clips.read_clip = lambda path, *rest: note("read", path) or read_clip(path, *rest)
loop.Run._save = lambda run: note("weights", fingerprint(run.state.network)) or save(run)
main()
"""


def test_two_ranks_see_different_clips_end_equal_and_resume(torchrun):
    Path("rank.py").write_text(RANK_SCRIPT)
    torchrun("rank.py", *command(steps=5))
    torchrun(
        "rank.py", "train", "videos", "--resume", "--minutes", position()["seconds"] / 60 + 0.02
    )
    read = [set(Path(f"read{rank}").read_text().split()) for rank in (0, 1)]
    assert read == [{"videos/a.mp4"}, {"videos/more/b.npy"}]
    weights = [Path(f"weights{rank}").read_text().split() for rank in (0, 1)]
    assert weights[0] == weights[1]
    assert position()["step"] > 5
