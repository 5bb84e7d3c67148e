"""Where chunks run: in this process, in local processes, or on a Dask cluster."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Protocol

from circlecheck.campaign.job import Chunk, ChunkResult, Job
from circlecheck.oracle.errors import CirclecheckError, InputError
from circlecheck.pipeline.config import Config

#: Waits for a chunk, or gives ``None`` once told that the campaign is interrupted.
Pending = Callable[[Callable[[], bool]], ChunkResult | None]

_POLL_SECONDS = 0.2


class Pool(Protocol):
    @property
    def width(self) -> int:
        """How many chunks to keep in flight."""

    def submit(self, chunk: Chunk) -> Pending: ...

    def close(self) -> None: ...


class Inline:
    width = 1

    def __init__(self, job: Job) -> None:
        self._job = job

    def submit(self, chunk: Chunk) -> Pending:
        return lambda interrupted: self._job.run(chunk, interrupted)

    def close(self) -> None:
        self._job.close()


_here = threading.local()


def _run_here(config: Config, chunk: Chunk) -> ChunkResult:
    """Each thread of each process keeps its job, and so its workers, from one chunk to the next."""
    job = getattr(_here, "job", None)
    if job is None or job.config != config:
        if job:
            job.close()
        _here.job = None
        _here.job = job = Job(config)
    return job.run(chunk)


def _become_job_process() -> None:
    def leave_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=leave_with_parent, daemon=True).start()


class Processes:
    def __init__(self, config: Config, jobs: int) -> None:
        # Chunks are folded in order, so one that shrinks for long must not leave the other jobs idle.
        self.width = 8 * jobs
        self._config = config
        self._others = set(multiprocessing.active_children())
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._executor = ProcessPoolExecutor(jobs, context, _become_job_process)

    def submit(self, chunk: Chunk) -> Pending:
        lost = CirclecheckError("a job's process was killed, perhaps for lack of memory; go on with --resume")
        try:
            future = self._executor.submit(_run_here, self._config, chunk)
        except BrokenProcessPool:
            raise lost from None

        def result(interrupted: Callable[[], bool]) -> ChunkResult | None:
            while not wait([future], _POLL_SECONDS).done:
                if interrupted():
                    return None
            if isinstance(future.exception(), BrokenProcessPool):
                raise lost
            return future.result()

        return result

    def close(self) -> None:
        for process in set(multiprocessing.active_children()) - self._others:
            process.terminate()
        self._executor.shutdown()


class Dask:
    """The scheduler gives the chunks of a lost worker to another."""

    def __init__(self, config: Config, address: str, most_jobs: int | None) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
        try:
            self._client: Any = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError, RuntimeError):
            raise InputError(
                f"no Dask scheduler answers at {address}; start one with `dask scheduler`"
            ) from None
        self._config, self._most_jobs = config, most_jobs

    @property
    def width(self) -> int:
        return self._most_jobs or 4 * max(1, sum(self._client.nthreads().values()))

    def submit(self, chunk: Chunk) -> Pending:
        future = self._client.submit(_run_here, self._config, chunk, pure=False, priority=-chunk.start)

        def result(interrupted: Callable[[], bool]) -> ChunkResult | None:
            while not interrupted():
                try:
                    return future.result(_POLL_SECONDS)
                except TimeoutError:
                    continue
                except CirclecheckError:
                    raise
                except Exception as error:
                    raise CirclecheckError(
                        f"the cluster lost a chunk ({error}); go on with --resume"
                    ) from None
            return None

        return result

    def close(self) -> None:
        self._client.close()
