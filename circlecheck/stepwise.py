"""Judges each operator on the backend's own inputs to it, which stays tight at any depth."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from circlecheck import surgery
from circlecheck.judging import OutputCheck, check_output
from circlecheck.oracle.case import Case
from circlecheck.oracle.interpreter import Interpreter, Values
from circlecheck.oracle.ir import Array, Graph, Model, Node, Tensor, shapes
from circlecheck.oracle.ops import Settings, recurrence

WINDOW_OPERATORS = 4
PREFIX_STEPS = (1, 2, 4)


@dataclass
class Step:
    node: Node
    outputs: list[OutputCheck]
    #: Why the oracle has no answer, if it has none.
    unevaluated: str | None = None

    @property
    def wrong(self) -> bool:
        return any(output.problem for output in self.outputs)


def exposed(case: Case) -> Case:
    """The first call of a case, with every intermediate as a further output.

    What is computed from constants alone stays hidden: XNNPACK returns garbage for it.
    """
    graph = case.graph
    hidden = surgery.from_constants(graph) | set(graph.outputs)
    further = [
        tensor
        for node in graph.nodes
        for tensor in node.outputs
        if tensor not in hidden and tensor.dtype.is_numeric and tensor.dtype.bits >= 8
    ]
    return Case.of(Model(replace(graph, outputs=[*graph.outputs, *further])), case.inputs)


def judge_steps(graph: Graph, actual: Mapping[Tensor, Array], settings: Settings) -> Iterator[Step]:
    """``actual`` holds the graph's inputs and whichever results the backend gave."""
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
        yield Step(node, checks, interpreter.unevaluated.get(node))


def _usable(tensor: Tensor, actual: Mapping[Tensor, Array]) -> bool:
    array = actual.get(tensor)
    return (
        array is not None and array.dtype == tensor.dtype.numpy and shapes.refines(array.shape, tensor.shape)
    )


def lookup_with_constants(graph: Graph, actual: Mapping[Tensor, Array]) -> surgery.Lookup:
    """The backend's own values, and the oracle's for what is computed from constants."""
    hidden = surgery.from_constants(graph)
    nodes = [node for node in graph.nodes if not hidden.isdisjoint(node.outputs)]
    (folded,) = surgery.reference_lookups(Case.of(Graph([], [], nodes), []))

    def lookup(tensor: Tensor) -> Array | None:
        if tensor in hidden:
            return folded(tensor)
        if not _usable(tensor, actual):
            return None
        # An unwritten result may hold bytes other than 0 and 1, for which the next operator is not to blame.
        array = actual[tensor]
        return np.asarray(array.view(np.uint8) != 0) if array.dtype == bool else array

    return lookup


def with_weights(graph: Graph, nodes: Sequence[Node]) -> list[Node]:
    """Some nodes, with those that unpack their constants: a backend may fuse the two."""
    hidden = surgery.from_constants(graph)
    weights = [tensor for node in nodes for tensor in node.inputs if tensor and tensor in hidden]
    kept = {*nodes, *(node for node in surgery.ancestors(graph, weights) if node.outputs)}
    return [node for node in graph.nodes if node in kept]


def windows(graph: Graph, lookup: surgery.Lookup, size: int = WINDOW_OPERATORS) -> Iterator[Case]:
    """A deep graph as short ones fed with its real activations, in which the backend is free to fuse."""
    hidden = surgery.from_constants(graph)
    nodes = [node for node in graph.nodes if hidden.isdisjoint(node.outputs)]
    # Each overlaps the next by one operator, so that every adjacent pair is in some window.
    for start in range(0, max(1, len(nodes) - 1), size - 1):
        if window := surgery.extract(graph, with_weights(graph, nodes[start : start + size]), [lookup]):
            yield window


def prefixes(graph: Graph, lookup: surgery.Lookup) -> Iterator[Case]:
    """Each recurrent operator alone on the first few time steps, before its intervals have widened."""
    for node in graph.nodes:
        axis = recurrence.time_axis(node)
        for steps in PREFIX_STEPS if axis is not None else ():
            if (short := recurrence.prefix(node, steps)) is None:
                continue
            cut = {
                new: array.take(range(steps), axis)
                for new, old in zip(short.inputs, node.inputs, strict=True)
                if old is not None and new is not old and (array := lookup(old)) is not None
            }
            alone = Graph([], short.outputs, [*with_weights(graph, [node])[:-1], short])
            if case := surgery.extract(alone, alone.nodes, [lambda t, cut=cut: cut.get(t, lookup(t))]):
                yield case
