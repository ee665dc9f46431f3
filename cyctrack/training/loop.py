"""A training run: its folder, its steps, its checkpoints and its result."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import fmean

import torch
import yaml
from tensorboardX import SummaryWriter
from torch import nn

from cyctrack import ranks
from cyctrack.errors import InputError
from cyctrack.files import atomic_path
from cyctrack.model.network import Network
from cyctrack.model.weights import load_weights, read_tensors, save_weights, shipped_weights
from cyctrack.training.clips import ClipPool
from cyctrack.training.config import TrainConfig
from cyctrack.training.judge import Judge
from cyctrack.training.objective import Objective
from cyctrack.training.state import Position, TrainState

CHECKPOINT, WEIGHTS, CONFIG = "checkpoint.safetensors", "weights.safetensors", "config.yaml"
MAX_GRADIENT_NORM = 2.0
MAX_BAD_STEPS = 50
"""Steps in a row with a non-finite loss, after which the run is hopeless."""
LOG_EVERY = 20


def new_state(
    config: TrainConfig,
    start: Path | None,
    scratch: bool,
    device: torch.device,
) -> TrainState:
    """Begin from random weights, from the weights file `start`, or else from the shipped ones."""
    torch.manual_seed(config.seed)
    if scratch:
        return TrainState(Network(config.model).to(device), config, Position())
    network = load_weights(start, device)
    for key, value in config.model.model_dump(exclude_unset=True).items():
        if value != getattr(network.config, key):
            raise InputError(
                f"the config's `model.{key}` differs from the starting weights; "
                "remove it, or use --from-scratch"
            )
    history = read_tensors(start or shipped_weights(), "weights")[1].get("history", [])
    return TrainState(network, config, Position(history=history))


class Run:
    """Trains `state` on `videos`, writing only inside `folder`, and only from the first rank."""

    def __init__(
        self, state: TrainState, videos: Sequence[Path], folder: Path, warn: Callable[[str], None]
    ) -> None:
        self.state, self.videos, self.folder, self.warn = state, videos, folder, warn
        self.losses: dict[str, float] = {}
        """Recent means of the loss terms."""
        self.writes = ranks.rank() == 0

    def steps(self) -> Generator[None]:
        """Train to the end of the schedule, yielding after each step. Closing it saves the run."""
        is_new = self.writes and not (self.folder / CHECKPOINT).exists()
        if is_new:  # at once, so that a run that is killed at any time can be resumed
            self.folder.mkdir(parents=True, exist_ok=True)
            self._save_checkpoint()
        try:
            yield from self._train()
        except InputError:
            if is_new and not self.state.position.step:  # such as when no video can be read
                for name in (CHECKPOINT, CONFIG):
                    (self.folder / name).unlink()
            raise

    def _train(self) -> Generator[None]:
        state, config, position = self.state, self.state.config, self.state.position
        device, clock = state.network.device, time.monotonic()
        judge = Judge(self.videos, config, device) if config.checks else None
        videos = judge.remaining if judge else self.videos
        pool = ClipPool(
            ranks.share(videos) or videos,
            config.data,
            seed=f"{config.seed} {ranks.rank()} {position.step}",
            device=device,
            warn=self.warn,
        )
        objective: nn.Module = Objective(state.network, state.average, pool, config)
        if ranks.world_size() > 1:
            ranks.connect()
            objective = nn.parallel.DistributedDataParallel(objective, find_unused_parameters=True)
        recent: defaultdict[str, list[float]] = defaultdict(list)
        saved, bad_steps = -math.inf, 0
        with closing(pool):
            pool.advance()  # a folder without one readable video fails before a log is begun
            log = SummaryWriter(str(self.folder), write_to_disk=self.writes)
            try:
                while True:
                    if judge and state.check_is_due:
                        self._check(judge, log)
                    if state.progress >= 1:
                        break
                    terms = self._step(objective)
                    bad_steps = 0 if terms else bad_steps + 1
                    if bad_steps == MAX_BAD_STEPS:
                        raise InputError("the loss is no longer finite; lower `learning_rate`")
                    for name, value in terms.items():
                        recent[name].append(value)
                    pool.advance()
                    now = time.monotonic()
                    # Every rank keeps the first one's clock, so that all stop on the same step.
                    position.seconds, clock = ranks.gather(position.seconds + now - clock)[0], now
                    if position.step % LOG_EVERY == 1:
                        self._log(recent, log)
                    if position.seconds - saved > config.checkpoint_seconds:
                        saved = position.seconds
                        self._save()
                    yield
            except GeneratorExit:
                self._save()
                raise
            finally:
                log.close()
        self._save()

    def _step(self, objective: nn.Module) -> dict[str, float]:
        """Returns the loss terms, or nothing if they were not finite and so were not applied."""
        state = self.state
        torch.manual_seed(hash((state.config.seed, ranks.rank(), state.position.step)))
        terms = objective(state.position.step)
        loss = torch.stack(list(terms.values()))
        state.network.zero_grad()
        # A non-finite loss poisons the gradient, which is shared, so every rank skips the step.
        (loss.sum() * (1 + loss.detach().sum() * 0)).backward()
        norm = nn.utils.clip_grad_norm_(state.network.parameters(), MAX_GRADIENT_NORM)
        finite = bool(norm.isfinite())
        if finite:
            state.optimizer.step(state.learning_rate())
            state.update_average()
        state.position.step += 1
        return dict(zip(terms, loss.tolist(), strict=True)) if finite else {}

    def _log(self, recent: defaultdict[str, list[float]], log: SummaryWriter) -> None:
        self.losses |= {name: fmean(values) for name, values in recent.items()}
        for name in recent:
            log.add_scalar(name, self.losses[name], self.state.position.step)
        log.add_scalar("learning_rate", self.state.learning_rate(), self.state.position.step)
        recent.clear()

    def _check(self, judge: Judge, log: SummaryWriter) -> None:
        position = self.state.position
        score = ranks.gather(judge.score(self.state.average))[0]
        position.scores.append((position.step, score))
        log.add_scalar("closed_cycles", score, position.step)
        if position.best[0] == position.step:
            self.state.best = copy.deepcopy(self.state.average)

    def _save_checkpoint(self) -> None:
        settings = self.state.config.model_dump(mode="json")
        with atomic_path(self.folder / CONFIG) as temporary:
            temporary.write_text(yaml.safe_dump(settings, sort_keys=False))
        self.state.save(self.folder / CHECKPOINT)

    def _save(self) -> None:
        if not self.writes:
            return
        state, position = self.state, self.state.position
        self._save_checkpoint()
        run = {
            "config": state.config.model_dump(exclude={"model"}),
            "steps": position.best[0] if position.scores else position.step,
            "minutes": round(position.seconds / 60, 1),
            "videos": len(self.videos),
        }
        network = state.best if position.scores else state.average
        save_weights(network, self.folder / WEIGHTS, [*position.history, run])
