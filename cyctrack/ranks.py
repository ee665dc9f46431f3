"""Working as one of several processes under `torchrun`. Alone, everything here is a no-op."""

import atexit
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def share[Item](items: Sequence[Item]) -> Sequence[Item]:
    """This process's part of `items`."""
    return items[rank() :: world_size()]


def connect() -> None:
    """Join the other processes, if there are any."""
    import torch
    from torch import distributed

    if world_size() > 1 and not distributed.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        # One rank's share of a benchmark may take hours longer than another's.
        distributed.init_process_group(backend, timeout=timedelta(days=1))
        atexit.register(distributed.destroy_process_group)
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))


def gather[Item](value: Item) -> list[Item]:
    """Every process's `value`, in rank order. All of them must call this together."""
    if world_size() == 1:
        return [value]
    from torch import distributed

    connect()
    values: list[Any] = [None] * world_size()
    distributed.all_gather_object(values, value)
    return values
