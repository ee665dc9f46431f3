from pathlib import Path

import numpy as np
import pytest
from footage import picture, poses, render, sliding, write_video
from PIL import Image, ImageDraw

import cyctrack
from cyctrack import InputError
from cyctrack.evaluation.synthetic import Layer, Scene
from cyctrack.io.exports.flow_files import FlowField, colour_wheel, read_flo
from cyctrack.io.masks import read_mask
from cyctrack.io.video.opening import open_video
from cyctrack.model.sampling import pixel_centres
from cyctrack.tracking import variational

VELOCITY = np.array([1.5, -0.75])


def discs(length=10):
    """Two discs crossing a still ground, and their (T, H, W) labels, 1 and 7."""
    layers = [
        Layer(picture(128), poses(length, (64, 48))),
        Layer(picture(64, 1), poses(length, (30, 28), (4, 0)), (16, 16)),
        Layer(picture(64, 2), poses(length, (100, 70), (-3, 0)), (14, 14)),
    ]
    labels = np.zeros((length, 96, 128), np.uint8)
    for time in range(length):
        for label, layer in zip((1, 7), layers[1:], strict=True):
            labels[time, layer.opacity(layer.to_own(pixel_centres((128, 96)), time)) > 0.5] = label
    return render(Scene(layers, (128, 96), 0.003)), labels


