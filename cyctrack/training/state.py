"""What a run has learned so far, and the checkpoint file that holds it."""

import copy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from cyctrack.model.network import Network
from cyctrack.model.weights import read_tensors, write_tensors
from cyctrack.training.config import TrainConfig
from cyctrack.training.optimizer import Optimizer

CLEAR_GAIN = 2.0
"""Points of the judge's score, of 100, by which new weights must beat the starting ones.
A gain of about 1 has come with true tracks that were slightly worse."""


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)
    """The runs that made the starting weights."""
    scores: list[tuple[int, float]] = field(default_factory=list)
    """Each step at which the weights were judged, with the score."""

    @property
    def best(self) -> tuple[int, float]:
        """The step and score of the weights to keep: the first, unless later ones clearly win."""
        leader = max(self.scores, key=lambda entry: entry[1])
        return leader if leader[1] > self.scores[0][1] + CLEAR_GAIN else self.scores[0]


class TrainState:
    """The network, its running average, the best average so far, and the optimiser."""

    def __init__(self, network: Network, config: TrainConfig, position: Position) -> None:
        self.config = config.model_copy(update={"model": network.config})
        self.position = position
        self.average = copy.deepcopy(network).requires_grad_(False)
        self.best = copy.deepcopy(self.average)
        self.network = network.requires_grad_(True)
        self.optimizer = Optimizer(network, weight_decay=config.weight_decay)

    @property
    def progress(self) -> float:
        """The share of the schedule that is done."""
        if self.config.steps is not None:
            return self.position.step / self.config.steps
        return self.position.seconds / (60 * self.config.minutes)

    @property
    def check_is_due(self) -> bool:
        """At the start, at even shares of the schedule, and at its end."""
        scores = self.position.scores
        if scores and scores[-1][0] == self.position.step:
            return False
        return self.progress >= min(len(scores) / self.config.checks, 1)

    def learning_rate(self) -> float:
        warmup = (self.position.step + 1) / (self.config.warmup_steps + 1)
        decay = (1 - self.progress) / max(self.config.decay_share, 1e-9)
        return self.config.learning_rate * max(0.0, min(1.0, warmup, decay))

    @torch.no_grad()
    def update_average(self) -> None:
        share = max(1 / self.config.average_steps, 4 / (self.position.step + 4))
        averages: list[Tensor] = list(self.average.parameters())
        torch._foreach_lerp_(averages, list(self.network.parameters()), share)

    def _tensors(self) -> dict[str, Tensor]:
        groups = {name: getattr(self, name).state_dict() for name in ("network", "average", "best")}
        groups["optimizer"] = self.optimizer.state
        return {
            f"{group}/{name}": groups[group][name] for group in groups for name in groups[group]
        }

    def save(self, path: Path) -> None:
        config, position = self.config.model_dump(), asdict(self.position)
        write_tensors(path, self._tensors(), "checkpoint", config=config, position=position)

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        tensors, header = read_tensors(path, "checkpoint")
        config = TrainConfig.model_validate(header["config"])
        state = cls(Network(config.model).to(device), config, Position(**header["position"]))
        for name, tensor in state._tensors().items():
            tensor.copy_(tensors[name])
        return state
