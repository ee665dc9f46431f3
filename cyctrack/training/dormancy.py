"""Keeping rectified units awake.

A unit that never fires gets no gradient, and stays dead. Without normalisation layers, and with
Muon's large steps, that befalls most of the deep layers while their output is still only noise.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn

from cyctrack.model.rectifier import Rectifier

DORMANT_BELOW = 1.25
"""Standard deviations below zero, of a unit's mean input: it then fires about one time in ten."""
MIN_SPREAD = 0.05
SAMPLES = 1000
"""About how many of each unit's inputs are looked at."""


def dormancy(inputs: Tensor) -> Tensor:
    """How far below `DORMANT_BELOW` the units of (M, C) inputs lie, summed."""
    spread = inputs.detach().std(0, correction=0).clamp(min=MIN_SPREAD)
    return (-inputs.mean(0) / spread - DORMANT_BELOW).relu().sum()


@contextmanager
def watching_dormancy(network: nn.Module) -> Iterator[list[Tensor]]:
    """Yields a list that gains the `dormancy` of each rectifier as it is called."""
    found: list[Tensor] = []

    def note(rectifier: Rectifier, arguments: tuple[Tensor]) -> None:
        inputs = arguments[0].movedim(rectifier.axis, -1).flatten(0, -2)
        stride = len(inputs) // SAMPLES | 1  # odd, so that it does not keep to one column
        found.append(dormancy(inputs[::stride].float()))

    with ExitStack() as hooks:
        for module in network.modules():
            if isinstance(module, Rectifier):
                hooks.enter_context(module.register_forward_pre_hook(note))
        yield found
