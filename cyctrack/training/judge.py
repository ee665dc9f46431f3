"""Judging weights without labels, by how many long cycles on real clips come home."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from cyctrack.errors import InputError
from cyctrack.model.devices import mixed_precision
from cyctrack.model.frames import Encoded
from cyctrack.model.network import Network
from cyctrack.model.sampling import inside, length
from cyctrack.training.clips import read_clip
from cyctrack.training.config import TrainConfig
from cyctrack.training.long_cycles import follow_through, lively_points
from cyctrack.training.real_legs import changed_view
from cyctrack.training.views import Warp

CLIPS = 12
FRAMES = 16
POINTS = 96
THRESHOLDS = (0.5, 1, 2, 4, 8)
"""Pixels. The score is the share of cycles that close, averaged over these."""
HOLD_OUT_ONE_IN = 8
"""With fewer videos than this none can be spared, and the judge's clips are also trained on."""


class Judge:
    """Walks fixed points out through real frames, and back through a view that slides and turns.

    A tracker that stands still ends where it began, which is no longer home.
    """

    def __init__(self, videos: Sequence[Path], config: TrainConfig, device: torch.device) -> None:
        rng = random.Random(config.seed)
        shuffled = rng.sample(videos, len(videos))
        spared = min(len(videos) // HOLD_OUT_ONE_IN, CLIPS)
        self.remaining = shuffled[spared:]
        """The videos to train on."""
        self.trials: list[tuple[Tensor, Tensor, Warp]] = []
        candidates = (shuffled[:spared] * CLIPS)[:CLIPS] + self.remaining * CLIPS
        torch.manual_seed(config.seed)
        for path in candidates:
            try:
                frames = read_clip(path, config.data, rng)[:FRAMES].to(device)
            except InputError, OSError:  # the training pool names it
                self.remaining += [] if path in self.remaining else [path]
                continue
            view = changed_view(torch.zeros(1, 2, device=device), frames.shape[-1], 1.0)
            self.trials.append((frames, lively_points(frames, POINTS), view))
            if len(self.trials) == CLIPS:
                break

    @torch.no_grad()
    def score(self, network: Network) -> float:
        """The percentage of cycles that close, with the point reported visible at home."""

        def encode(image: Tensor) -> Encoded:
            with mixed_precision(network.device):
                return network.encode(image)

        closed = []
        for frames, xy, view in self.trials:
            out = [encode(frame[None] / 255) for frame in frames]
            back = [out[-1]]
            for hop in range(1, len(frames)):
                partly = view.scaled(hop / (len(frames) - 1))
                back.append(encode(partly.render(frames[None, -1 - hop] / 255)))
            there, _ = follow_through(network, out, xy)
            returned, confidence = follow_through(network, back, there[-1])
            home = view.to_view(xy[None])[0]
            error = length(returned[-1] - home).where(confidence[-1] > 0.5, torch.inf)
            closed.append(error[inside(home, out[0].size)])
        errors = torch.cat(closed)[:, None]
        return 100 * float((errors < errors.new_tensor(THRESHOLDS)).float().mean())
