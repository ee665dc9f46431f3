"""The one way to work ahead on threads, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import repeat, takewhile
from typing import Any

AHEAD = 3
"""Items made before they are asked for: enough to even out two stages."""


class Workers:
    """`count` threads, each of which first calls `prepare`. With none, the caller does the work."""

    def __init__(self, count: int, prepare: Callable[[], object] | None = None) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count, initializer=prepare) if count else None

    def close(self) -> None:
        """Wait for the work in hand, and drop the rest."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def submit[Result](self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        if self._pool:
            return self._pool.submit(function, *arguments)
        done: Future[Result] = Future()
        done.set_result(function(*arguments))
        return done

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], ahead: int | None = None
    ) -> Iterator[Result]:
        """Results in order, with `ahead` more under way: by default, one for each worker.

        If `items` itself fails, the results before the failure still arrive.
        """
        pending: deque[Future[Result]] = deque()
        failure, source = None, iter(items)
        while True:
            try:
                while failure is None and len(pending) <= (ahead or self.count):
                    pending.append(self.submit(function, next(source)))
            except Exception as error:
                failure = error
            if not pending:
                break
            yield pending.popleft().result()
        if not isinstance(failure, StopIteration | None):
            raise failure


@contextmanager
def in_background[Item](items: Iterable[Item], ahead: int = AHEAD) -> Iterator[Iterator[Item]]:
    """Iterate over `items`, none of them None, on another thread. Its errors are raised in turn."""
    with closing(Workers(1)) as worker:
        made: Iterator[Any] = worker.map(lambda rest: next(rest, None), repeat(iter(items)), ahead)
        yield takewhile(lambda item: item is not None, made)
