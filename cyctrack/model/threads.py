"""Using the CPU's cores a whole frame at a time.

Splitting each small operation over threads makes them wait for one another, which wastes little on
an idle machine and nearly everything on a busy one. So torch gets one thread per worker, and the
workers take different frames, or different groups of points.
"""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache

import torch

from cyctrack.parallel import Workers

MAX_WORKERS = 6
"""More would only wait for Python's interpreter lock."""

_lock = threading.RLock()
"""Re-entrant, since the garbage collector may end an abandoned call at any moment."""
_calls: list[tuple[int, int]] = []
"""For each call under way: its thread, and torch's thread count before the first of them."""


@cache
def _reuse_freed_memory() -> None:
    """Stop glibc returning each frame's tensors to the system: refaulting them costs a tenth."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for setting, megabytes in ((trim_threshold, 128), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(setting, megabytes * 2**20)


def release_freed_memory() -> None:
    """Between a job's stages: glibc keeps what each thread has freed for that thread alone."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


def _users_count() -> int:
    """torch keeps a count for each thread, and gives a new thread the one that was set last.

    So a thread that first used torch during another's call has one, and a new thread knows better.
    """
    if _calls:
        return _calls[0][1]
    with closing(Workers(1)) as fresh:
        return max(torch.get_num_threads(), fresh.submit(torch.get_num_threads).result())


@contextmanager
def _one_thread() -> Iterator[int]:
    """Yield torch's thread count, and hold it at one until this thread's last call has ended."""
    with _lock:
        torch.get_num_threads()  # as in `_prepare_worker`
        call = threading.get_ident(), _users_count()
        _calls.append(call)
        torch.set_num_threads(1)
    try:
        yield call[1]
    finally:
        with _lock:
            _calls.remove(call)
            if call not in _calls:
                torch.set_num_threads(call[1])


def _prepare_worker() -> None:
    torch.get_num_threads()  # or torch's lazy set-up of this thread would undo the next line
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)


@contextmanager
def workers_for(device: torch.device, most: int = MAX_WORKERS) -> Iterator[Workers]:
    """Workers for as many cores as torch would use.

    One feeds a CUDA card. Apple's GPUs get none, because that back end is not thread-safe.
    """
    _reuse_freed_memory()
    with _one_thread() as threads:
        count = {"cpu": min(threads, most, MAX_WORKERS), "cuda": 1}.get(device.type, 0)
        with closing(Workers(count, _prepare_worker)) as workers:
            yield workers
