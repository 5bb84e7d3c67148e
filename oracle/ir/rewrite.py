"""Copies graphs and nodes with some tensors replaced."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from circlecheck.oracle.ir.graph import Graph, Node, Tensor


def substitute(graph: Graph, mapping: Mapping[Tensor, Tensor]) -> Graph:
    """A copy of a graph with tensors replaced wherever they stand: as inputs, operands, results or outputs.

    Subgraphs are shared with the original, since they see only their own tensors.
    """
    return replace(
        graph,
        inputs=[mapping.get(tensor, tensor) for tensor in graph.inputs],
        outputs=[mapping.get(tensor, tensor) for tensor in graph.outputs],
        nodes=[substitute_node(node, mapping) for node in graph.nodes],
    )


def substitute_node(node: Node, mapping: Mapping[Tensor, Tensor]) -> Node:
    """A copy of a node with operands and results replaced."""
    return replace(
        node,
        inputs=[tensor and mapping.get(tensor, tensor) for tensor in node.inputs],
        outputs=[mapping.get(tensor, tensor) for tensor in node.outputs],
    )
