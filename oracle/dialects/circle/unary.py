"""Mathematical functions of one operand, and casts."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.dialects.circle.common import FLOAT, REAL, defined_on, table_slack, unary
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node
from circlecheck.oracle.numerics import Interval, arithmetic, casts
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import define, is_quantized
from circlecheck.oracle.ops.rules import like_first, operand
from circlecheck.oracle.semantics import elementary


@unary("ABS", "AbsOptions")
def absolute(ctx: Context, x: Interval) -> Interval:
    return elementary.absolute(defined_on(REAL, ctx, x), ctx.dtype)


@unary("NEG", "NegOptions")
def negative(ctx: Context, x: Interval) -> Interval:
    return elementary.negative(defined_on(REAL, ctx, x), ctx.dtype)


@unary("SIGN", "SignOptions")
def sign(ctx: Context, x: Interval) -> Interval:
    return elementary.sign(defined_on(REAL, ctx, x))


@unary("SQUARE", "SquareOptions", slack=table_slack(np.square))
def square(ctx: Context, x: Interval) -> Interval:
    return elementary.square(defined_on(REAL, ctx, x), ctx.dtype, ctx.precision)


def _rooted(ctx: Context, x: Interval) -> Interval:
    """The operand of a root or a logarithm. Integers have no NaN to give for a negative one."""
    defined_on(FLOAT, ctx, x)
    if is_quantized(operand(ctx.node, 0)) and np.any(x.lower < 0):
        ctx.undefined("a negative quantized operand")
    return x


@unary("SQRT", slack=table_slack(np.sqrt))
def sqrt(ctx: Context, x: Interval) -> Interval:
    return elementary.sqrt(_rooted(ctx, x), ctx.precision)


@unary("RSQRT", slack=table_slack(elementary.rsqrt_curve))
def rsqrt(ctx: Context, x: Interval) -> Interval:
    quantized = is_quantized(operand(ctx.node, 0))
    return elementary.rsqrt(_rooted(ctx, x), ctx.precision, unsigned_zero=quantized)


@unary("EXP", "ExpOptions", slack=table_slack(np.exp))
def exp(ctx: Context, x: Interval) -> Interval:
    return elementary.exp(defined_on(FLOAT, ctx, x), ctx.precision)


@unary("LOG", slack=table_slack(np.log))
def log(ctx: Context, x: Interval) -> Interval:
    return elementary.log(_rooted(ctx, x), ctx.precision)


@unary("SIN", slack=table_slack(np.sin))
def sin(ctx: Context, x: Interval) -> Interval:
    return elementary.sin(defined_on(FLOAT, ctx, x), ctx.precision)


@unary("COS", "CosOptions", slack=table_slack(np.cos))
def cos(ctx: Context, x: Interval) -> Interval:
    return elementary.cos(defined_on(FLOAT, ctx, x), ctx.precision)


def _to_whole(ctx: Context, function: Callable[[Array], Array], x: Interval) -> Interval:
    if not defined_on(REAL, ctx, x).is_float:
        return x
    if is_quantized(operand(ctx.node, 0)):
        # Dequantizing in float32 may land on the other side of the jump.
        x = arithmetic.rounded_once(x, ctx.precision)
    return arithmetic.monotone(function, x)


@unary("CEIL")
def ceil(ctx: Context, x: Interval) -> Interval:
    return _to_whole(ctx, np.ceil, x)


@unary("FLOOR")
def floor(ctx: Context, x: Interval) -> Interval:
    return _to_whole(ctx, np.floor, x)


@unary("ROUND")
def round_half_to_even(ctx: Context, x: Interval) -> Interval:
    return _to_whole(ctx, np.rint, x)


def _cast_type(node: Node) -> DType:
    """Runtimes follow the declared tensor, whatever the options say."""
    declared = node.outputs[0].dtype
    return node.options["out_data_type"] if declared is DType.DYNAMIC else declared


@define(
    "CAST",
    "x",
    dtype=_cast_type,
    shape=like_first,
    table="CastOptions",
    options={"in_data_type": DType.FLOAT32, "out_data_type": DType.FLOAT32},
    quantized="stored",
)
def cast(ctx: Context, x: Interval) -> Interval:
    source = operand(ctx.node, 0).dtype
    if not (source.is_numeric and ctx.dtype.is_numeric):
        raise NotEvaluable(f"a cast from {source} to {ctx.dtype} has no agreed definition")
    return casts.cast(x, source, ctx.dtype, ctx.precision)
