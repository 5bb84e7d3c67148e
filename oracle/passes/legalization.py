"""Rewrites what a .tflite or .circle file cannot hold in operators that it can."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from circlecheck.oracle.ir import DType, Graph, Node
from circlecheck.oracle.passes.block import Block
from circlecheck.oracle.passes.expansion import expand_gru, expand_iterator
from circlecheck.oracle.passes.rewriting import Subject, cast_node, options_with_subgraphs, with_roots

_INT32, _INT64 = DType.INT32, DType.INT64
#: By operator and output, the types that runtimes write whatever a file declares. The first is the usual one.
_FIXED_OUTPUTS: dict[str, dict[int, tuple[DType, ...]]] = {
    "WHERE": {0: (_INT64,)},
    "BUCKETIZE": {0: (_INT32,)},
    "TOPK_V2": {1: (_INT32, DType.INT16)},
    "NON_MAX_SUPPRESSION_V4": {0: (_INT32,), 1: (_INT32,)},
    "NON_MAX_SUPPRESSION_V5": {0: (_INT32,), 2: (_INT32,)},
}
_EXPANSIONS = {"TENSOR_ITERATOR": expand_iterator, "GRU_CELL": expand_gru}


def needs_lowering(graphs: Sequence[Graph]) -> bool:
    return any(
        node.op in _EXPANSIONS or (node.op in _FIXED_OUTPUTS and _types_to_fix(node))
        for graph in graphs
        for node in graph.nodes
    )


def lower_to_circle(subject: Subject) -> Subject:
    """The same computation in operators and types that files hold. Inputs and outputs stay as they are."""

    def rewrite(graph: Graph) -> Graph:
        nodes = []
        for node in graph.nodes:
            nodes += legalize_node(
                replace(node, options=options_with_subgraphs(node, lambda _, each: lower(each)))
            )
        return Graph(list(graph.inputs), list(graph.outputs), nodes, graph.name)

    lower: Callable[[Graph], Graph] = functools.cache(rewrite)
    return with_roots(subject, lower)


def _types_to_fix(node: Node) -> dict[int, DType]:
    """The type that runtimes write, for each output that is declared with another."""
    return {
        index: dtypes[0]
        for index, dtypes in _FIXED_OUTPUTS.get(node.op, {}).items()
        if index < len(node.outputs) and node.outputs[index].dtype not in (*dtypes, DType.DYNAMIC)
    }


def legalize_node(node: Node) -> list[Node]:
    """The nodes that stand for a node in a file. Its output tensors stay the same objects."""
    if node.op in _EXPANSIONS:
        block = Block(node.name)
        return block.ending_in(_EXPANSIONS[node.op](block, node), node.outputs)
    fixed = _types_to_fix(node)
    outputs = [
        replace(tensor, name=f"{tensor.name}_{fixed[i]}", dtype=fixed[i]) if i in fixed else tensor
        for i, tensor in enumerate(node.outputs)
    ]
    return [
        replace(node, outputs=outputs),
        *(cast_node(outputs[index], node.outputs[index]) for index in fixed),
    ]
