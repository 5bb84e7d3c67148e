"""Where chunks run: in this process, in local processes, or on a Dask cluster."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import uuid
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


#: The jobs that wait in this process for their next chunk, by the run that they belong to.
_idle: dict[str, list[Job]] = {}


def _run_here(run: str, config: Config, chunk: Chunk) -> ChunkResult:
    """A job keeps its workers from one chunk to the next, but not for another run: the build may have changed."""
    idle = _idle.setdefault(run, [])
    try:
        job = idle.pop()
    except IndexError:
        job = Job(config)
    try:
        return job.run(chunk)
    finally:
        idle.append(job)
        if run not in _idle:
            job.close()


def _close_jobs(run: str) -> None:
    for job in _idle.pop(run, ()):
        job.close()


def _become_job_process() -> None:
    def leave_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    # A signal to the whole process group is the coordinator's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, frame: None)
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
            future = self._executor.submit(_run_here, "local", self._config, chunk)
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
            process.kill()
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
        self._config, self._most_jobs, self._run = config, most_jobs, uuid.uuid4().hex

    @property
    def width(self) -> int:
        return self._most_jobs or 4 * max(1, sum(self._client.nthreads().values()))

    def submit(self, chunk: Chunk) -> Pending:
        future = self._client.submit(
            _run_here, self._run, self._config, chunk, pure=False, priority=-chunk.start
        )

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
        with contextlib.suppress(OSError):  # the cluster may be gone
            self._client.run(_close_jobs, self._run, on_error="ignore")
        self._client.close()
