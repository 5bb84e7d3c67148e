"""Cuts a deep model into parts whose intervals stay narrow."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.extract import Cutter, Lookup, extract
from circlecheck.oracle.cases.spread_jumps import jumps
from circlecheck.oracle.ir import Graph, Model
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.oracle.passes.analysis import from_constants, spare_results

WINDOW_OPERATORS = 4


PREFIX_STEPS = (1, 2, 4)


def exposed(case: Case) -> Case:
    """The first call of a case, with every intermediate as a further output.

    What is computed from constants alone stays hidden: XNNPACK returns garbage for it. ONNX's jumps are shown
    all the same, since exporters compute sizes with them, and only the backend knows which way a tie went.
    """
    graph = case.graph
    jumping = filter(jumps, graph.nodes) if graph.dialect == "onnx" else ()
    shown = {tensor for node in jumping for tensor in (*node.inputs, *node.outputs) if tensor}
    hidden = (from_constants(graph) - shown) | spare_results(graph) | set(graph.outputs)
    further = [
        tensor
        for node in graph.nodes
        for tensor in node.outputs
        if tensor not in hidden and tensor.dtype.is_numeric and tensor.dtype.bits >= 8
    ]
    return Case.of(Model(replace(graph, outputs=[*graph.outputs, *further])), case.inputs)


def windows(graph: Graph, lookup: Lookup, size: int = WINDOW_OPERATORS) -> Iterator[Case]:
    """A deep graph as short ones fed with its real activations, in which the backend is free to fuse."""
    cutter = Cutter(graph)
    nodes = cutter.steps()
    # Each overlaps the next by one operator, so that every adjacent pair is in some window.
    for start in range(0, max(1, len(nodes) - 1), size - 1):
        if window := cutter.part(nodes[start : start + size], lookup):
            yield window


def prefixes(graph: Graph, lookup: Lookup) -> Iterator[Case]:
    """Each recurrent operator alone on the first few time steps, before its intervals have widened."""
    for node in graph.nodes:
        traits = traits_of(node.op)
        if traits.time_axis is None or traits.prefix is None:
            continue
        axis = traits.time_axis(node)
        for steps in PREFIX_STEPS:
            if (short := traits.prefix(node, steps)) is None:
                continue
            cut = {
                new: array.take(range(steps), axis)
                for new, old in zip(short.inputs, node.inputs, strict=True)
                if old and new and new is not old and (array := lookup(old)) is not None
            }
            alone = Graph([], short.outputs, [*Cutter(graph).with_weights([node])[:-1], short])
            if case := extract(alone, alone.nodes, [lambda t, cut=cut: cut.get(t, lookup(t))]):
                yield case
