"""Cuts smaller cases out of a case."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from circlecheck.oracle.case import Case, Invocation
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.expectation import expect
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Array, Graph, Model, Node, Tensor, shapes
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.passes.block import Block
from circlecheck.oracle.passes.expansion import expand_iterator

#: A tensor's contents in one call, if they are known.
Lookup = Callable[[Tensor], Array | None]


def from_constants(graph: Graph) -> set[Tensor]:
    """The results that are computed from constants alone."""
    found: set[Tensor] = set()
    for node in graph.nodes:
        op = OPS.get(node.op)
        pure = op and not op.stateful and not op.bind and any(node.inputs)
        if pure and all(
            tensor is None or tensor.data is not None or tensor in found for tensor in node.inputs
        ):
            found.update(node.outputs)
    return found


def ancestors(graph: Graph, tensors: Sequence[Tensor]) -> list[Node]:
    """The nodes that some tensors depend on, in order. A node with side effects is always among them."""
    needed, nodes = set(tensors), []
    for node in reversed(graph.nodes):
        if not node.outputs or not needed.isdisjoint(node.outputs):
            nodes.append(node)
            needed.update(tensor for tensor in node.inputs if tensor is not None)
    return nodes[::-1]


def reference_lookups(case: Case) -> list[Lookup]:
    """The oracle's reference values, for each call of a case with one entry graph."""

    def lookup(given: Mapping[Tensor, Array], values: Mapping[Tensor, Interval]) -> Lookup:
        return lambda tensor: (
            given[tensor]
            if tensor in given
            else acceptance.stored_value(values[tensor], tensor.dtype)
            if tensor in values
            else None
        )

    return [
        lookup(dict(zip(case.graph.inputs, call.inputs, strict=True)), values)
        for call, values in zip(case.calls, expect(case).values, strict=True)
    ]


def extract(graph: Graph, nodes: Sequence[Node], lookups: Sequence[Lookup]) -> Case | None:
    """Some of a graph's nodes as a case, fed with what the others gave them. ``None`` if that cannot be fed.

    What was computed from constants becomes a constant, since backends treat weights apart.
    """
    kept = set(nodes)
    produced = {tensor for node in nodes for tensor in node.outputs}
    constant = from_constants(graph)
    standing_in: dict[Tensor | None, Tensor] = {}
    feeds: dict[Tensor, list[Array]] = {}
    for tensor in dict.fromkeys(tensor for node in nodes for tensor in node.inputs):
        if tensor is None or tensor in produced or tensor.data is not None or tensor.variable:
            continue
        arrays = [array for lookup in lookups if (array := lookup(tensor)) is not None]
        if len(arrays) < len(lookups) or not tensor.dtype.is_numeric:
            return None
        new, shape = tensor, arrays[0].shape
        if tensor in constant:
            standing_in[tensor] = replace(tensor, shape=shape, shape_hint=None, data=arrays[0])
            continue
        if tensor.shape is None or not shapes.refines(shape, tensor.shape):
            new = standing_in[tensor] = replace(tensor, shape=shape)
        elif None in tensor.shape and tensor.shape_hint is None:
            new = standing_in[tensor] = replace(tensor, shape_hint=shape)
        feeds[new] = arrays
    wanted = {*graph.outputs, *(tensor for node in graph.nodes if node not in kept for tensor in node.inputs)}
    used = {tensor for node in nodes for tensor in node.inputs}
    outputs = [
        tensor
        for node in nodes
        for tensor in node.outputs
        if tensor.dtype.is_numeric and (tensor in wanted or tensor not in used)
    ]
    if not outputs:
        return None
    if standing_in:
        nodes = [replace(node, inputs=[standing_in.get(t, t) for t in node.inputs]) for node in nodes]
    calls = [Invocation([arrays[index] for arrays in feeds.values()]) for index in range(len(lookups))]
    return Case(Model(Graph(list(feeds), outputs, list(nodes))), calls)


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
        for graph in node.subgraphs():
            given = [
                t and recorder.read(t, values) for t in node.inputs[len(node.inputs) - len(graph.inputs) :]
            ]
            if graph not in recorder.entered and node.op in ("IF", "WHILE", "STABLEHLO_CASE") and all(given):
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
    if any(node.op == "TENSOR_ITERATOR" for node in case.graph.nodes):
        with contextlib.suppress(NotExportable):
            yield _without_iterators(case)


def _without_iterators(case: Case) -> Case:
    """A case as a backend is given it: the trips of an unrolled iterator meet in one graph."""
    graph, nodes = case.graph, []
    for node in graph.nodes:
        if node.op == "TENSOR_ITERATOR":
            block = Block(node.name)
            nodes += block.ending_in(expand_iterator(block, node), node.outputs)
        else:
            nodes.append(node)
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
    nodes = [replace(node, inputs=[t and fixed.get(t, t) for t in node.inputs]) for node in body.graph.nodes]
    inputs = [tensor for tensor in feeds if tensor not in fixed]
    return Case.of(Graph(inputs, body.graph.outputs, nodes), [feeds[tensor] for tensor in inputs])
