"""Variables and tables that last from call to call.

A handle is a scalar that holds its resource's key in the machine's state. ``None`` there is unknown contents.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from circlecheck.oracle.ir import DType, Node, Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.registry import traits_of


class Key(NamedTuple):
    kind: str
    name: Any


def _with_nested(node: Node) -> list[Node]:
    return [node, *(inner for graph in node.subgraphs() for inner in graph.all_nodes())]


def may_write(node: Node) -> bool:
    """Whether a node, or any in its subgraphs, may change a resource or a variable tensor."""
    return any(
        tensor and (tensor.variable or tensor.dtype is DType.RESOURCE)
        for each in _with_nested(node)
        if not traits_of(each.op).only_reads_state
        for tensor in each.inputs
    )


def forget(node: Node, state: dict[Any, Any]) -> None:
    """Let anything go for the state that a node with no answer may have changed."""
    if not may_write(node):
        return
    touched = {tensor for each in _with_nested(node) for tensor in each.inputs if tensor}
    for tensor in touched:
        if tensor.variable:
            state[tensor] = Interval.anything(_state_shape(tensor), tensor.dtype)
    if any(tensor.dtype is DType.RESOURCE for tensor in touched):
        state.update({key: None for key in state if isinstance(key, Key)})


def _state_shape(tensor: Tensor) -> list[int]:
    return [1 if dim is None else dim for dim in tensor.shape_hint or tensor.shape or ()]
