"""Reproduces a crash or a hang that does not happen in a fresh process, from what the process had run."""

from __future__ import annotations

from collections.abc import Sequence

from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.case import Case
from circlecheck.targets.target import Target

#: The replays that one search may spend. Each that hangs takes a time limit.
_REPLAYS = 24


def with_history(target: Target, failure: CaseResult) -> CaseResult | None:
    """The same failure, as a case with few ``earlier`` ones; ``None`` if the process's history does not cause it."""
    case, history = failure.case, target.history(failure.case).cases

    def after(earlier: Sequence[Case], *, full_timeout: bool = False) -> CaseResult | None:
        result = target.check(case.again(earlier=tuple(earlier)), full_timeout=full_timeout)
        return result if result.verdict == failure.verdict else None

    if not history or (best := after(history, full_timeout=True)) is None:
        return None
    # What counts or leaks does so with any model, and one model makes the smaller finding.
    repeated = Case(case.model, case.calls)
    best = after([repeated] * len(history)) or best
    step, start = max(1, len(history) // 2), 0
    for _ in range(_REPLAYS):
        earlier = best.case.earlier
        if start >= len(earlier) or (start and earlier[0] is repeated):
            step, start = step // 2, 0
        if not step:
            break
        rest = earlier[:start] + earlier[start + step :]
        if rest and (shorter := after(rest)):
            best = shorter
        else:
            start += step
    return best
