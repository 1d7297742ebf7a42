"""Threads. BLAS is held to one, as patches are too small to gain from more, and lose threefold."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from pdesolve.deadline import check_time

Job = TypeVar("Job")


class _Limit:
    """Counts its holders, so that solves on several threads restore the user's setting once."""

    def __init__(self) -> None:
        self.controller = ThreadpoolController().select(user_api="blas")
        self.lock, self.holders = Lock(), 0
        self.original: list[int] = []

    def set(self, counts: list[int]) -> None:
        for library, count in zip(self.controller.lib_controllers, counts):
            # After a fork, any such call makes OpenBLAS start its threads again, and they spin.
            if library.get_num_threads() != count:
                library.set_num_threads(count)


@cache
def _limit() -> _Limit:
    return _Limit()


@contextmanager
def one_thread() -> Iterator[None]:
    limit = _limit()
    with limit.lock:
        if not limit.holders:
            limit.original = [each.get_num_threads() for each in limit.controller.lib_controllers]
            limit.set([1] * len(limit.original))
        limit.holders += 1
    try:
        yield
    finally:
        with limit.lock:
            limit.holders -= 1
            if not limit.holders:
                limit.set(limit.original)


@contextmanager
def threads_for(operations: float) -> Iterator[None]:
    """Inside `one_thread`, give the threads back to a LAPACK call that is large enough."""
    limit = _limit()
    large = operations > 2e8 and limit.holders == 1
    if large:
        limit.set(limit.original)
    try:
        yield
    finally:
        if large:
            limit.set([1] * len(limit.original))


def on_all_cores(work: Callable[[Job], None], jobs: Sequence[Job], pays: bool = True) -> None:
    """Run jobs that spend their time in NumPy: on as many threads as BLAS had, if that `pays`."""

    def run(own: Sequence[Job]) -> None:
        for job in own:
            check_time()
            work(job)

    with one_thread():
        workers = min(len(jobs), max(_limit().original, default=1))
        if workers < 2 or not pays:
            run(jobs)
            return
        with ThreadPoolExecutor(workers) as pool:
            # Each takes the deadline and NumPy's error settings along.
            started = [
                pool.submit(copy_context().run, run, jobs[i::workers]) for i in range(workers)
            ]
            for each in started:
                each.result()
