"""Lets one operator use the rules and the reference of another that computes the same thing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from circlecheck.oracle.ir import DType, Node, Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import OPS


def recast(node: Node, op: str, inputs: Sequence[Tensor | None] | None = None, **options: Any) -> Node:
    """A node of another operator, with the same outputs."""
    return Node(op, list(node.inputs if inputs is None else inputs), node.outputs, OPS[op].defaults | options)


def borrow(ctx: Context, op: str, *operands: Interval | None, **options: Any) -> Interval:
    """Another operator's reference on plain, unquantized operands, in this call's type and precision."""

    real = next((t.dtype for t in ctx.node.inputs if t and t.dtype.is_float), DType.FLOAT32)

    def tensor(x: Interval) -> Tensor:
        return Tensor("", real if x.is_float else DType.of(x.value.dtype), x.shape)

    record = OPS[op]
    node = recast(ctx.node, op, [None if x is None else tensor(x) for x in operands], **options)
    node.outputs = [Tensor("", ctx.dtype, None)]
    inner = Context(record, node, operands, ctx.machine)
    inner.precision = ctx.precision
    return record.evaluate(inner, operands)[0]
