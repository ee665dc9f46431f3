import pytest
import torch
from footage import picture
from hypothesis import given
from hypothesis import strategies as st

from cyctrack.model.sampling import inside, length, pixel_centres, sample, to_grey
from cyctrack.training import losses
from cyctrack.training.config import CycleConfig, SceneConfig
from cyctrack.training.known_legs import scene_legs
from cyctrack.training.real_legs import HOME, changed_view, cycle_routes
from cyctrack.training.scenes import FAR, MAIN, compose
from cyctrack.training.views import grain_of

SIDE = 48
START = pixel_centres((8, 8), stride=2).flatten(0, 1)[None] + 16
VIEW_SHIFT = torch.tensor([3.0, -2.0])


def place(frame):
    """Where the scene is on each frame of a route."""
    return VIEW_SHIFT if frame == HOME else torch.tensor([1.5, 0.5]) * frame


def true_flow(source, target):
    return (place(target) - place(source)).view(1, 2, 1, 1).expand(1, 2, SIDE, SIDE)


def zero_flow(source, target):
    return torch.zeros(1, 2, SIDE, SIDE)


def every_route(hops):
    return [route for routes in cycle_routes(CycleConfig(hops=hops)).values() for route in routes]


@pytest.mark.parametrize("route", every_route(2) + every_route(5))
def test_true_flow_closes_every_cycle_and_standing_still_does_not(route):
    assert (route[0], route[-1]) == (0, HOME)
    assert losses.cycle_loss(losses.walk_cycle(true_flow, route, START, START + VIEW_SHIFT)) < 1e-3
    still = losses.walk_cycle(zero_flow, route, START, START + VIEW_SHIFT)
    assert losses.cycle_loss(still, penalty="squared") == pytest.approx(13)
    assert losses.cycle_loss(still) > 2


def test_without_the_changed_view_standing_still_wins():
    assert losses.cycle_loss(losses.walk_cycle(zero_flow, [0, 1, 0], START, START)) < 1e-3


def test_hiding_everything_earns_nothing():
    still = losses.walk_cycle(zero_flow, [0, 1, HOME], START, START + VIEW_SHIFT)
    hidden = torch.zeros(1, 64, requires_grad=True)
    masked = losses.cycle_loss(still, hidden)
    assert not masked.requires_grad
    assert masked == pytest.approx(float(losses.cycle_loss(still)))
    closed, everywhere = torch.ones(1, 64, dtype=torch.bool), torch.ones(1, 64)
    costs = [losses.visibility_loss(everywhere * logit, closed, everywhere) for logit in (-5, 5)]
    assert costs[0] > 5 > 0.01 > costs[1]


def test_census_wants_the_true_flow_whatever_the_brightness():
    grey = to_grey(picture(64)[None])
    source, target = grey[..., 8:56, 8:56], grey[..., 10:58, 5:53] + 0.1
    flow, mask = true_flow(0, HOME), torch.ones(1, 1, SIDE, SIDE)
    interior = torch.nn.functional.pad(mask[..., 8:-8, 8:-8], [8] * 4)
    assert losses.census_loss(source, target, flow, interior) < 0.05
    for visible in (mask, mask * 0):
        assert losses.census_loss(source, target, flow * 0, visible) > 2


def test_smoothness_forgives_a_jump_at_an_edge():
    step = (torch.arange(16) >= 8).float().expand(1, 1, 16, 16)
    flow = step.expand(1, 2, 16, 16)
    assert losses.smoothness_loss(step, flow) < 1e-6 < 0.05 < losses.smoothness_loss(step * 0, flow)


@given(st.integers(0, 1000))
def test_a_warp_renders_what_its_maps_say(seed):
    torch.manual_seed(seed)
    view = changed_view(torch.tensor([[20.0, 30.0]]), 64, 1.0)
    xy = torch.rand(1, 50, 2) * 60 + 2
    assert length(view.to_view(view.to_source(xy)) - xy).max() < 0.01
    coordinates = view.render(pixel_centres((128, 128)).movedim(-1, 0)[None])
    assert length(sample(coordinates, xy).mT - view.to_source(xy)).max() < 0.1


def test_known_legs_land_on_the_same_colour_unless_covered():
    torch.manual_seed(0)
    smooth = torch.nn.functional.interpolate(torch.rand(48, 3, 12, 12), 128, mode="bilinear")
    backgrounds, sprites = (
        smooth[:12, None].expand(-1, 3, -1, -1, -1),
        smooth[12:].unflatten(0, (12, 3)),
    )
    scenes = compose(backgrounds, sprites, 96, SceneConfig(lighting=0, grain=0))
    legs = scene_legs(scenes, MAIN, FAR, scenes.pick(MAIN, 200))
    change = sample(scenes.images[:, MAIN], legs.source) - sample(
        scenes.images[:, FAR], legs.target
    )
    change, covered = change.abs().mean(1), ~legs.visible & inside(legs.target, (96, 96))
    assert change[legs.visible].median() < 0.025
    assert change[covered].median() > 0.1


@pytest.mark.parametrize("noise", [0, 0.004, 0.01])
def test_grain_is_measured_where_the_picture_is_quiet(noise):
    torch.manual_seed(0)
    image = picture(128)[None].clone()
    image[..., :64] = 0.5
    measured = grain_of(image + noise * torch.randn(128, 128))
    assert noise <= measured + 1e-6 <= 1.7 * noise + 1e-5
