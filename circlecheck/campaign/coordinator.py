"""Hands out a campaign's chunks and folds their results in order."""

from __future__ import annotations

import contextlib
import math
import time
from collections import deque
from collections.abc import Callable

from circlecheck.campaign.job import Chunk, Job
from circlecheck.campaign.pools import Dask, Inline, Pending, Pool, Processes
from circlecheck.campaign.state import State
from circlecheck.campaign.steering import CHUNK_CASES
from circlecheck.findings.folder import Finding
from circlecheck.oracle.files import ensure_writable

_SAVE_SECONDS = 15.0


def run_campaign(
    state: State,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[list[Finding]], None] = lambda findings: None,
    interrupted: Callable[[], bool] = lambda: False,
) -> None:
    """Run until the state's limits are reached. It is saved as it goes and at the end."""
    ensure_writable(state.out)
    summary = state.summary
    started = time.time() - summary.seconds
    deadline = started + (state.seconds or math.inf)
    limit = math.inf if state.cases is None else state.cases
    pending: deque[tuple[Chunk, Pending]] = deque()
    with contextlib.ExitStack() as ending:
        pool = ending.enter_context(contextlib.closing(_open_pool(state, jobs, scheduler)))
        state.begin()
        ending.callback(state.save)
        handed_out, saved = summary.cases, time.time()
        while not interrupted():
            while handed_out < limit and len(pending) < pool.width:
                number = handed_out // CHUNK_CASES
                if (steering := state.steering_for(number)) is None:
                    break
                chunk = Chunk(handed_out, int(min((number + 1) * CHUNK_CASES, limit)), steering, deadline)
                pending.append((chunk, pool.submit(chunk)))
                handed_out = chunk.stop
            if not pending:
                break
            chunk, wait = pending.popleft()
            if (result := wait(interrupted)) is None:
                break
            new_findings = state.fold(result)
            summary.seconds = time.time() - started
            if new_findings or time.time() - saved > _SAVE_SECONDS:
                state.save()
                saved = time.time()
            progress(new_findings)
            # Cases count only without gaps, so that a resumed campaign equals one that was never stopped.
            if summary.cases < chunk.stop or any(tally.lost for tally in summary.backends.values()):
                break


def _open_pool(state: State, jobs: int, scheduler: str | None) -> Pool:
    """Start where the chunks will run. One job starts here in any event, so that a bad backend fails at once."""
    job = Job(state.config)
    state.config = job.config
    infos = {label: target.info for label, target in job.targets.by_label.items()}
    state.adopt(job.empty_summary())
    most = min((info.max_jobs for info in infos.values() if info.max_jobs), default=None)
    jobs = min(jobs, most or jobs)
    if jobs == 1 and scheduler is None:
        return Inline(job)
    job.close()
    return Dask(state.config, scheduler, most) if scheduler else Processes(state.config, jobs)
