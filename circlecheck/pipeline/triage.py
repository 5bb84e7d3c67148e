"""Splits a failure into its cores, and finds the node behind a refusal."""

from __future__ import annotations

from collections.abc import Iterator

from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.extract import extract, reference_lookups
from circlecheck.oracle.ir import Node
from circlecheck.oracle.passes.analysis import ancestors
from circlecheck.shrinking.isolate import Core, find_core
from circlecheck.targets.target import Target

_MAX_CORES = 8


def cores(target: Target, failure: CaseResult) -> Iterator[Core]:
    """Each core of a failure. It is cut out and the rest is run again, so that no fault hides behind another."""
    if not target.can_rerun or is_indivisible(failure):
        yield Core(failure, suspects(failure))
        return
    for _ in range(_MAX_CORES):
        core = find_core(target, failure)
        yield core
        case = failure.case
        rest = [node for node in case.graph.nodes if node not in core.nodes]
        if len(case.entries()) > 1 or not 0 < len(rest) < len(case.graph.nodes):
            return
        remainder = extract(case.graph, rest, reference_lookups(case))
        if remainder is None or not (failure := target.check(remainder)).failed:
            return


def is_indivisible(failure: CaseResult) -> bool:
    """Whether a failure needs its earlier cases or the sampled spread, neither of which its parts would have."""
    return bool(failure.case.earlier) or (failure.case.by_spread and failure.verdict == "mismatch")


def suspects(failure: CaseResult) -> list[Node]:
    """The nodes that a failure's wrong outputs depend on; all of them if it has no outputs."""
    graph, wrong = failure.case.graph, [output.tensor for output in failure.wrong_outputs]
    return ancestors(graph, wrong) if wrong else graph.nodes


def first_refused(target: Target, refusal: CaseResult) -> CaseResult | None:
    """The first node of an unsupported case that is refused on its own, as a case."""
    case = refusal.case
    if len(case.entries()) > 1:
        return None
    if len(case.graph.nodes) == len(case.calls) == 1:
        return refusal
    if not target.can_rerun:
        return None
    lookups = reference_lookups(case)[:1]
    for node in case.graph.nodes:
        alone = extract(case.graph, [node], lookups)
        if alone and (result := target.check(alone)).verdict == "unsupported":
            return result
    return None
