"""The paper's objective on real frames: cycles, census, smoothness and the visibility mask."""

from functools import cache

import torch
from torch import Tensor

from cyctrack.model.dense_head import Flow
from cyctrack.model.devices import mixed_precision
from cyctrack.model.network import Network
from cyctrack.model.sampling import pixel_centres, resize_field, resize_flow, sample
from cyctrack.training import losses
from cyctrack.training.config import CycleConfig
from cyctrack.training.known_legs import DENSE_ITERATIONS
from cyctrack.training.views import Warp, random_bend, random_deformation, random_vectors, relight

HOME = -1
"""A route's name for the first frame as it is seen on coming back."""
CLOSED_WITHIN = 2.0
"""Pixels. A pixel whose pair cycle misses by more is taught to be called hidden."""
WALKER_SPACING = 4
"""Pixels between the points that walk a cycle."""


def cycle_routes(config: CycleConfig) -> dict[str, list[list[int]]]:
    """The closed routes of each cycle term that is switched on, as frame indices."""
    out = list(range(config.hops + 1))
    routes = {"pair": [[0, 1, HOME]], "higher_order": [[*out, *out[-2:0:-1], HOME], [*out, HOME]]}
    return {name: routes[name] for name in routes if getattr(config, name)}


def changed_view(corners: Tensor, side: int, strength: float) -> Warp:
    """Views near the crops of `side` at (B, 2) `corners`; at `strength` 0, those very crops."""
    amount = torch.rand_like(corners[:, 0]) * strength
    anchor = side / 2 + random_vectors((0.3 + amount) * strength * side / 12)
    deformation, bend = random_deformation(amount * 0.08), random_bend(amount * 0.5, side)
    return Warp(deformation, anchor, corners + side / 2, bend, side)


def real_losses(
    network: Network, clips: Tensor, side: int, config: CycleConfig, reduced_precision: bool
) -> dict[str, Tensor]:
    """Losses on crops of `side` from (B, T, 3, H, H) real frames in 0..1, T ≥ hops + 1."""
    batch, device = len(clips), clips.device
    left, top = torch.randint(clips.shape[-1] - side + 1, (2,)).tolist()
    corners = clips.new_tensor([left, top]).expand(batch, 2)
    view = changed_view(corners, side, float(config.changed_view))
    images = list(clips[..., top : top + side, left : left + side].unbind(1))
    if config.pair or config.higher_order or config.visibility:
        images.append(view.render(clips[:, 0]))
        if config.changed_view:
            images[HOME] = relight(images[HOME], torch.rand(batch, device=device) * 0.5)
    with mixed_precision(device, reduced_precision):
        encoded = network.encode(torch.cat(images))
    frames = [encoded[start : start + batch] for start in range(0, len(encoded.grey), batch)]

    @cache
    def leg(source: int, target: int) -> Flow:
        with mixed_precision(device, reduced_precision):
            return network.flow(frames[source], frames[target], DENSE_ITERATIONS)

    start = pixel_centres((side // WALKER_SPACING,) * 2, device, WALKER_SPACING).flatten(0, 1)
    start = start.expand(batch, -1, -1)
    target = view.to_view(start + corners[:, None])

    def walk(route: list[int]) -> losses.Cycle:
        return losses.walk_cycle(lambda *pair: leg(*pair).flow, route, start, target)

    def route_loss(route: list[int]) -> Tensor:
        cycle, visible = walk(route), None
        if config.visibility:
            hops = zip(route, route[1:], cycle.stops, strict=False)
            logits = torch.cat([sample(leg(a, b).logit, xy) for a, b, xy in hops], dim=1)
            visible = logits.sigmoid().amin(1)
        return losses.cycle_loss(cycle, visible, config.penalty)

    terms = {
        name: torch.stack([route_loss(route) for route in routes]).mean()
        for name, routes in cycle_routes(config).items()
    }
    first = leg(0, 1)
    if config.census:
        visible = first.logit.sigmoid() if config.visibility else torch.ones_like(first.logit)
        costs = []
        for octave in range(config.census_octaves):
            size = (side >> octave,) * 2
            a, b, mask = (resize_field(x, size) for x in (frames[0].grey, frames[1].grey, visible))
            costs.append(losses.census_loss(a, b, resize_flow(first.flow, size), mask))
        terms["census"] = torch.stack(costs).mean()
    if config.smoothness:
        terms["smoothness"] = losses.smoothness_loss(frames[0].grey, first.flow)
    if config.visibility:
        cycle = walk([0, 1, HOME])
        logit = sample(first.logit, start)[:, 0]
        closed = cycle.error < CLOSED_WITHIN
        terms["visibility"] = losses.visibility_loss(logit, closed, cycle.in_view)
    return {f"real/{name}": term * getattr(config, name) for name, term in terms.items()}
