"""Judges each operator on the backend's own inputs to it, which stays tight at any depth."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from circlecheck.judging.outputs import OutputCheck, check_output
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.extract import Lookup, reference_lookups
from circlecheck.oracle.cases.trips import passed_through
from circlecheck.oracle.interpreter import Interpreter, Values
from circlecheck.oracle.ir import Array, Graph, Node, Tensor, shapes
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.passes.analysis import from_constants


@dataclass
class Step:
    node: Node
    outputs: list[OutputCheck]
    #: Why the oracle has no answer, if it has none.
    unevaluated: str | None = None

    @property
    def wrong(self) -> bool:
        return any(output.problem for output in self.outputs)

    def unjudged(self, why: str) -> Step:
        """The step with all its elements undetermined."""
        return Step(
            self.node, [OutputCheck(x.tensor, None, x.actual, 0, x.actual.size) for x in self.outputs], why
        )


def judge_steps(graph: Graph, actual: Mapping[Tensor, Array], settings: Settings) -> Iterator[Step]:
    """Judge each node in turn. ``actual`` holds the graph's inputs and whichever results the backend gave."""
    interpreter = Interpreter(settings)
    # Only what the backend did not give is carried as an interval.
    carried: Values = {}
    for node in graph.nodes:
        with np.errstate(all="ignore"):
            operands = {
                tensor: interpreter.load(tensor, actual[tensor]) if tensor not in carried else carried[tensor]
                for tensor in node.inputs
                if tensor is not None and (tensor in carried or _usable(tensor, actual))
            }
            results = interpreter.step(node, operands)
            checks = [
                check_output(t, results.get(t), actual[t], settings) for t in node.outputs if t in actual
            ]
        misshapen = {check.tensor for check in checks if check.problem in ("shape", "dtype")}
        carried.update({t: x for t, x in results.items() if t in misshapen or not _usable(t, actual)})
        yield Step(node, without_passed_through(checks, [node]), interpreter.unevaluated.get(node))


def without_passed_through(checks: list[OutputCheck], nodes: Sequence[Node]) -> list[OutputCheck]:
    """The checks, with no elements counted for what a loop or a branch only hands on, unless that is wrong."""
    handed_on = {tensor for node in nodes for tensor in passed_through(node)}
    return [
        replace(check, judged=0, undetermined=0, by_spread=0)
        if check.tensor in handed_on and not check.problem
        else check
        for check in checks
    ]


def _usable(tensor: Tensor, actual: Mapping[Tensor, Array]) -> bool:
    array = actual.get(tensor)
    return (
        array is not None and array.dtype == tensor.dtype.numpy and shapes.refines(array.shape, tensor.shape)
    )


def lookup_with_constants(graph: Graph, actual: Mapping[Tensor, Array]) -> Lookup:
    """The backend's own values, and the oracle's for what is computed from constants."""
    hidden = from_constants(graph)
    nodes = [node for node in graph.nodes if not hidden.isdisjoint(node.outputs)]
    (folded,) = reference_lookups(Case.of(Graph([], [], nodes), []))

    def lookup(tensor: Tensor) -> Array | None:
        if tensor in hidden:
            return folded(tensor)
        if not _usable(tensor, actual):
            return None
        # An unwritten result may hold bytes other than 0 and 1, for which the next operator is not to blame.
        array = actual[tensor]
        return np.asarray(array.view(np.uint8) != 0) if array.dtype == bool else array

    return lookup
