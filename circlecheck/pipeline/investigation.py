"""Takes a new fault from its core to a finding."""

from __future__ import annotations

import time
from dataclasses import replace

from circlecheck.backends.contract import ALGORITHMS
from circlecheck.findings.folder import Finding
from circlecheck.findings.record import Origin
from circlecheck.findings.write_up import write_up
from circlecheck.judging.symptom import family, symptom
from circlecheck.judging.verdicts import CaseResult, judge_case
from circlecheck.ledger import Ledger
from circlecheck.oracle.cases.case import Case
from circlecheck.pipeline.triage import is_indivisible
from circlecheck.shrinking.isolate import find_core
from circlecheck.shrinking.shrinker import Shrunk, shrink
from circlecheck.targets.export_check import export_problem
from circlecheck.targets.target import Target

_RERUNS = 3


class _CannotGoOn(Exception):
    pass


def investigate(target: Target, ledger: Ledger, core: CaseResult, origin: Origin, deadline: float) -> Finding:
    """Shrink a core, run it again to tell stable from flaky, and write it up."""
    if not target.can_rerun:
        return write_up(target, core, origin=origin, reason=_algorithm_remark(target, core))
    if is_indivisible(core):
        return write_up(target, core, stable=is_stable(target, core), origin=origin)
    try:
        shrunk = _shrink(target, ledger, core, deadline)
    except _CannotGoOn as stop:
        return write_up(target, core, origin=origin, reason=f"It is not shrunk, since {stop}.")
    if shrunk.result is not core and export_problem(target, shrunk.result.case):
        shrunk = replace(shrunk, result=core)
    stable = is_stable(target, shrunk.result)
    if core.verdict == "timeout" and not stable:
        # Under the short time limit of the shrinker, a slow variant passed for one that hangs.
        shrunk, stable = replace(shrunk, result=core), is_stable(target, core)
    # Shrinking hides how small the error was beside the terms, so the case as it was met decides too.
    reason = _algorithm_remark(target, core) and _algorithm_remark(target, shrunk.result)
    return write_up(
        target,
        shrunk.result,
        needs=shrunk.needs,
        siblings=shrunk.siblings,
        shrunk=True,
        stable=stable,
        origin=origin,
        reason=reason,
    )


def _algorithm_remark(target: Target, failure: CaseResult) -> str:
    """A remark, if a sound algorithm that the backend has not declared could make an error of this size."""
    if failure.verdict != "mismatch" or len(failure.case.calls) > 1 or not failure.outputs:
        return ""
    actual = [[output.actual for output in failure.outputs]]
    if not judge_case(failure.case, actual, target.settings).failed:
        return ""  # it is a converter's, and judged otherwise
    declared = {name: replace(target.settings, algorithms=frozenset({name})) for name in ALGORITHMS}
    # A bound so wide that it determines nothing would fit any error.
    fitting = [
        name for name in declared if judge_case(failure.case, actual, declared[name]).verdict == "pass"
    ]
    if not fitting:
        return ""
    return (
        f"An error this small is sound for {' or '.join(fitting)} convolutions. If the backend uses them, "
        f'declare algorithms = {{"{fitting[-1]}"}}.'
    )


def is_stable(target: Target, failure: CaseResult) -> bool:
    """Whether a case fails in the same way on every rerun."""
    count = 1 if failure.verdict == "timeout" else _RERUNS
    reruns = [target.check(failure.case, full_timeout=True) for _ in range(count)]
    return all(family(symptom(rerun)) == family(symptom(failure)) for rerun in reruns)


def _shrink(target: Target, ledger: Ledger, core: CaseResult, deadline: float) -> Shrunk:
    def check(case: Case) -> CaseResult:
        if target.lost or time.time() > deadline:
            raise _CannotGoOn("the backend no longer starts" if target.lost else "the time was up")
        return target.check(case)

    def is_new(result: CaseResult) -> bool:
        return not ledger.explain(result)

    shrunk = shrink(check, core, is_new)
    nodes = shrunk.result.case.graph.nodes
    if len(nodes) > 1 and core.verdict != "timeout":
        # Shrinking may have left an operator with nothing to do.
        fewer = find_core(target, shrunk.result).result
        if len(fewer.case.graph.nodes) < len(nodes) and is_new(fewer):
            return shrink(check, fewer, is_new)
    return shrunk
