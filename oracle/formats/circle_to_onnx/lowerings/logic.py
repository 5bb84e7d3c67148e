"""Comparisons, boolean operators and selection."""

from __future__ import annotations

from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import DType, Node, Tensor

_ORDERINGS = {
    "LESS": "Less",
    "LESS_EQUAL": "LessOrEqual",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterOrEqual",
}
_DIRECT = {
    "EQUAL": "Equal",
    "LOGICAL_AND": "And",
    "LOGICAL_OR": "Or",
    "LOGICAL_NOT": "Not",
    "SELECT_V2": "Where",
}


@lowering(*_DIRECT)
def direct(b: Emitter, node: Node, *operands: Tensor) -> str:
    return b.op(_DIRECT[node.op], *operands)


@lowering(*_ORDERINGS)
def ordering(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    dtype = DType.INT32 if x.dtype is DType.BOOL else b.dtype(x)
    return b.op(_ORDERINGS[node.op], b.cast(x, dtype), b.cast(y, dtype))


@lowering("NOT_EQUAL")
def not_equal(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    return b.op("Not", b.op("Equal", x, y))


@lowering("SELECT")
def select(b: Emitter, node: Node, condition: Tensor, t: Tensor, e: Tensor) -> str:
    if b.rank(condition) == 1 and b.rank(t) > 1:
        return b.op("Where", b.op("Unsqueeze", condition, b.ints(range(1, b.rank(t)))), t, e)
    return b.op("Where", condition, t, e)
