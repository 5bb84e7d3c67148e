"""Finds the fewest operators of a failing case that still fail."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from circlecheck.judging.steps import lookup_with_constants
from circlecheck.judging.symptom import family, symptom
from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.bodies import subgraph_cases
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.extract import Lookup, extract, reference_lookups, single_calls, with_outputs
from circlecheck.oracle.cases.parts import exposed
from circlecheck.oracle.formats import read_model
from circlecheck.oracle.formats.registry import encode, is_converted
from circlecheck.oracle.ir import Graph, Node
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.oracle.passes.analysis import ancestors, from_constants
from circlecheck.targets.target import Target

#: Runs that one search may spend; a real model's would otherwise be quadratic in its size.
_RUNS = 120
_RUNS_AFTER_TIMEOUT = 12
#: Up to so many calls are each tried alone. More are bisected first.
_FEW_CALLS = 3


@dataclass
class Core:
    """The part of a case that fails, and the nodes of the case that it stands for."""

    result: CaseResult
    nodes: list[Node]


def find_core(target: Target, failure: CaseResult) -> Core:
    """Cut a failure down to the fewest calls and operators, and then look inside those that are left."""
    search = _Search(target, _Search(target, failure).with_few_calls())
    case = search.best.case
    if len(case.calls) > 1 or case.calls[0].signature:
        search.adopt_any(single_calls(case)[-_FEW_CALLS:])
    if len(search.best.case.entries()) > 1 or search.best.case.calls[0].signature:
        return Core(search.best, [node for graph in case.entries() for node in graph.nodes])
    nodes = search.fewest_nodes()
    if len(search.best.case.calls) > 1:
        # The state that gave a later call its operands may have been cut away.
        search.adopt_any(single_calls(search.best.case)[-_FEW_CALLS:])
    for case in _insides(search.best.case, nodes, target.info.format):
        if (inner := target.check(case)).failed:
            return Core(find_core(target, inner).result, nodes)
    return Core(search.best, nodes)


def _insides(case: Case, nodes: Sequence[Node], format: str) -> Iterator[Case]:
    """The operators that a file holds in place of some nodes, and the nodes' subgraphs, as cases."""
    if any(traits_of(node.op).is_expanded for node in nodes) and not is_converted(case, format):
        yield Case(read_model(encode(case, format)), case.calls)
    if any(node.subgraphs() for node in nodes):
        yield from subgraph_cases(case)


class _Search:
    def __init__(self, target: Target, failure: CaseResult) -> None:
        self.target, self.best = target, failure
        self.family = family(symptom(failure))
        self.runs_left = _RUNS_AFTER_TIMEOUT if failure.verdict == "timeout" else _RUNS

    def adopt(self, case: Case | None, *, any_failure: bool = False) -> bool:
        """Make a case the best so far, if it fails in the same family of symptoms."""
        if case is None or self.runs_left <= 0:
            return False
        self.runs_left -= 1
        result = self.target.check(case)
        if not result.failed or not (any_failure or family(symptom(result)) == self.family):
            return False
        self.best = result
        return True

    def adopt_any(self, cases: Sequence[Case | None]) -> bool:
        return any(self.adopt(case) for case in cases)

    def with_few_calls(self) -> CaseResult:
        """Cut off the calls after the first that fails, and then as many before it as can go."""
        model, calls = self.best.case.model, self.best.case.calls
        if len(calls) <= _FEW_CALLS:
            return self.best
        passing, failing = 0, len(calls)
        while failing - passing > 1:
            middle = (passing + failing) // 2
            if self.adopt(Case(model, calls[:middle])):
                failing = middle
            else:
                passing = middle
        kept = 1
        while kept < failing and not self.adopt(Case(model, calls[failing - kept : failing])):
            kept *= 2
        return self.best

    def fewest_nodes(self) -> list[Node]:
        """Cut operators away from the best case, and return those of its nodes that remain."""
        case = self.best.case
        graph = case.graph
        if len(graph.nodes) <= 1:
            return list(graph.nodes)
        lookups = reference_lookups(case)
        wrong = [output.tensor for output in self.best.wrong_outputs[:1]]
        suspects = ancestors(graph, wrong) if wrong else graph.nodes
        # Most faults are one operator's. Whatever it does wrong alone is a fault in its own right.
        for node in suspects[-_RUNS // 2 :]:
            if self.adopt(extract(graph, [node], lookups), any_failure=True):
                return [node]
        nodes = list(graph.nodes)
        if len(suspects) < len(nodes) and self.adopt(extract(graph, suspects, lookups)):
            nodes = list(suspects)
        nodes = self._cut_away(nodes, lookups, graph)
        self._fewest_outputs()
        if self._wrong_earlier():
            self.family = family(symptom(self.best))
            self.fewest_nodes()
        else:
            self._alone_on_own_values()
        remaining = {tensor for node in self.best.case.graph.nodes for tensor in node.outputs}
        return [node for node in nodes if not node.outputs or not remaining.isdisjoint(node.outputs)]

    def _cut_away(self, nodes: list[Node], lookups: Sequence[Lookup], graph: Graph) -> list[Node]:
        """Delta debugging: drop runs of nodes, halving their length down to single ones."""
        step = max(1, len(nodes) // 2)
        while step and len(nodes) > 1:
            start, before = 0, len(nodes)
            while start < len(nodes) and len(nodes) > step:
                rest = nodes[:start] + nodes[start + step :]
                if self.adopt(extract(graph, rest, lookups)):
                    nodes = rest
                else:
                    start += step
            if step > 1 or len(nodes) == before:
                step //= 2
        return nodes

    def _wrong_earlier(self) -> bool:
        """Look for a failure in the middle of the case. Later operators may only be victims of a wrong rewrite."""
        case = self.best.case
        hidden = from_constants(case.graph) | set(case.graph.outputs)
        for node in case.graph.nodes[1:-1]:
            results = [
                t for t in node.outputs if t not in hidden and t.dtype.is_numeric and t.dtype.bits >= 8
            ]
            if results and self.adopt(with_outputs(case, results), any_failure=True):
                return True
        return False

    def _alone_on_own_values(self) -> bool:
        """Try each operator alone on the backend's own operands: it may pass on the reference, a rounding away."""
        case = self.best.case
        graph = case.graph
        if len(graph.nodes) == 1 or len(case.calls) > 1 or self.best.verdict != "mismatch":
            return False
        opened = exposed(case)
        outcome = self.target.execute(opened)
        if outcome.status != "ok" or len(outcome.outputs[0]) != len(opened.graph.outputs):
            return False
        actual = dict(
            zip([*graph.inputs, *opened.graph.outputs], [*case.inputs, *outcome.outputs[0]], strict=True)
        )
        lookups = [lookup_with_constants(graph, actual)]
        return self.adopt_any([extract(graph, [node], lookups) for node in graph.nodes[1:]])

    def _fewest_outputs(self) -> None:
        for dropped in list(self.best.case.graph.outputs):
            case = self.best.case
            others = [tensor for tensor in case.graph.outputs if tensor is not dropped]
            if others and len(others) < len(case.graph.outputs):
                self.adopt(with_outputs(case, others))
