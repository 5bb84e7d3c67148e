"""The bodies and branches of a real model, as cases fed with the state of early and late trips."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.extract import Lookup, extract
from circlecheck.oracle.cases.points import PointInterpreter
from circlecheck.oracle.interpreter import Values
from circlecheck.oracle.ir import Array, Graph, Node, Tensor
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.oracle.passes.analysis import ancestors

#: So many of a body's first trips are kept, and as many of its last. The very first state is mostly zeros.
_TRIPS_AT_EACH_END = 2


class Body(NamedTuple):
    """One trip through a subgraph."""

    graph: Graph
    #: ``None`` if the subgraph was not entered, or takes what cannot be fed, such as a resource.
    case: Case | None
    entered: bool = True


def has_bodies(node: Node) -> bool:
    traits = traits_of(node.op)
    return traits.is_control_flow or traits.is_loop


def bodies(outer: Graph, node: Node, lookup: Lookup) -> Iterator[Body]:
    """Some trips through each subgraph of one of a graph's nodes, whose operands are looked up."""
    recorder = _TripRecorder()
    with np.errstate(all="ignore"):
        recorder.step(node, _operands(outer, node, lookup))
    for graph in dict.fromkeys(node.subgraphs()):
        trips = [*recorder.first[graph], *recorder.last[graph]]
        if not graph.nodes:
            continue
        if not trips:
            yield Body(graph, None, entered=False)
        for intervals in trips:
            yield Body(graph, _trip(graph, dict(zip(graph.inputs, intervals, strict=True))))


class StandIn:
    """Evaluates nodes on operands that are looked up. It keeps the sequences, which cannot be."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._machine = lookup, PointInterpreter()
        self._sequences: Values = {}

    def operands(self, node: Node) -> Values:
        tensors = [tensor for tensor in node.inputs if tensor and not tensor.dtype.element]
        found = {t: self._machine.load(t, x) for t in tensors if (x := self._lookup(t)) is not None}
        return found | {t: self._sequences[t] for t in node.inputs if t and t in self._sequences}

    def results(self, node: Node) -> dict[Tensor, Array]:
        """The reference values of those of a node's results that are tensors."""
        with np.errstate(all="ignore"):
            results = self._machine.step(node, self.operands(node))
        self._sequences.update({tensor: x for tensor, x in results.items() if tensor.dtype.element})
        return _arrays(results)


def _arrays(values: Values) -> dict[Tensor, Array]:
    return {
        t: np.asarray(acceptance.stored_value(x, t.dtype)) for t, x in values.items() if t.dtype.is_numeric
    }


def _has_sequence(tensors: Iterable[Tensor | None]) -> bool:
    return any(tensor and tensor.dtype.element for tensor in tensors)


def _operands(graph: Graph, node: Node, lookup: Lookup) -> Values:
    """Sequences are made again from the tensors that went into them."""
    stand_in = StandIn(lookup)
    for maker in ancestors(graph, [tensor for tensor in node.inputs if tensor and tensor.dtype.element]):
        if _has_sequence(maker.outputs):
            stand_in.results(maker)
    return stand_in.operands(node)


def _trip(graph: Graph, values: Values) -> Case | None:
    """A body as a case. If it is given a sequence, which cannot be fed, only its nodes on tensors are kept."""
    nodes = graph.nodes
    if _has_sequence(graph.inputs):
        machine = PointInterpreter()
        with np.errstate(all="ignore"):
            for node in nodes:
                values.update(machine.step(node, values))
        nodes = [node for node in nodes if not _has_sequence((*node.inputs, *node.outputs))]
    return extract(graph, nodes, [_arrays(values).get])


def passed_through(node: Node) -> set[Tensor]:
    """The results of a loop or a branch that every body hands on as it got them."""
    if not has_bodies(node):
        return set()
    condition = node.options.get(traits_of(node.op).loop_condition or "")
    graphs = [g for g in node.subgraphs() if g is not condition and len(g.outputs) == len(node.outputs)]
    return {
        tensor
        for index, tensor in enumerate(node.outputs)
        if graphs and all(graph.outputs[index] in graph.inputs for graph in graphs)
    }


class _TripRecorder(PointInterpreter):
    """Notes what the outermost subgraphs are given."""

    def __init__(self) -> None:
        super().__init__()
        self.first: dict[Graph, list[Sequence[Interval]]] = defaultdict(list)
        self.last: dict[Graph, deque[Sequence[Interval]]] = defaultdict(
            lambda: deque(maxlen=_TRIPS_AT_EACH_END)
        )

    def run_subgraph(self, graph: Graph, inputs: Sequence[Interval]) -> list[Interval]:
        if self._depth == 0:
            kept = self.first if len(self.first[graph]) < _TRIPS_AT_EACH_END else self.last
            kept[graph].append(inputs)
        return super().run_subgraph(graph, inputs)
