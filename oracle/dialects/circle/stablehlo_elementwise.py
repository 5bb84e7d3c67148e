"""StableHLO's elementwise operators. They do not broadcast."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle.bits import bitwise
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, Precision, casts
from circlecheck.oracle.numerics import arithmetic as floats
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.record import Op, define, is_quantized
from circlecheck.oracle.ops.rules import (
    BOOLS,
    FLOATS,
    INTEGERS,
    REALS,
    agreed,
    declared,
    fixed,
    like_first,
    operand,
    same,
)
from circlecheck.oracle.semantics import activations, arithmetic, comparisons, elementary

#: Comparison directions in the schema's order.
COMPARISONS = {
    "EQ": "EQUAL",
    "NE": "NOT_EQUAL",
    "GE": "GREATER_EQUAL",
    "GT": "GREATER",
    "LE": "LESS_EQUAL",
    "LT": "LESS",
}
_COMPARE: dict[str, Callable[[Interval, Interval], Interval]] = {
    "EQ": comparisons.equal,
    "NE": lambda x, y: comparisons.logical_not(comparisons.equal(x, y)),
    "GE": lambda x, y: comparisons.less_equal(y, x),
    "GT": lambda x, y: comparisons.less(y, x),
    "LE": comparisons.less_equal,
    "LT": comparisons.less,
}


def _one_shape(*may_be_scalar: int) -> Callable[[Node], Shape]:
    def rule(node: Node) -> Shape:
        found = [operand(node, index).shape for index in range(len(node.inputs))]
        full = [shape for index, shape in enumerate(found) if shape or index not in may_be_scalar]
        return functools.reduce(shapes.merge, full)

    return rule


def _elementwise(name: str, operands: str, allow: Collection[DType], **record: Any) -> Op:
    return define(name, operands, dtype=same(allow=allow), shape=_one_shape(), **record)


_OF_REALS: dict[str, Callable[[Interval, Precision], Interval]] = {
    "STABLEHLO_CBRT": elementary.cbrt,
    "STABLEHLO_COSINE": elementary.cos,
    "STABLEHLO_EXPONENTIAL": elementary.exp,
    "STABLEHLO_FLOOR": lambda x, _: floats.monotone(np.floor, x),
    "STABLEHLO_LOG": elementary.log,
    "STABLEHLO_LOGISTIC": activations.logistic,
    "STABLEHLO_RSQRT": elementary.rsqrt,
    "STABLEHLO_TANH": activations.tanh,
}


def _function_of_reals(ctx: Context, x: Interval) -> Interval:
    if not x.is_float:
        raise NotEvaluable("it is not defined on integers that are not quantized")
    return _OF_REALS[ctx.node.op](x, ctx.precision)


for _name in _OF_REALS:
    _elementwise(_name, "x", REALS)(_function_of_reals)


@_elementwise("STABLEHLO_ABS", "x", REALS)
def absolute(ctx: Context, x: Interval) -> Interval:
    return elementary.absolute(x, ctx.dtype)


@_elementwise("STABLEHLO_NEGATE", "x", REALS)
def negate(ctx: Context, x: Interval) -> Interval:
    return elementary.negative(x, ctx.dtype)


@_elementwise("STABLEHLO_ADD", "x y", REALS | BOOLS)
def add(ctx: Context, x: Interval, y: Interval) -> Interval:
    if ctx.dtype is DType.BOOL:
        return Interval.combine(np.logical_or, x, y)
    return arithmetic.add(x, y, ctx.dtype, ctx.precision)


@_elementwise("STABLEHLO_SUBTRACT", "x y", REALS)
def subtract(ctx: Context, x: Interval, y: Interval) -> Interval:
    return arithmetic.subtract(x, y, ctx.dtype, ctx.precision)


@_elementwise("STABLEHLO_MULTIPLY", "x y", REALS | BOOLS)
def multiply(ctx: Context, x: Interval, y: Interval) -> Interval:
    if ctx.dtype is DType.BOOL:
        return Interval.combine(np.logical_and, x, y)
    return arithmetic.multiply(x, y, ctx.dtype, ctx.precision)


@_elementwise("STABLEHLO_DIVIDE", "x y", REALS)
def divide(ctx: Context, x: Interval, y: Interval) -> Interval:
    return arithmetic.divide(x, y, ctx.dtype, ctx.precision, ctx.undefined)


@_elementwise("STABLEHLO_POWER", "x y", REALS)
def power(ctx: Context, x: Interval, y: Interval) -> Interval:
    return arithmetic.power(x, y, ctx.dtype, ctx.precision, ctx.undefined)


def _extremum(function: Callable[[Array, Array], Array], x: Interval, y: Interval) -> Interval:
    """IEEE 754's maximum and minimum, which StableHLO demands, pass a NaN on."""
    return floats.corners(function, x, y) if x.is_float else Interval.combine(function, x, y)