def overlap(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.mark.parametrize("resolution", [None, 32])
def test_frame_to_frame_flow_is_in_source_pixels(network, resolution):
    fields = list(cyctrack.flow(sliding(3), weights=network, resolution=resolution))
    assert [field[:2] for field in fields] == [(0, 1), (1, 2)]
    assert np.linalg.norm(fields[1].flow - VELOCITY, axis=-1)[4:-4, 4:-4].mean() < 0.15
    assert fields[1].visible[4:-4, 4:-4].mean() > 0.95
    assert not fields[1].visible[:, -1].any()


def test_pixels_about_to_be_covered_are_hidden(network):
    frames, labels = discs(3)
    (field,) = cyctrack.flow(frames[::2], weights=network)
    assert field.visible[(labels[0] == 0) & (labels[2] > 0)].mean() < 0.35
    assert field.visible[~labels.any(axis=0)].mean() > 0.9


def test_next_to_nothing_is_visible_across_a_cut(network):
    frames = np.stack([sliding(1, (192, 128), seed=seed)[0] for seed in (3, 4)])
    (field,) = cyctrack.flow(frames, weights=network)
    assert field.visible.mean() < 0.1


@pytest.mark.parametrize(("size", "source"), [((1, 1), None), ((900, 2), None), ((3, 70), 0)])
def test_a_blank_video_of_any_size_has_finite_flow(network, size, source):
    *_, field = cyctrack.flow(np.zeros((3, *size[::-1], 3), np.uint8), source, network)
    assert field.flow.shape == (*size[::-1], 2) and np.isfinite(field.flow).all()


def test_refinement_mends_rough_flow_without_seams_between_strips(monkeypatch):
    source, target = np.ascontiguousarray(sliding(2, velocity=(1.5, -11))[..., 1])
    truth = np.full((64, 96, 2), (1.5, -11), np.float32)
    rough = truth + np.random.default_rng(0).normal(0, 0.4, truth.shape).astype(np.float32)
    whole = variational.refine(rough, source, target, 2)
    monkeypatch.setattr(variational, "STRIP_PIXELS", 96 * 16)
    assert np.abs(variational.refine(rough, source, target, 2) - whole).max() < 0.02
    assert np.linalg.norm(whole - truth, axis=-1)[16:-4, 4:-4].mean() < 0.15


def test_flow_from_one_frame_reaches_the_others_and_sees_cover(network):
    frames, labels = discs()
    fields = list(cyctrack.flow(frames, 2, network))
    assert [field.target for field in fields] == [1, 0, 3, 4, 5, 6, 7, 8, 9]
    last = fields[-1]
    assert np.median(last.flow[labels[2] == 1], axis=0) == pytest.approx([28, 0], abs=0.5)
    assert last.visible[(labels[2] == 0) & (labels[9] > 0)].mean() < 0.25
    assert last.visible[~labels.any(axis=0)].mean() > 0.85


def test_flow_command_writes_every_format(cli):
    write_video("v.mp4", sliding(4))
    cli("flow", "v.mp4", "--from", 2, "--out", "f.npz", "--out", "flo", "--out", "f.mp4")
    saved = np.load("f.npz")
    assert saved["pairs"].tolist() == [[2, 0], [2, 1], [2, 3]]
    assert np.array_equal(read_flo(Path("flo/000002_000000.flo")), saved["flow_2_0"])
    assert np.median(saved["flow_2_0"], axis=(0, 1)) == pytest.approx(-2 * VELOCITY, abs=0.2)
    assert [frame.time for frame in open_video("f.mp4").frames()] == pytest.approx([0, 0.04, 0.12])
    cli("flow", "v.mp4", "--end", 1, "--out", "one.flo")
    assert read_flo(Path("one.flo")).shape == (64, 96, 2)
    assert "one pair" in cli("flow", "v.mp4", "--out", "many.flo", status=1)
    assert "already exists" in cli("flow", "v.mp4", "--out", "flo", status=1)
    assert "past the end" in cli("flow", "v.mp4", "--from", 9, status=1)
    assert "two frames" in cli("flow", "v.mp4", "--start", 3, status=1)
    assert sorted(path.name for path in Path().iterdir()) == [
        "f.mp4",
        "f.npz",
        "flo",
        "one.flo",
        "v.mp4",
    ]


def test_colour_wheel_is_white_at_rest_and_red_to_the_right():
    flow = np.array([[[0, 0], [50, 0]]], "f")
    assert colour_wheel(FlowField(0, 1, flow, np.ones((1, 2), bool), 0)).tolist() == [
        [[255] * 3, [255, 0, 0]]
    ]


def test_segment_command_carries_objects_both_ways(cli):
    frames, labels = discs()
    write_video("v.mp4", frames)
    Image.fromarray(labels[3]).save("m.png")
    cli("segment", "v.mp4", "--mask", "m.png", "--frame", 3)
    found = [Image.open(f"v_masks/{index:05}.png") for index in range(10)]
    assert {image.mode for image in found} == {"P"}
    assert np.array_equal(found[3], labels[3])
    assert (
        min(overlap(np.array(found[t]) == k, labels[t] == k) for t in (0, 9) for k in (1, 7)) > 0.8
    )
    assert len(list(open_video("v.masks.mp4").frames())) == 10


def test_an_object_may_appear_mid_video(network):
    frames, labels = discs()
    given = {0: labels[0] * (labels[0] == 1), 4: labels[4] * (labels[4] == 7)}
    found = np.stack([result.labels for result in cyctrack.segment(frames, given, network)])
    assert not (found[:4] == 7).any()
    assert min(overlap(found[9] == label, labels[9] == label) for label in (1, 7)) > 0.7
    with pytest.raises(InputError, match="empty"):
        cyctrack.segment(frames, labels[0] * 0, network)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "I;16"])
def test_a_painted_mask_reads_the_same_in_any_mode(mode):
    region = np.eye(6, dtype=np.uint8)
    Image.fromarray(region * 255).convert(mode).save("m.png")
    assert np.array_equal(read_mask(Path("m.png"), (6, 6)).labels > 0, region > 0)


@pytest.mark.parametrize("colours", [[(255, 255, 255)], [(255, 0, 0), (0, 90, 255)]])
def test_anti_aliased_edges_are_not_objects(colours):
    image = Image.new("RGB", (400, 200))
    for index, colour in enumerate(colours):
        ImageDraw.Draw(image).ellipse((20 + 200 * index, 20, 180 + 200 * index, 180), colour)
    image.reduce(4).save("m.png")
    counts = np.bincount(read_mask(Path("m.png")).labels.ravel())
    assert counts[1:] == pytest.approx([np.pi * 20**2] * len(colours), rel=0.05)


def test_a_picture_or_a_wrong_size_is_not_a_mask():
    Image.fromarray(sliding()[0]).save("m.png")
    with pytest.raises(InputError, match="not a label mask"):
        read_mask(Path("m.png"))
    with pytest.raises(InputError, match="the mask is 96x64, but the video is 10x10"):
        read_mask(Path("m.png"), (10, 10))
