"""Loads batches ahead of the step that needs them."""

import collections
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor


def prefetch[T](load: Callable[[int], T], steps: Iterable[int], threads: int = 2) -> Generator[T]:
    """Yields `load(step)` in order. Unlike `Executor.map`, it holds only a few results."""
    pending: collections.deque[Future[T]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for step in steps:
            pending.append(pool.submit(load, step))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
