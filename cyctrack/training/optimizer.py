"""Muon for the hidden layers and AdamW for the rest.

`torch.optim.Muon` takes no convolutions and always works in bfloat16, which most laptop processors
only emulate.
"""

import torch
from torch import Tensor, nn

from cyctrack.model.devices import mixed_precision

MOMENTUM = 0.9
SECOND_MOMENT = 0.98
MIN_MUON_SIDE = 32
"""Thinner matrices are read-outs, whose rows have unrelated scales."""


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push the singular values of a matrix towards one, by five Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    wide = matrix.T if tall else matrix
    wide = wide / (wide.norm() + 1e-12)
    with mixed_precision(matrix.device):
        for _ in range(5):
            gram = wide @ wide.T
            polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
            wide = torch.addmm(wide, polynomial, wide, beta=3.4445)
    return wide.T if tall else wide


class Optimizer:
    """Both updates are scaled to the same size per weight, so one learning rate serves them."""

    def __init__(self, network: nn.Module, *, weight_decay: float) -> None:
        self.parameters = dict(network.named_parameters())
        self.weight_decay = weight_decay
        self.state = {"steps": torch.zeros(())}
        for name, parameter in self.parameters.items():
            self.state[f"{name}.mean"] = torch.zeros_like(parameter)
            if min(len(parameter), parameter[0].numel()) < MIN_MUON_SIDE:
                self.state[f"{name}.square"] = torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Apply the gradients."""
        steps = int(self.state["steps"].add_(1))
        for name, parameter in self.parameters.items():
            if (gradient := parameter.grad) is None:
                continue
            mean = self.state[f"{name}.mean"].lerp_(gradient, 1 - MOMENTUM)
            if (square := self.state.get(f"{name}.square")) is not None:
                square.lerp_(gradient.square(), 1 - SECOND_MOMENT)
                spread = (square / (1 - SECOND_MOMENT**steps)).sqrt_().add_(1e-8)
                parameter.addcdiv_(mean, spread, value=-learning_rate / (1 - MOMENTUM**steps))
            else:
                update = orthogonalise(gradient.lerp(mean, MOMENTUM).flatten(1))
                parameter.mul_(1 - learning_rate * self.weight_decay)
                scale = 0.2 * max(update.shape) ** 0.5
                parameter.add_(update.reshape(parameter.shape), alpha=-learning_rate * scale)
