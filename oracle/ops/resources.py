"""Variables and tables that last from call to call.

A handle is a scalar that holds its resource's key in the machine's state. ``None`` there is unknown contents.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import DType, Node, Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context

_READERS = frozenset({"VAR_HANDLE", "READ_VARIABLE", "HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_SIZE"})


class Key(NamedTuple):
    kind: str
    name: Any


def handle(key: Key, shape: tuple[int, ...] = ()) -> Interval:
    array = np.empty(shape, object)
    array.fill(key)
    return Interval(array)


def key_of(x: Interval, kind: str) -> Key:
    key = x.value.flat[0] if x.value.size == 1 else None
    if not isinstance(key, Key) or key.kind != kind:
        raise RuleViolation(f"its handle does not name a {kind}")
    return key


def contents(ctx: Context, key: Key) -> Any:
    if key not in ctx.machine.state:
        raise RuleViolation(f"reads a {key.kind} that has no contents yet")
    if ctx.machine.state[key] is None:
        raise NotEvaluable(f"the contents of the {key.kind} are not known")
    return ctx.machine.state[key]


def _with_nested(node: Node) -> list[Node]:
    return [node, *(inner for graph in node.subgraphs() for inner in graph.all_nodes())]


def may_write(node: Node) -> bool:
    """Whether a node, or any in its subgraphs, may change a resource or a variable tensor."""
    return any(
        tensor and (tensor.variable or tensor.dtype is DType.RESOURCE)
        for each in _with_nested(node)
        if each.op not in _READERS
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
