import json
from pathlib import Path

import pytest
import safetensors.torch
import torch
from footage import picture
from hypothesis import given
from hypothesis import strategies as st

from cyctrack import InputError, load_weights
from cyctrack.model.alignment import patch_gradients, patch_offsets, translation_solver
from cyctrack.model.config import STRIDES, ModelConfig
from cyctrack.model.correlation import Pyramid, _GatherDot, all_pairs
from cyctrack.model.devices import for_inference, mixed_precision
from cyctrack.model.integers import IntegerConvolution, has_integer_kernels
from cyctrack.model.network import Network
from cyctrack.model.rectifier import Rectifier
from cyctrack.model.sampling import follow, pixel_centres, resize_flow, sample
from cyctrack.model.weights import save_weights, shipped_weights

TINY = ModelConfig(widths=(8, 8, 8, 8), feature_channels=8, dense_width=8, point_width=16)
sides = st.integers(1, 40)


@given(sides, sides)
def test_sampling_at_pixel_centres_returns_the_pixels(width, height):
    field = torch.rand(1, 2, height, width, generator=torch.Generator().manual_seed(width))
    assert torch.allclose(sample(field, pixel_centres((width, height))[None]), field, atol=1e-4)


def test_flows_compose_in_order():
    ramp = pixel_centres((16, 8)).movedim(-1, 0)[None] * 0.5
    stops = follow(torch.tensor([[[2.0, 3.0]]]), [torch.ones(1, 2, 8, 16), ramp])
    assert torch.cat(stops).flatten().tolist() == pytest.approx([2, 3, 3, 4, 4.5, 6])
    assert resize_flow(torch.ones(1, 2, 8, 16), (32, 4))[0, :, 0, 0].tolist() == [2, 0.5]


@given(st.integers(0, 1000))
def test_the_lookup_equals_sampling_an_all_pairs_volume(seed):
    torch.manual_seed(seed)
    levels = [torch.randn(2, 6, 32 // stride, 48 // stride) for stride in STRIDES]
    pyramid, descriptors = Pyramid.pack(levels, (48, 32)), torch.randn(2, 5, 4, 6)
    xy = torch.rand(2, 5, 2) * 100 - 30
    windows = pyramid.correlate(descriptors, xy, 2)
    for level, stride in enumerate(STRIDES):
        volume = all_pairs(descriptors[:, :, level], pyramid.level(level)).flatten(0, 1)[:, None]
        around = xy.view(-1, 1, 2) / stride + patch_offsets(5).flatten(0, 1)
        expected = sample(volume, around, padding="zeros").view(2, 5, -1)
        assert torch.allclose(windows[:, :, level], expected, atol=1e-4)


def test_the_lookups_own_gradient_is_right():
    torch.manual_seed(0)
    table, vectors = (
        torch.randn(rows, 4, dtype=torch.double, requires_grad=True) for rows in (9, 5)
    )
    assert torch.autograd.gradcheck(_GatherDot.apply, (table, torch.randint(8, (5, 6)), vectors))


@given(st.floats(-0.3, 0.3), st.floats(-0.3, 0.3))
def test_gauss_newton_recovers_a_shift_despite_brightness(dx, dy):
    def picture(xy):
        return 0.3 * (xy[..., 0] * 0.5).sin() + 0.3 * (xy[..., 1] * 0.4 + xy[..., 0] * 0.2).cos()

    offsets, shift = patch_offsets(11), torch.tensor([dx, dy])
    solver, _ = translation_solver(patch_gradients(picture(offsets)), torch.full((81,), 1 / 81))
    inner = offsets[1:-1, 1:-1].flatten(0, 1)
    assert torch.allclose(
        solver @ (picture(inner) - picture(inner - shift) - 0.1), shift, atol=0.03
    )


@pytest.mark.parametrize("size", [(1, 1), (7, 3), (33, 50)])
def test_any_frame_size_gives_finite_flow(network, size):
    frames = network.encode(torch.rand(2, 3, *size))
    flow = network.flow(frames[:1], frames[1:], 2)
    assert flow.flow.shape == (1, 2, *size)
    assert all(field.isfinite().all() for field in flow)


def test_a_weights_file_describes_its_own_architecture():
    saved = Network(TINY)
    save_weights(saved, Path("w.safetensors"), [])
    loaded = load_weights("w.safetensors")
    assert loaded.config == TINY
    assert torch.allclose(
        loaded.point_head.context.weight, saved.point_head.context.weight, atol=1e-3
    )


def test_bad_weights_are_named_and_never_run():
    tensors = {name: tensor.contiguous() for name, tensor in Network(TINY).state_dict().items()}
    header = {"kind": "weights", "format_version": 1, "model": TINY.model_dump()}
    for change, message in (
        ({"format_version": 2}, "newer cyctrack"),
        ({"kind": "checkpoint"}, "a checkpoint file"),
        ({"model": {"radius": 10**6}}, "radius = 1000000"),
        ({"model": {}}, "do not fit"),
    ):
        safetensors.torch.save_file(tensors, "w", {"cyctrack": json.dumps(header | change)})
        with pytest.raises(InputError, match=message):
            load_weights("w")
    torch.save(tensors, "pickled.pt")
    with pytest.raises(InputError, match="not a cyctrack weights file"):
        load_weights("pickled.pt")


def test_shipped_weights_fit_in_8_mb():
    assert (
        sum(path.stat().st_size for path in shipped_weights().parent.rglob("*.safetensors")) < 8e6
    )


def test_the_copy_for_inference_encodes_alike(network):
    images = torch.rand(3, 3, 80, 112, generator=torch.Generator().manual_seed(0))
    faster = for_inference(network)
    with torch.no_grad(), mixed_precision(network.device):
        tables = [each.encode(images).pyramid.table for each in (network, faster)]
    assert torch.allclose(*tables, atol=1e-3)


def test_hardly_any_unit_of_the_shipped_encoder_is_dead():
    network, fired = load_weights(), []
    for module in network.encoder.modules():
        if isinstance(module, Rectifier):
            module.register_forward_hook(lambda *call: fired.append(call[2].amax((0, 2, 3)) > 0))
    with torch.no_grad():
        network.encode(torch.stack([picture(256, seed).view(3, 256, 256) for seed in range(3)]))
    assert min(units.float().mean() for units in fired) > 0.9


@pytest.mark.skipif(not has_integer_kernels(), reason="needs an x86 processor with AVX2")
@pytest.mark.parametrize(("low", "high"), [(0, 3), (-2, 5), (-1e-3, -1e-4), (0, 0), (0, 1e4)])
@pytest.mark.parametrize("shape", [(3, 1, 1), (4, 2, 1)])
def test_integer_convolutions_match_exact_ones_at_any_range(low, high, shape):
    torch.manual_seed(0)
    exact = torch.nn.Conv2d(32, 48, *shape).requires_grad_(False)
    images = torch.rand(2, 32, 64, 80) * (high - low) + low
    images[1] *= 100
    rounded = IntegerConvolution(exact)
    assert (rounded(images) - exact(images))[0].abs().max() <= 0.02 * max(high, -low) + 1e-6
    assert torch.equal(rounded(images)[:1], rounded(images[:1]))


@pytest.mark.skipif(not has_integer_kernels(), reason="needs an x86 processor with AVX2")
def test_integer_convolutions_do_not_overflow():
    exact = torch.nn.Conv2d(32, 48, 3).requires_grad_(False)
    exact.weight.fill_(1)
    images = torch.ones(1, 32, 64, 64)
    assert torch.allclose(IntegerConvolution(exact)(images), exact(images), rtol=1e-3)
