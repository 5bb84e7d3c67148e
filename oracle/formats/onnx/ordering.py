"""Puts nodes in an order in which they can run. Graph editors leave them in any, and runtimes put up with it."""

from __future__ import annotations

import graphlib
from collections.abc import Iterator, Sequence

import onnx

from circlecheck.oracle.formats.onnx.errors import damaged


def in_execution_order(nodes: Sequence[onnx.NodeProto]) -> Sequence[onnx.NodeProto]:
    """The nodes as they are, if that will do."""
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {
        index: {producers[name] for name in _names_read(node) if name in producers}
        for index, node in enumerate(nodes)
    }
    if all(earlier < index for index, needed in needs.items() for earlier in needed):
        return nodes
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError:
        raise damaged("its nodes form a cycle") from None


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    """A node's operands, and what its subgraphs capture."""
    yield from node.input
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [each.name for each in graph.output]
        read += (name for inner in graph.node for name in _names_read(inner))
        yield from (name for name in read if name not in own)
