"""Runs evaluations of a large model side by side. NumPy and the compiled kernels let go of Python's lock."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from circlecheck.oracle.progress import on_step

_T = TypeVar("_T")
#: Each thread holds a layer's intervals.
_MOST_THREADS = 4
_SWITCH_SECONDS = 2e-4


@contextlib.contextmanager
def started(tasks: Sequence[Callable[[], _T]], *, threaded: bool) -> Iterator[Callable[[], list[_T]]]:
    """Gives a function that waits for the tasks' results; if not ``threaded``, it runs them itself.

    On leaving, a task that still runs is stopped after its present node.
    """
    if not threaded:
        yield lambda: [task() for task in tasks]
        return
    leaving, listener = threading.Event(), on_step.get()

    def step() -> None:
        if leaving.is_set():
            raise CancelledError
        if listener:
            listener()

    def run(task: Callable[[], _T]) -> _T:
        on_step.set(step)
        with np.errstate(all="ignore"):
            return task()

    count = min(os.cpu_count() or 1, _MOST_THREADS)
    with threadpool_limits(1, "blas"), _switching_often(), ThreadPoolExecutor(count) as pool:
        try:
            futures = [pool.submit(run, task) for task in tasks]
            yield lambda: [future.result() for future in futures]
        finally:
            leaving.set()


@contextlib.contextmanager
def _switching_often() -> Iterator[None]:
    """A thread that is back from a kernel or a socket would wait 5 ms for Python's lock, with its core idle."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
