"""Mathematical functions of one operand, and casts."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node
from circlecheck.oracle.numerics import Interval, arithmetic, budgets, casts, integers
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.elementwise import FLOAT, REAL, defined_on, table_slack, unary
from circlecheck.oracle.ops.record import define, is_quantized
from circlecheck.oracle.ops.rules import like_first, operand

#: Up to here an angle may be reduced with one rounded pi, which costs 2^-11 at most, WGSL's limit.
#: Beyond it a kernel needs pi in two parts, and so 12 more bits.
_SIMPLE_REDUCTION = 4096.0


@unary("ABS", "AbsOptions")
def absolute(ctx: Context, x: Interval) -> Interval:
    if defined_on(REAL, ctx, x).is_float:
        return arithmetic.with_turns(np.abs, x, 0.0)
    return integers.exactly(np.abs, ctx.dtype, x)


@unary("NEG", "NegOptions")
def negative(ctx: Context, x: Interval) -> Interval:
    if defined_on(REAL, ctx, x).is_float:
        return arithmetic.negate(x)
    return integers.exactly(np.negative, ctx.dtype, x)


@unary("SIGN", "SignOptions")
def sign(ctx: Context, x: Interval) -> Interval:
    result = defined_on(REAL, ctx, x).map(np.sign)
    # The sign of NaN is 0 in TF Lite and NaN in TensorFlow.
    return result if x.finite else result.undetermined_where(x.maybe_nan())


@unary("SQUARE", "SquareOptions", slack=table_slack(np.square))
def square(ctx: Context, x: Interval) -> Interval:
    if defined_on(REAL, ctx, x).is_float:
        return arithmetic.square(x, ctx.precision)
    return integers.exactly(np.square, ctx.dtype, x)


def _rooted(ctx: Context, x: Interval) -> Interval:
    """The operand of a root or a logarithm. Integers have no NaN to give for a negative one."""
    defined_on(FLOAT, ctx, x)
    if is_quantized(operand(ctx.node, 0)) and np.any(x.lower < 0):
        ctx.undefined("a negative quantized operand")
    return x


def _rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


@unary("SQRT", slack=table_slack(np.sqrt))
def sqrt(ctx: Context, x: Interval) -> Interval:
    return budgets.elementary("SQRT", np.sqrt, _rooted(ctx, x), ctx.precision)


@unary("RSQRT", slack=table_slack(_rsqrt))
def rsqrt(ctx: Context, x: Interval) -> Interval:
    result = budgets.elementary("RSQRT", _rsqrt, _rooted(ctx, x), ctx.precision)
    if x.given or is_quantized(operand(ctx.node, 0)):
        return result
    # A computed zero may have either sign, and so may the infinity that it gives.
    return result.undetermined_where(x.lower == 0)


@unary("EXP", "ExpOptions", slack=table_slack(np.exp))
def exp(ctx: Context, x: Interval) -> Interval:
    return budgets.elementary("EXP", np.exp, defined_on(FLOAT, ctx, x), ctx.precision)


@unary("LOG", slack=table_slack(np.log))
def log(ctx: Context, x: Interval) -> Interval:
    return budgets.elementary("LOG", np.log, _rooted(ctx, x), ctx.precision)


def _wave(ctx: Context, function: Callable[[Array], Array], x: Interval) -> Interval:
    image = Interval(function(defined_on(FLOAT, ctx, x).value))
    if not x.exact:
        # Neither the slope nor the curvature exceeds 1.
        radius = x.radius()
        slope = np.sqrt(1 - image.value**2 + 2.0**-50)
        image = image.widened(radius * np.minimum(slope + radius, 1))
        if not x.finite:
            image = image.undetermined_where((x.lower < x.upper) & np.isinf(x.magnitude()))
    size = x.magnitude()
    reduced = Interval(np.minimum(size, _SIMPLE_REDUCTION + size / _SIMPLE_REDUCTION))
    return budgets.spend(ctx.node.op, image, reduced, ctx.precision)


@unary("SIN", slack=table_slack(np.sin))
def sin(ctx: Context, x: Interval) -> Interval:
    return _wave(ctx, np.sin, x)


@unary("COS", "CosOptions", slack=table_slack(np.cos))
def cos(ctx: Context, x: Interval) -> Interval:
    return _wave(ctx, np.cos, x)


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
