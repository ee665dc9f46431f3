from pathlib import Path

import numpy as np
import pytest
import torch
from footage import sliding

import cyctrack
from cyctrack.model.weights import fingerprint

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
DEVICES = "cpu", "cuda"


@pytest.mark.parametrize("resolution", [None, 32])
@pytest.mark.parametrize("preset", ["fast", "default", "best"])
def test_tracks_match_the_cpu(preset, resolution):
    here, there = (
        cyctrack.track(
            sliding(), [[3, 40, 30], [0, 20, 40]], None, preset, device, resolution=resolution
        )
        for device in DEVICES
    )
    assert np.abs(here.tracks - there.tracks).max() < 0.25
    assert np.array_equal(here.visible, there.visible)


@pytest.mark.parametrize("source", [None, 2])
def test_flow_matches_the_cpu(source):
    here, there = (list(cyctrack.flow(sliding(), source, device=device)) for device in DEVICES)
    assert max(np.median(np.abs(a.flow - b.flow)) for a, b in zip(here, there, strict=True)) < 0.05


def test_masks_match_the_cpu():
    mask = np.zeros((64, 96), np.uint8)
    mask[20:50, 20:60] = 1
    here, there = (list(cyctrack.segment(sliding(), mask, device=device)) for device in DEVICES)
    assert (here[-1].labels == there[-1].labels).mean() > 0.99


def test_training_changes_the_weights_and_resumes(cli, network):
    np.save("clip.npy", sliding(8, (128, 128)))
    Path("c.yaml").write_text("{steps: 3, checks: 0, data: {frame_size: 128}}")
    assert "cuda" in cli("train", "clip.npy", "--config", "c.yaml", "--device", "cuda")
    cli("train", "clip.npy", "--resume", "--device", "cuda")
    trained = cyctrack.load_weights("runs/run-1/weights.safetensors")
    assert fingerprint(trained) != fingerprint(network)
    tracks = cyctrack.track(sliding(), [[40, 30]], trained).tracks
    assert tracks[0, -1] == pytest.approx([50.5, 24.75], abs=0.5)
