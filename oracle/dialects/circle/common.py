"""What the records of several of Circle's families share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import DEFAULT_SLACK, Op, define, is_quantized
from circlecheck.oracle.ops.rules import like_first, operand, same
from circlecheck.oracle.semantics import approximations

#: NumPy's kind codes for the values that a reference takes.
FLOAT, REAL, ORDERED, BOOL = "f", "fiu", "fiub", "b"


def unary(name: str, table: str | None = None, **record: Any) -> Op:
    """An operator whose result has the type and shape of its one operand."""
    return define(name, "x", dtype=same(0), shape=like_first, table=table, **record)


def defined_on(kinds: str, ctx: Context, x: Interval) -> Interval:
    """``x``, if the operator has a meaning for its type. The dtype rules take any type, as luci's do."""
    if x.value.dtype.kind not in kinds:
        raise NotEvaluable(f"{ctx.node.op} is not defined on {operand(ctx.node, 0).dtype}")
    return x


def scale_of(ctx: Context, index: int | None = None) -> Any:
    """The largest step of a quantized operand, or of the result; 0 if it is not quantized."""
    tensor = ctx.node.outputs[0] if index is None else operand(ctx.node, index)
    # As a NumPy number, since a file may hold a scale of 0 and slacks divide by it.
    return np.float64(tensor.quant.scale.max() if tensor.quant is not None and is_quantized(tensor) else 0)


def real_operand(ctx: Context, index: int = 0) -> Interval:
    """An operand as real numbers, for a slack function: ``ctx.operands`` holds stored ones."""
    stored, tensor = ctx.operands[index], operand(ctx.node, index)
    assert stored is not None
    if tensor.quant is not None and is_quantized(tensor):
        return stored.map(tensor.quant.dequantize)
    return stored.map(lambda array: array.astype(np.float64))


def method_slack(ctx: Context, error: Any) -> Any:
    """The slack of a result that kernels approximate with so many steps of error."""
    return approximations.capped(DEFAULT_SLACK + error, ctx.node.outputs[0].dtype)


def table_slack(function: Callable[[Array], Array]) -> Callable[[Context], Any]:
    """The slack of a function that kernels look up: whole for 8 bits, and interpolated for 16."""

    def slack(ctx: Context) -> Any:
        source, result, stored = operand(ctx.node, 0), ctx.node.outputs[0], ctx.operands[0]
        if source.dtype.bits <= 8 or source.quant is None or result.quant is None or stored is None:
            return DEFAULT_SLACK
        error = approximations.interpolation_error(function, stored, source.quant, result.quant, result.dtype)
        return method_slack(ctx, error)

    return slack


def mover(name: str, operands: str, table: str | None, *, structural: str = "", **record: Any) -> Op:
    """An operator that copies elements, by default of its first operand. Structural operands are integers."""
    record.setdefault("dtype", same(0))
    record.setdefault("integers", structural)
    return define(name, operands, table=table, structural=structural, quantized="moves", **record)


def zero(ctx: Context, like: Interval) -> Interval:
    """The real zero as the reference holds it: the zero point, where it deals in stored integers."""
    quant = ctx.node.outputs[0].quant
    stored = quant is not None and ctx.dtype.is_integer
    return Interval(np.asarray(quant.zero_point.flat[0] if quant and stored else 0).astype(like.value.dtype))
