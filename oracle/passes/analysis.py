"""Answers questions about a graph's data flow."""

from __future__ import annotations

from collections.abc import Sequence

from circlecheck.oracle.ir import Graph, Node, Tensor
from circlecheck.oracle.ops import record_of


def from_constants(graph: Graph) -> set[Tensor]:
    """The results that are computed from constants alone."""
    found: set[Tensor] = set()
    for node in graph.nodes:
        record = record_of(node)
        if record is None or record.stateful or record.bind or not any(node.inputs):
            continue
        if all(tensor is None or tensor.data is not None or tensor in found for tensor in node.inputs):
            found.update(node.outputs)
    return found


def spare_results(graph: Graph) -> set[Tensor]:
    """The results of ONNX nodes that nothing reads, though it reads others of the same node.

    Exporters name such optional results. A runtime need not compute them, so they say nothing of the model.
    """
    if graph.dialect != "onnx":
        return set()
    read = {*graph.outputs, *(tensor for node in graph.nodes for tensor in node.inputs)}
    return {
        t for node in graph.nodes if not read.isdisjoint(node.outputs) for t in node.outputs if t not in read
    }


def ancestors(graph: Graph, tensors: Sequence[Tensor]) -> list[Node]:
    """The nodes that some tensors depend on, in order. A node with side effects is always among them."""
    needed, nodes = set(tensors), []
    for node in reversed(graph.nodes):
        if not node.outputs or not needed.isdisjoint(node.outputs):
            nodes.append(node)
            needed.update(tensor for tensor in node.inputs if tensor is not None)
    return nodes[::-1]
