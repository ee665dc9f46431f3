"""`cyctrack.track` takes a grid, and tensors as other trackers' users have them."""

import pytest
import torch
from footage import errors, sliding

import cyctrack
from cyctrack.tensors import frames_of

FRAMES = sliding(4)
VIDEO = torch.tensor(FRAMES).movedim(-1, 1).float()


@pytest.mark.parametrize(
    "tensor",
    [
        VIDEO,
        VIDEO[None].clone().requires_grad_(),
        VIDEO / 255,
        (VIDEO / 255).half(),
        VIDEO.to(torch.uint8),
        VIDEO.movedim(1, -1),
    ],
)
def test_each_usual_layout_gives_the_same_frames(tensor):
    assert (frames_of(tensor) == FRAMES).all()


def test_one_channel_is_grey():
    assert (frames_of(VIDEO[:, :1]) == FRAMES[..., :1]).all()


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (VIDEO.expand(2, -1, -1, -1, -1), "batch of 2"),
        (VIDEO.movedim(1, 0), "has shape"),
        (VIDEO[..., :3], "has shape"),
        (VIDEO[0], "has shape"),
        (VIDEO / 127.5 - 1, "neither 0..1 nor 0..255"),
        (VIDEO / 100, "neither 0..1 nor 0..255"),
        (VIDEO * 256, "neither 0..1 nor 0..255"),
        (VIDEO * torch.nan, "neither 0..1 nor 0..255"),
    ],
)
def test_an_unclear_tensor_is_refused(tensor, cause):
    with pytest.raises(cyctrack.InputError, match=cause):
        frames_of(tensor)


def test_tensor_queries_and_a_grid_are_tracked_together(network):
    queries = torch.tensor([[[1.0, 40, 30]]], requires_grad=True)
    result = cyctrack.track(VIDEO[None], queries, network, grid=2, resolution=64)
    assert result.queries.tolist() == [
        [1, 40, 30],
        *([0, x, y] for y in (16, 48) for x in (24, 72)),
    ]
    assert errors(result.tracks[:, 3] - result.tracks[:, 1], (3, -1.5)).max() < 0.5
    with pytest.raises(cyctrack.InputError, match="grid must be"):
        cyctrack.track(FRAMES, grid=0)
