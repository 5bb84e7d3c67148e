"""A model whose jumps go the way that they went on a backend, so that a near-tie hides nothing after it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.spread_band import is_real
from circlecheck.oracle.cases.spread_jumps import jumps
from circlecheck.oracle.ir import Array, Graph, Node, Tensor
from circlecheck.oracle.passes.analysis import ancestors


def with_jumps_settled(case: Case, judged: Mapping[Tensor, Array]) -> Case | None:
    """The case with constants for those results of jumps that were ``judged`` right; ``None`` if it has none."""
    graph, settled = case.graph, {}
    for tensor in (tensor for node in graph.nodes for tensor in _choices(node) if tensor in judged):
        settled[tensor] = replace(tensor, shape=judged[tensor].shape, shape_hint=None, data=judged[tensor])
    if not settled:
        return None
    nodes = [replace(node, inputs=[t and settled.get(t, t) for t in node.inputs]) for node in graph.nodes]
    rest = Graph(graph.inputs, [settled.get(tensor, tensor) for tensor in graph.outputs], nodes)
    rest.nodes = ancestors(rest, rest.outputs)
    return Case.of(rest, case.inputs).again(by_spread=True)


def _choices(node: Node) -> list[Tensor]:
    """The results that may jump. The scores that come with a choice of indices are not among them."""
    if jumps(node) and len(node.outputs) == 1:
        return node.outputs
    inner = (each for graph in node.subgraphs() for each in graph.all_nodes())
    return [t for t in node.outputs if not is_real(t)] if jumps(node) or any(map(jumps, inner)) else []
