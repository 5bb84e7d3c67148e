"""Finds the shortest stretch of a model that still fails, where the whole is wrong and every step is right."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence

from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.extract import Cutter, Lookup
from circlecheck.oracle.ir import Graph, Node
from circlecheck.targets.target import Target


def failing_stretches(
    target: Target, graph: Graph, lookup: Lookup, without: Collection[Node] = ()
) -> Iterator[CaseResult]:
    """The shortest failing stretch of each run of consecutive nodes that has none of those ``without``."""
    cutter = Cutter(graph)
    for left_out, run in itertools.groupby(cutter.steps(), lambda node: node in without):
        if not left_out and (failure := _shortest(target, cutter, lookup, list(run))):
            yield failure


def _shortest(target: Target, cutter: Cutter, lookup: Lookup, nodes: list[Node]) -> CaseResult | None:
    """Cut from both ends, in steps that halve, for as long as the rest fails."""

    def failure_of(stretch: Sequence[Node]) -> CaseResult | None:
        part = cutter.part(stretch, lookup)
        result = target.check(part.again(by_spread=True), full_timeout=True) if part else None
        return result if result and result.verdict == "mismatch" else None

    best, step = failure_of(nodes), len(nodes) // 2
    while best and step:
        for rest in nodes[:-step], nodes[step:]:
            if rest and (failure := failure_of(rest)):
                best, nodes = failure, rest
                break
        else:
            step //= 2
    return best
