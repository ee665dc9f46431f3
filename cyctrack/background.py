"""Running one stage of a pipeline on a thread of its own."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
AHEAD = 3
"""Items made before they are asked for: enough to even out the stages, in bounded memory."""


@contextmanager
def in_background(
    items: Iterable[Item], prepare_thread: Callable[[], None] | None = None
) -> Iterator[Iterator[Item]]:
    """Iterate over `items`, none of them None, on another thread. Its errors are raised in turn."""
    source, worker = iter(items), ThreadPoolExecutor(1, initializer=prepare_thread)

    def results() -> Iterator[Item]:
        pending = deque(worker.submit(next, source, None) for _ in range(AHEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(worker.submit(next, source, None))
            yield item

    try:
        yield results()
    finally:
        worker.shutdown(cancel_futures=True)