@_elementwise("STABLEHLO_MAXIMUM", "x y", REALS | BOOLS, quantized="moves")
def maximum(ctx: Context, x: Interval, y: Interval) -> Interval:
    return _extremum(np.maximum, x, y)


@_elementwise("STABLEHLO_MINIMUM", "x y", REALS | BOOLS, quantized="moves")
def minimum(ctx: Context, x: Interval, y: Interval) -> Interval:
    return _extremum(np.minimum, x, y)


@define(
    "STABLEHLO_CLAMP",
    "min x max",
    dtype=same(allow=REALS),
    shape=_one_shape(0, 2),
    lead="x",
    quantized="moves",
)
def clamp(ctx: Context, low: Interval, x: Interval, high: Interval) -> Interval:
    return _extremum(np.minimum, _extremum(np.maximum, x, low), high)


@_elementwise("STABLEHLO_AND", "x y", INTEGERS | BOOLS, quantized="stored")
def and_(ctx: Context, x: Interval, y: Interval) -> Interval:
    return (
        Interval.combine(np.logical_and, x, y) if ctx.dtype is DType.BOOL else bitwise(np.bitwise_and, x, y)
    )


@_elementwise("STABLEHLO_OR", "x y", INTEGERS | BOOLS, quantized="stored")
def or_(ctx: Context, x: Interval, y: Interval) -> Interval:
    return Interval.combine(np.logical_or, x, y) if ctx.dtype is DType.BOOL else bitwise(np.bitwise_or, x, y)


@_elementwise("STABLEHLO_SHIFT_LEFT", "x y", INTEGERS, table="StablehloShiftLeftOptions", quantized="stored")
def shift_left(ctx: Context, x: Interval, y: Interval) -> Interval:
    return bitwise(np.left_shift, x, y).undetermined_where((y.value < 0) | (y.value >= ctx.dtype.bits))


@_elementwise("STABLEHLO_REMAINDER", "x y", REALS)
def remainder(ctx: Context, x: Interval, y: Interval) -> Interval:
    return arithmetic.remainder(x, y, ctx.dtype, ctx.precision, ctx.undefined)


@define(
    "STABLEHLO_COMPARE",
    "x y",
    dtype=fixed(DType.BOOL, 0, 1, allow=REALS | BOOLS),
    shape=_one_shape(),
    table="StablehloCompareOptions",
    options={
        "comparison_direction": Choice(*COMPARISONS),
        "compare_type": Choice("NOTYPE", "FLOAT", "FLOAT_TOTAL_ORDER", "SIGNED", "UNSIGNED"),
    },
)
def compare(
    ctx: Context, x: Interval, y: Interval, *, comparison_direction: str, compare_type: str
) -> Interval:
    if x.value.dtype == bool:
        x, y = (each.map(lambda array: array.astype(np.int8)) for each in (x, y))
    result = _COMPARE[comparison_direction](x, y)
    if compare_type != "FLOAT_TOTAL_ORDER" or not x.is_float:
        return result
    # The total order tells the signs of zeros and of NaNs apart, and intervals do not.
    zeros = (x.lower <= 0) & (x.upper >= 0) & (y.lower <= 0) & (y.upper >= 0)
    return result.undetermined_where(zeros | x.maybe_nan() | y.maybe_nan())


def _converted(node: Node) -> list[DType]:
    agreed(node, [0], FLOATS | INTEGERS | BOOLS)
    return declared(node)


@define("STABLEHLO_CONVERT", "x", dtype=_converted, shape=like_first)
def convert(ctx: Context, x: Interval) -> Interval:
    source = operand(ctx.node, 0)
    if not ctx.dtype.is_numeric:
        raise NotEvaluable(f"a cast to {ctx.dtype} has no agreed definition")
    result = casts.cast(x, DType.FLOAT32 if is_quantized(source) else source.dtype, ctx.dtype, ctx.precision)
    if x.value.dtype.kind in "iu" and ctx.dtype.is_integer:
        # The specification leaves open what a value that does not fit becomes.
        return result.undetermined_where((x.lower < ctx.dtype.min) | (x.upper > ctx.dtype.max))
    return result


def _selected(node: Node) -> DType:
    agreed(node, [0], BOOLS)
    return agreed(node, [1, 2])


@define(
    "STABLEHLO_SELECT",
    "pred on_true on_false",
    dtype=_selected,
    shape=_one_shape(0),
    lead="on_true",
    quantized="moves",
)
def select(ctx: Context, pred: Interval, on_true: Interval, on_false: Interval) -> Interval:
    return comparisons.select(pred, on_true, on_false)
