"""Changing the widths of a trained network without starting again.

A layer that narrows keeps the channels from which its others are best predicted, and one that
widens gains random ones. Each is then fitted by least squares, to give what it gave before from
what the layers below it give now.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from cyctrack.errors import InputError
from cyctrack.model.config import ModelConfig
from cyctrack.model.network import Network
from cyctrack.training.batches import Batch, draw_batches
from cyctrack.training.clips import ClipPool
from cyctrack.training.config import SceneConfig, TrainConfig
from cyctrack.training.known_legs import tracking_starts
from cyctrack.training.long_cycles import Walks
from cyctrack.training.scenes import VIEWS

CHANGEABLE = "widths", "point_width"
EXAMPLES = {"crop": 128, "scenes": SceneConfig(batch=24, points=256)}
"""What the layers are fitted on: 4,608 cells at the coarsest stride, and 18,432 legs."""
RIDGE = 1e-3
"""Of the inputs' mean energy. It keeps weights small where the examples say little."""

Layer = nn.Conv2d | nn.Linear


def most_telling(values: Tensor, count: int) -> list[int]:
    """Up to `count` channels of (M, C) values that best predict the rest, chosen greedily."""
    unexplained, chosen = values.T.cov().cpu().double(), list[int]()
    for _ in range(min(count, len(unexplained))):
        variances = unexplained.diagonal() + 1e-9
        gains = unexplained.square().sum(0) / variances
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        unexplained = unexplained - unexplained[best].outer(unexplained[best]) / variances[best]
    return sorted(chosen)


def _terms(layer: Layer, inputs: Tensor) -> Tensor:
    """(M, K + 1): for each output of `layer` on one image, what it weighs, and 1 for the bias."""
    if isinstance(layer, nn.Conv2d):
        assert not isinstance(layer.padding, str)
        inputs = functional.unfold(inputs, layer.kernel_size, 1, layer.padding, layer.stride).T
    return functional.pad(inputs, [0, 1], value=1)


def _fit(layer: Layer, inputs: Tensor, wanted: Tensor) -> None:
    """Set the first C channels of `layer` to turn B images' `inputs` into (B, C, ...) `wanted`."""
    assert layer.bias is not None
    count, channels = layer.weight[0].numel() + 1, wanted.shape[1]
    gram, moments = inputs.new_zeros(count, count), inputs.new_zeros(channels, count)
    for image, answer in zip(inputs, wanted, strict=True):
        terms = _terms(layer, image)
        gram.addmm_(terms.T, terms)
        moments.addmm_(answer.flatten(1), terms)
    gram.diagonal()[:-1].add_(RIDGE * gram.diagonal().mean())
    solution = torch.linalg.solve(gram, moments, left=False)
    layer.weight[:channels] = solution[:, :-1].unflatten(1, layer.weight.shape[1:])
    layer.bias[:channels] = solution[:, -1]


@torch.no_grad()
def refit(old: Network, config: ModelConfig, batch: Batch) -> Network:
    """A network with the widths of `config` that answers `batch` much as `old` does."""
    new, outputs = Network(config).to(old.device), dict[str, Tensor]()
    shapes = {name: tensor.shape for name, tensor in new.state_dict().items()}
    alike = {name: each for name, each in old.state_dict().items() if each.shape == shapes[name]}
    new.load_state_dict(alike, strict=False)
    starts, scenes = tracking_starts(batch.legs, batch.legs.decoy), len(batch.images) // len(VIEWS)

    def run(network: Network, visit: Callable[[str, Layer, tuple[Tensor]], None]) -> None:
        """Call `visit` just before each layer that the widths bear on, once."""
        with ExitStack() as hooks:
            for name, layer in network.named_modules():
                if isinstance(layer, Layer):
                    hooks.enter_context(layer.register_forward_pre_hook(partial(visit, name)))
            frames, head = network.encode(batch.images), network.point_head
            network.dense_head.context(frames.context)
            templates = head.remember(frames, batch.legs.source)
            head(templates.roll(scenes, 0), frames, starts.roll(scenes, 0))

    def record(name: str, layer: Layer, inputs: tuple[Tensor]) -> None:
        output = layer.forward(*inputs)
        outputs[name] = output.mT if isinstance(layer, nn.Linear) else output

    run(old, record)
    names = {layer: name for name, layer in old.named_modules()}
    summed = [*old.encoder.summed_layers(), old.point_head.summed_layers()]
    groups = [[names[layer] for layer in layers] for layers in summed]
    groups += [[name] for name in outputs if not any(name in group for group in groups)]
    for group in groups:
        size = outputs[group[0]].shape[2:]
        total = torch.stack([functional.interpolate(outputs[name], size) for name in group]).sum(0)
        values = total.relu_().movedim(1, -1).flatten(0, -2)
        kept = most_telling(values, shapes[f"{group[0]}.bias"][0])
        outputs |= {name: outputs[name][:, kept] for name in group}
    run(new, lambda name, layer, inputs: _fit(layer, inputs[0], outputs.pop(name)))
    return new


def with_widths(network: Network, config: TrainConfig, videos: Sequence[Path]) -> Network:
    """`network`, refitted on `videos` if `config` asks for other widths."""
    model = network.config.model_copy(update=config.model.model_dump(exclude_unset=True))
    for key, value in model:
        if key not in CHANGEABLE and value != getattr(network.config, key):
            raise InputError(
                f"the config's `model.{key}` differs from the starting weights; use --from-scratch"
            )
    if model == network.config:
        return network
    # The run's own pool names any video that cannot be read.
    seed, device = str(config.seed), network.device
    pool = ClipPool(videos, config.data, seed=seed, device=device, warn=lambda _: None)
    with closing(pool):
        for _ in range(config.data.pool):
            pool.advance()
    walks = Walks(config.long_cycles, network, pool)
    batch = next(draw_batches(pool, walks, config.model_copy(update=EXAMPLES)))
    assert batch is not None
    return refit(network, model, batch)
