"""Small subgraphs for branches, loops and calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from circlecheck.oracle.ir import DType, Graph, Tensor
from circlecheck.oracle.ops import record_of, resources
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.values import Domain

MAX_DEPTH = 2
_FEW_OPERATORS = 20
ADDEND = Domain(-3, 3, nonzero=True, strict=True)


def begin(d: Draft, operands: Sequence[Tensor], lead: Tensor | None = None) -> Draft:
    """A draft that takes these operands, and whose first node most likely reads ``lead``."""
    if d.depth >= MAX_DEPTH:
        raise Reject
    body = d.child()
    for tensor in operands:
        body.parameter(tensor, d.values[tensor])
    if lead is not None:
        prefer(body, body.inputs[list(operands).index(lead)])
    return body


def prefer(d: Draft, tensor: Tensor) -> None:
    """Make a tensor the one that the next node continues from."""
    if tensor in d.pool:
        d.pool.remove(tensor)
        d.pool.append(tensor)


def grow(body: Draft, change: Callable[[Draft, Tensor], Tensor] | None = None) -> Tensor:
    """Add a node or two, and give the latest result. ``change`` is another dialect's ``changed``."""
    latest = body.pool[-1]
    # With few operators to choose from, every body would otherwise nest to the limit.
    few = body.plan.ops is not None and len(body.plan.ops) < _FEW_OPERATORS
    if body.source.chance(0.25 if few else 0.75):
        body.plan.grow(body, body.source.choice((1, 1, 2, 3)))
    return (change or changed)(body, latest) if body.pool[-1] is latest else body.pool[-1]


def changed(body: Draft, x: Tensor) -> Tensor:
    """Other values of the very same type and shape, by an operator that nearly every runtime has."""
    kind, shape = Kind.of(x), body.shape_of(x)
    result: Tensor
    if x.dtype is DType.BOOL:
        result = body.emit("LOGICAL_NOT", x)
    elif x.dtype in (DType.FLOAT32, DType.INT32, DType.INT64) and len(shape) <= 5:
        result = body.emit(body.source.choice(("ADD", "MUL", "SUB")), x, body.fresh(kind, (), domain=ADDEND))
    elif shape and 0 not in shape and x.dtype not in (DType.FLOAT64, DType.UINT32):
        result = body.emit("REVERSE_V2", x, body.ints([body.source.integer(0, len(shape) - 1)]))
    else:
        result = body.emit("RESHAPE", x, body.ints(shape))
    return result


def alike(a: Tensor, b: Tensor) -> bool:
    return a.dtype is b.dtype and a.shape == b.shape and a.quant == b.quant


def another(d: Draft, like: Tensor, *, constant: bool = False) -> Tensor:
    """A new input or constant that could stand in for a tensor."""
    assert like.shape is not None
    return d.fresh(Kind.of(like), [dim or 0 for dim in like.shape], quant=like.quant, constant=constant)


def finish(body: Draft, outputs: Sequence[Tensor], name: str) -> Graph:
    """The subgraph, without the nodes that nothing needs."""
    graph = body.graph(outputs, name)
    needed, kept = set[Tensor | None](outputs), []
    for node in reversed(graph.nodes):
        # Runtimes do not agree on when a subgraph's variable tensors are reset.
        if any(tensor and tensor.variable for tensor in node.inputs):
            raise Reject
        record = record_of(node)
        has_effects = (record and record.stateful) or resources.may_write(node)
        if has_effects or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    graph.nodes = kept[::-1]
    return graph
