"""Lifts the bodies and branches of control flow out as cases of their own."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.extract import extract, reference_lookups
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Graph, Model, Node
from circlecheck.oracle.ir.rewrite import substitute
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.oracle.passes.legalization import legalize_node


class _Recorder(Interpreter):
    """Notes what the outermost subgraphs are given."""

    def __init__(self) -> None:
        super().__init__()
        self.entered: dict[Graph, list[Sequence[Interval]]] = {}

    def run_subgraph(self, graph: Graph, inputs: Sequence[Interval]) -> list[Interval]:
        if self._depth == 0 and len(trips := self.entered.setdefault(graph, [])) < 8:
            trips.append(inputs)
        return super().run_subgraph(graph, inputs)


def subgraph_cases(case: Case) -> Iterator[Case]:
    """The bodies of a case's control flow as cases, with the values of their first trips; then, unrolled."""
    recorder = _Recorder()
    values = recorder.run(case.graph, case.inputs)
    # Runtimes prepare every branch and body, taken or not.
    for node in case.graph.nodes:
        operands_of = traits_of(node.op).subgraph_operands
        if operands_of is None:
            continue
        for graph in node.subgraphs():
            given = [tensor and recorder.read(tensor, values) for tensor in operands_of(node, graph)]
            if graph not in recorder.entered and all(given):
                recorder.entered[graph] = [given]  # type: ignore[list-item]
    for graph, trips in recorder.entered.items():
        for intervals in trips:
            arrays = [
                acceptance.stored_value(x, t.dtype) for t, x in zip(graph.inputs, intervals, strict=True)
            ]
            body = Case.of(graph, [np.asarray(array) for array in arrays])
            feedable = all(tensor.dtype.is_numeric for tensor in graph.inputs)
            if feedable and (lifted := extract(graph, graph.nodes, reference_lookups(body))):
                yield lifted
                if inlined := _with_constants(lifted, case.graph):
                    yield inlined
    if any(map(_is_unrolled, case.graph.nodes)):
        with contextlib.suppress(NotExportable):
            yield _without_iterators(case)


def _is_unrolled(node: Node) -> bool:
    traits = traits_of(node.op)
    return traits.is_loop and traits.is_expanded


def _without_iterators(case: Case) -> Case:
    """A case as a backend is given it: the trips of an unrolled iterator meet in one graph."""
    graph, nodes = case.graph, []
    for node in graph.nodes:
        nodes += legalize_node(node) if _is_unrolled(node) else [node]
    return Case(Model(Graph(graph.inputs, graph.outputs, nodes)), case.calls)


def _with_constants(body: Case, outer: Graph) -> Case | None:
    """A body as an optimiser sees it once inlined: what the outer graph passes as a constant is one."""
    passed = [t.data for node in outer.nodes for t in node.inputs if t is not None and t.data is not None]
    feeds = dict(zip(body.graph.inputs, body.inputs, strict=True))
    fixed = {
        tensor: replace(tensor, shape=array.shape, data=array)
        for tensor, array in feeds.items()
        if any(data.dtype == array.dtype and np.array_equal(data, array) for data in passed)
    }
    if not fixed:
        return None
    nodes = substitute(body.graph, fixed).nodes
    inputs = [tensor for tensor in feeds if tensor not in fixed]
    return Case.of(Graph(inputs, body.graph.outputs, nodes), [feeds[tensor] for tensor in inputs])
