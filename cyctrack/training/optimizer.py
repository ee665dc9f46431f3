"""Muon for the hidden layers and AdamW for the rest.

`torch.optim.Muon` takes no convolutions and always works in bfloat16, which most laptop processors
only emulate.
"""

from collections import ChainMap
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from cyctrack.model.devices import mixed_precision

MOMENTUM = 0.9
SECOND_MOMENT = 0.98
MOMENTS = "mean", "square"
MIN_MUON_SIDE = 32
"""Thinner matrices are read-outs, whose rows have unrelated scales."""


def orthogonalise(matrices: list[Tensor]) -> list[Tensor]:
    """Push the singular values of matrices towards one, by five Newton-Schulz steps.

    They are worked on as one batch, padded with zeros, which change nothing.
    """
    shape = (max(side(matrix.shape) for matrix in matrices) for side in (min, max))
    wide = matrices[0].new_zeros(len(matrices), *shape)

    def unpack(batch: Tensor) -> list[Tensor]:
        return [
            (padded.T if len(matrix) > matrix.shape[1] else padded)[
                : len(matrix), : matrix.shape[1]
            ]
            for padded, matrix in zip(batch, matrices, strict=True)
        ]

    torch._foreach_copy_(unpack(wide), matrices)
    wide /= torch.linalg.matrix_norm(wide, keepdim=True) + 1e-12
    with mixed_precision(wide.device):
        for _ in range(5):
            gram = wide @ wide.mT
            polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
            wide = torch.baddbmm(wide, polynomial, wide, beta=3.4445)
    return unpack(wide)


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
        taught = {
            name: each.grad for name, each in self.parameters.items() if each.grad is not None
        }
        means = [self.state[f"{name}.mean"] for name in taught]
        torch._foreach_lerp_(means, list(taught.values()), 1 - MOMENTUM)
        thin = {name: taught[name] for name in taught if f"{name}.square" in self.state}
        self._adam(thin, learning_rate, steps)
        hidden = [{name: taught[name]} for name in taught if name not in thin]
        # A GPU's cost is the number of calls, and a CPU's the arithmetic that padding adds.
        for group in hidden if means[0].is_cpu else filter(None, [ChainMap(*hidden)]):
            self._muon(group, learning_rate)

    def _adam(self, gradients: Mapping[str, Tensor], learning_rate: float, steps: int) -> None:
        means, squares = ([self.state[f"{name}.{kind}"] for name in gradients] for kind in MOMENTS)
        squared = torch._foreach_pow(list(gradients.values()), 2)
        torch._foreach_lerp_(squares, squared, 1 - SECOND_MOMENT)
        spreads = torch._foreach_sqrt(torch._foreach_div(squares, 1 - SECOND_MOMENT**steps))
        torch._foreach_add_(spreads, 1e-8)
        parameters: list[Tensor] = [self.parameters[name] for name in gradients]
        torch._foreach_addcdiv_(parameters, means, spreads, -learning_rate / (1 - MOMENTUM**steps))

    def _muon(self, gradients: Mapping[str, Tensor], learning_rate: float) -> None:
        means = [self.state[f"{name}.mean"] for name in gradients]
        ahead = torch._foreach_lerp(list(gradients.values()), means, MOMENTUM)
        parameters: list[Tensor] = [self.parameters[name] for name in gradients]
        torch._foreach_mul_(parameters, 1 - learning_rate * self.weight_decay)
        updates = orthogonalise([each.flatten(1) for each in ahead])
        for parameter, update in zip(parameters, updates, strict=True):
            scale = 0.2 * max(update.shape) ** 0.5
            parameter.add_(update.view(parameter.shape), alpha=-learning_rate * scale)
