"""What passes share: replacing graphs within a model and subgraphs within a node."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import Graph, Model, Node, Signature, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops import OPS

Subject = TypeVar("Subject", Graph, Model)


def graphs_of(subject: Graph | Model) -> list[Graph]:
    return subject.graphs() if isinstance(subject, Model) else subject.walk()


def entries_of(subject: Graph | Model) -> list[Graph]:
    """The graphs that a user calls."""
    if isinstance(subject, Graph):
        return [subject]
    return list(dict.fromkeys([subject.graph, *(signature.graph for signature in subject.signatures)]))


def with_roots(subject: Subject, rewrite: Callable[[Graph], Graph]) -> Subject:
    """Rewrite each graph that no node calls. ``rewrite`` keeps the order of inputs and outputs."""
    if isinstance(subject, Graph):
        return rewrite(subject)
    once = functools.cache(rewrite)
    return replace(
        subject,
        graph=once(subject.graph),
        signatures=[_moved(signature, once(signature.graph)) for signature in subject.signatures],
        metadata=dict(subject.metadata),
        spare_graphs=list(map(once, subject.spare_graphs)),
    )


def _moved(signature: Signature, graph: Graph) -> Signature:
    def side(named: dict[str, Tensor], old: list[Tensor], new: list[Tensor]) -> dict[str, Tensor]:
        moved = dict(zip(old, new, strict=True))
        if not all(tensor in moved for tensor in named.values()):
            key = printable(signature.key)
            raise CheckFailure(f"signature '{key}' names a tensor that is not on its graph's interface")
        return {name: moved[tensor] for name, tensor in named.items()}

    inputs = side(signature.inputs, signature.graph.inputs, graph.inputs)
    return Signature(
        signature.key, graph, inputs, side(signature.outputs, signature.graph.outputs, graph.outputs)
    )


def options_with_subgraphs(node: Node, rewrite: Callable[[str, Graph], Graph]) -> dict[str, Any]:
    """A copy of a node's options, with ``rewrite(option, subgraph)`` in place of each subgraph."""
    options = dict(node.options)
    for name, value in options.items():
        if type(value) is Graph:
            options[name] = rewrite(name, value)
        elif type(value) is tuple and value and type(value[0]) is Graph:
            options[name] = tuple(rewrite(name, graph) for graph in value)
    return options


def cast_node(source: Tensor, result: Tensor) -> Node:
    options = dict(OPS["CAST"].defaults)
    for name, tensor in ("in_data_type", source), ("out_data_type", result):
        if name in options:
            options[name] = tensor.dtype
    return Node("CAST", [source], [result], options)
