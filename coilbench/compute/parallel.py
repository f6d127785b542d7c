"""Work spread over threads.

The inner loops release the GIL, so threads share the data and still use every core. Work is
always cut into the same pieces, which keeps results independent of the number of threads.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import cv2
import joblib
from threadpoolctl import threadpool_limits
from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger(__name__)


def core_count(n_jobs: int | None) -> int:
    """`n_jobs`, or for None or -1 the cores that this process may use."""
    return joblib.cpu_count() if n_jobs is None or n_jobs < 1 else n_jobs


def progress(label: str | None, total: int) -> tqdm:
    """A progress bar that shows on a terminal, where coilbench's log is at INFO."""
    shown = label is not None and log.isEnabledFor(logging.INFO)
    return tqdm(desc=label, total=total, leave=False, delay=1, disable=None if shown else True)


def thread_map(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    label: str | None = None,
) -> list[Result]:
    """`[work(item) for item in items]` on `n_jobs` threads; an error stops the rest."""
    workers = min(core_count(n_jobs), len(items))
    results = []
    with progress(label, len(items)) as bar:
        for result in map(work, items) if workers <= 1 else _ahead(work, items, workers):
            results.append(result)
            bar.update()
    return results


def _ahead(work: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[Result]:
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 8 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class Memo:
    """A function's results by its arguments; threads that want the same one compute it once."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._lock = function, threading.Lock()
        self._results: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        with self._lock:
            if arguments not in self._results:
                self._results[arguments] = self._function(*arguments)
            return self._results[arguments]


class LazyMap(Sequence[Result]):
    """`[function(item) for item in items]`, where each element is computed whenever it is read."""

    def __init__(self, function: Callable[[Any], Result], items: Sequence[Any]) -> None:
        self._function, self._items = function, items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return LazyMap(self._function, self._items[index])
        return self._function(self._items[index])


def chunks(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """Consecutive slices of at most `size` items."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def evenly_spaced(items: Sequence[Item], most: int) -> list[Item]:
    """At most `most` of the items, spread over them all."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


class ThreadLimit:
    """Holds a library to one thread, from the first caller's entry until the last one leaves.

    limit : sets the limit, and returns a function that restores what was before
    """

    def __init__(self, limit: Callable[[], Callable[[], object]]) -> None:
        self._limit, self._lock, self._callers = limit, threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._restore = self._limit()
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._restore()


@ThreadLimit
def _one_opencv_thread() -> Callable[[], object]:
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    return lambda: cv2.setNumThreads(before)


_blas = threading.Lock()


@contextmanager
def one_thread_libraries() -> Iterator[None]:
    """Hold BLAS and OpenCV to one thread each, so that `n_jobs` alone sets the load.

    Only the thread that set BLAS's limit can lift it, so callers that come meanwhile leave it be.
    """
    with _one_opencv_thread, ExitStack() as stack:
        if _blas.acquire(blocking=False):
            stack.callback(_blas.release)
            stack.enter_context(threadpool_limits(1))
        yield
