"""Using the CPU's cores a whole frame at a time.

Splitting each small operation over threads makes them wait for one another, which wastes little on
an idle machine and nearly everything on a busy one. So torch gets one thread per worker, and the
workers take different frames, or different groups of points.
"""

import ctypes
import platform
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_WORKERS = 6
"""More would only wait for Python's interpreter lock."""


class Workers:
    def __init__(self, count: int) -> None:
        self.count, self.pool = count, ThreadPoolExecutor(count)

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self.pool.submit(torch.no_grad()(function), *arguments)

    def ahead(self, futures: Iterable[Future[Result]]) -> Iterator[Result]:
        """Results in order, with enough submitted to keep every worker busy, and no more.

        If `futures` itself fails, the results before the failure still arrive.
        """
        pending: deque[Future[Result]] = deque()
        failure = None
        source = iter(futures)
        while True:
            try:
                while failure is None and len(pending) <= self.count:
                    pending.append(next(source))
            except Exception as error:
                failure = error
            if not pending:
                break
            yield pending.popleft().result()
        if failure is not None and not isinstance(failure, StopIteration):
            raise failure

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return self.ahead(self.submit(function, item) for item in items)


@cache
def _reuse_freed_memory() -> None:
    """Stop glibc returning each frame's tensors to the system: refaulting them costs a tenth."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for setting, megabytes in ((trim_threshold, 128), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(setting, megabytes * 2**20)


@contextmanager
def workers_for(device: torch.device, most: int = MAX_WORKERS) -> Iterator[Workers]:
    """Workers for as many cores as torch would use. A GPU is fed by one."""
    threads = torch.get_num_threads()
    workers = Workers(min(threads, most, MAX_WORKERS) if device.type == "cpu" else 1)
    torch.set_num_threads(1)
    _reuse_freed_memory()
    try:
        yield workers
    finally:
        workers.pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
