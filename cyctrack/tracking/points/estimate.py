"""What every stage answers, and the one way in which answers are combined."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from cyctrack.model.sampling import length

CALIBRATION = 0.42
"""From scores, which were learned on warps and flatter real video, to honest log odds."""
OUTVOTED = -1.0
"""The most that an answer scores if it disagrees with the leading one."""


class Estimate(NamedTuple):
    """Where N points are on one frame; or K answers for each, as (N, K, ...)."""

    xy: Tensor
    """(N, 2) working pixels."""
    variance: Tensor
    """(N,) working pixels²."""
    score: Tensor
    """(N,): log odds that the point is visible at `xy`; minus infinity for no answer."""

    @classmethod
    def none(cls, xy: Tensor) -> Self:
        """No answer, for a stage to fill in the rows that it knows."""
        return cls(xy.clone(), xy.new_ones(len(xy)), xy.new_full((len(xy),), -torch.inf))

    @classmethod
    def stack(cls, estimates: Sequence[Self]) -> Self:
        return cls(*(torch.stack(parts, dim=1) for parts in zip(*estimates, strict=True)))


def chance(score: Tensor) -> Tensor:
    """The chance, above one half for a visible point, that a score stands for."""
    return (score * CALIBRATION).sigmoid()


def fuse(
    answers: Estimate, insists: Tensor, agreement: float, consensus: float = 0
) -> tuple[Estimate, Tensor]:
    """One estimate from (N, K) answers, and the (N, K) score of each once it has been voted on.

    The first answer that (N, K) `insists` leads, or else the likeliest and most precise one. Those
    within `agreement` pixels of it are averaged by inverse variance. The score leans by `consensus`
    from the best answer's towards the mean of them all.
    """
    chances = answers.score.sigmoid() + 1e-6
    leader = (chances**3 / answers.variance).argmax(1)
    leader = insists.byte().argmax(1).where(insists.any(1), leader)
    leading = answers.xy.gather(1, leader.view(-1, 1, 1).expand(-1, 1, 2))
    agrees = length(answers.xy - leading) < agreement
    weights = agrees * chances / answers.variance
    weights = weights / weights.sum(1, keepdim=True)
    scores = answers.score.where(agrees, answers.score.clamp(max=OUTVOTED))
    score = scores.amax(1).lerp(scores.mean(1), consensus) if consensus else scores.amax(1)
    xy = (weights[..., None] * answers.xy).sum(1)
    return Estimate(xy, (weights * answers.variance).sum(1), score), scores
