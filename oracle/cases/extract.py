"""Cuts smaller cases out of a case."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.ir import Array, Graph, Model, Node, Tensor, shapes
from circlecheck.oracle.ir.rewrite import substitute_node
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.passes.analysis import ancestors, from_constants, spare_results

#: A tensor's contents in one call, if they are known.
Lookup = Callable[[Tensor], Array | None]


def reference_lookups(case: Case) -> list[Lookup]:
    """The oracle's reference values, for each call of a case."""
    graphs = [case.model.entry(call.signature) for call in case.calls]
    return [
        functools.partial(_value_of, dict(zip(graph.inputs, call.inputs, strict=True)), intervals)
        for graph, call, intervals in zip(graphs, case.calls, expect(case).values, strict=True)
    ]


def _value_of(
    inputs: Mapping[Tensor, Array], intervals: Mapping[Tensor, Interval], tensor: Tensor
) -> Array | None:
    if tensor in inputs:
        return inputs[tensor]
    if tensor in intervals:
        return acceptance.stored_value(intervals[tensor], tensor.dtype)
    return None


def extract(graph: Graph, nodes: Sequence[Node], lookups: Sequence[Lookup]) -> Case | None:
    """Some of a graph's nodes as a case, fed with what the others gave them. ``None`` if that cannot be fed.

    What was computed from constants becomes a constant, since backends treat weights apart.
    """
    return Cutter(graph).extract(nodes, lookups)


class Cutter:
    """Looks at a graph once, so that each part then costs only as much as its own nodes."""

    def __init__(self, graph: Graph) -> None:
        self._constant, self._spare = from_constants(graph), spare_results(graph)
        self._places = {node: index for index, node in enumerate(graph.nodes)}
        self._producers = {tensor: node for node in graph.nodes for tensor in node.outputs}
        self._written, self._outputs = {*graph.inputs, *self._producers}, set(graph.outputs)
        self._readers: dict[Tensor | None, list[Node]] = {}
        for node in graph.nodes:
            for tensor in node.inputs:
                self._readers.setdefault(tensor, []).append(node)

    def steps(self) -> list[Node]:
        """The nodes that do more than unpack constants, in order."""
        return [node for node in self._places if self._constant.isdisjoint(node.outputs)]

    def with_weights(self, nodes: Sequence[Node]) -> list[Node]:
        """Some nodes in order, with those that unpack their constants: a backend may fuse the two."""
        kept, pending = set(nodes), list(nodes)
        while pending:
            sources = {self._producers[t] for t in pending.pop().inputs if t and t in self._constant} - kept
            kept |= sources
            pending += sources
        return sorted(kept, key=self._places.__getitem__)

    def part(self, nodes: Sequence[Node], lookup: Lookup) -> Case | None:
        """Some nodes with their weights, as a case of one call."""
        return self.extract(self.with_weights(nodes), [lookup])

    def extract(self, nodes: Sequence[Node], lookups: Sequence[Lookup]) -> Case | None:
        nodes = _without_unread_sequences(nodes)
        kept = set(nodes)
        produced = {tensor for node in nodes for tensor in node.outputs}
        standing_in: dict[Tensor, Tensor] = {}
        feeds: dict[Tensor, list[Array]] = {}
        for tensor in dict.fromkeys(tensor for node in nodes for tensor in node.inputs):
            if tensor is None or tensor in produced or tensor.data is not None or tensor.is_opaque:
                continue
            if tensor.variable and tensor not in self._written:
                continue
            arrays = [array for lookup in lookups if (array := lookup(tensor)) is not None]
            if len(arrays) < len(lookups) or not tensor.dtype.is_numeric:
                return None
            new, shape = tensor, arrays[0].shape
            if tensor in self._constant:
                standing_in[tensor] = replace(tensor, shape=shape, shape_hint=None, data=arrays[0])
                continue
            if tensor.shape is None or not shapes.refines(shape, tensor.shape):
                new = standing_in[tensor] = replace(tensor, shape=shape)
            elif None in tensor.shape and tensor.shape_hint is None:
                new = standing_in[tensor] = replace(tensor, shape_hint=shape)
            feeds[new] = arrays
        used = {tensor for node in nodes for tensor in node.inputs}

        def is_wanted(tensor: Tensor) -> bool:
            return tensor in self._outputs or not kept.issuperset(self._readers.get(tensor, ()))

        outputs = [
            tensor
            for node in nodes
            for tensor in node.outputs
            if tensor.dtype.is_numeric
            and (is_wanted(tensor) or not (tensor in used or tensor in self._spare))
        ]
        if not outputs:
            return None
        if standing_in:
            nodes = [substitute_node(node, standing_in) for node in nodes]
        calls = [Invocation([arrays[index] for arrays in feeds.values()]) for index in range(len(lookups))]
        return Case(Model(Graph(list(feeds), outputs, list(nodes))), calls)


def _without_unread_sequences(nodes: Sequence[Node]) -> list[Node]:
    """A sequence cannot be an output, so a node that only makes one for nodes that are cut away shows nothing."""
    read: set[Tensor | None] = set()
    kept = []
    for node in reversed(nodes):
        if not node.outputs or any(not tensor.dtype.element or tensor in read for tensor in node.outputs):
            kept.append(node)
            read.update(node.inputs)
    return kept[::-1]


def with_outputs(case: Case, outputs: Sequence[Tensor]) -> Case:
    """The same case with other outputs, and without what they do not need."""
    old = case.graph
    nodes = ancestors(old, outputs)
    used = {*outputs, *(tensor for node in nodes for tensor in node.inputs)}
    kept = [index for index, tensor in enumerate(old.inputs) if tensor in used]
    graph = Graph([old.inputs[index] for index in kept], list(outputs), nodes)
    return Case(Model(graph), [Invocation([call.inputs[index] for index in kept]) for call in case.calls])


def single_calls(case: Case) -> list[Case]:
    """Each call of a case as a case of its own, with no signature."""
    return [Case.of(case.model.entry(call.signature), call.inputs) for call in case.calls]
