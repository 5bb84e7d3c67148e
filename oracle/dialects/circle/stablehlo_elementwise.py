"""StableHLO's elementwise operators. They do not broadcast, and most equal a builtin operator."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle.bits import bitwise
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, budgets, integers
from circlecheck.oracle.ops.borrowing import borrow
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.record import Op, define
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

#: The builtin operator that each one equals, with its operands and types.
EQUIVALENTS = {
    "STABLEHLO_ABS": ("ABS", "x", REALS),
    "STABLEHLO_NEGATE": ("NEG", "x", REALS),
    "STABLEHLO_COSINE": ("COS", "x", REALS),
    "STABLEHLO_EXPONENTIAL": ("EXP", "x", REALS),
    "STABLEHLO_FLOOR": ("FLOOR", "x", REALS),
    "STABLEHLO_LOG": ("LOG", "x", REALS),
    "STABLEHLO_LOGISTIC": ("LOGISTIC", "x", REALS),
    "STABLEHLO_RSQRT": ("RSQRT", "x", REALS),
    "STABLEHLO_TANH": ("TANH", "x", REALS),
    "STABLEHLO_ADD": ("ADD", "x y", REALS | BOOLS),
    "STABLEHLO_SUBTRACT": ("SUB", "x y", REALS),
    "STABLEHLO_MULTIPLY": ("MUL", "x y", REALS | BOOLS),
    "STABLEHLO_DIVIDE": ("DIV", "x y", REALS),
    "STABLEHLO_POWER": ("POW", "x y", REALS),
}
#: On booleans, a sum is an or and a product an and.
ON_BOOLEANS = {"ADD": "LOGICAL_OR", "MUL": "LOGICAL_AND"}
#: Comparison directions in the schema's order.
COMPARISONS = {
    "EQ": "EQUAL",
    "NE": "NOT_EQUAL",
    "GE": "GREATER_EQUAL",
    "GT": "GREATER",
    "LE": "LESS_EQUAL",
    "LT": "LESS",
}
_NEED_REALS = frozenset({"COS", "EXP", "FLOOR", "LOG", "LOGISTIC", "RSQRT", "TANH"})


def _one_shape(*may_be_scalar: int) -> Callable[[Node], Shape]:
    def rule(node: Node) -> Shape:
        found = [operand(node, index).shape for index in range(len(node.inputs))]
        full = [shape for index, shape in enumerate(found) if shape or index not in may_be_scalar]
        return functools.reduce(shapes.merge, full)

    return rule


def _elementwise(name: str, operands: str, allow: Collection[DType], **record: Any) -> Op:
    return define(name, operands, dtype=same(allow=allow), shape=_one_shape(), **record)


def _require_reals(x: Interval) -> None:
    if not x.is_float:
        raise NotEvaluable("it is not defined on integers that are not quantized")


def _like_builtin(ctx: Context, x: Interval, *others: Interval) -> Interval:
    builtin = EQUIVALENTS[ctx.node.op][0]
    if builtin in _NEED_REALS:
        _require_reals(x)
    return borrow(ctx, ON_BOOLEANS[builtin] if ctx.dtype is DType.BOOL else builtin, x, *others)


for _name, (_, _operands, _types) in EQUIVALENTS.items():
    _elementwise(_name, _operands, _types)(_like_builtin)


@_elementwise("STABLEHLO_CBRT", "x", REALS)
def cbrt(ctx: Context, x: Interval) -> Interval:
    _require_reals(x)
    return budgets.elementary("CBRT", np.cbrt, x, ctx.precision)


def _extremum(function: Callable[[Array, Array], Array], x: Interval, y: Interval) -> Interval:
    """IEEE 754's maximum and minimum, which StableHLO demands, pass a NaN on."""
    return arithmetic.corners(function, x, y) if x.is_float else Interval.combine(function, x, y)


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
    """It has the dividend's sign, and is exact."""
    result = Interval(np.fmod(x.value, y.value))
    if not x.is_float:
        return result.undetermined_where(integers.inexact(borrow(ctx, "DIV", x, y)))
    if not (x.exact and y.exact):
        turns = arithmetic.monotone(np.trunc, arithmetic.divide(x, y, ctx.precision))
        result = result.widened(x.radius() + turns.magnitude() * y.radius())
        open_turns = (turns.lower != turns.upper) | ~np.isfinite(x.magnitude() + y.magnitude())
        result = result.undetermined_where(open_turns & integers.inexact(x, y))
    return arithmetic.rounded_once(result, ctx.precision)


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
def compare(ctx: Context, x: Interval, y: Interval) -> Interval:
    if x.value.dtype == bool:
        x, y = (each.map(lambda array: array.astype(np.int8)) for each in (x, y))
    result = borrow(ctx, COMPARISONS[ctx["comparison_direction"]], x, y)
    if ctx["compare_type"] != "FLOAT_TOTAL_ORDER" or not x.is_float:
        return result
    # The total order tells the signs of zeros and of NaNs apart, and intervals do not.
    zeros = (x.lower <= 0) & (x.upper >= 0) & (y.lower <= 0) & (y.upper >= 0)
    return result.undetermined_where(zeros | x.maybe_nan() | y.maybe_nan())


def _converted(node: Node) -> list[DType]:
    agreed(node, [0], FLOATS | INTEGERS | BOOLS)
    return declared(node)


@define("STABLEHLO_CONVERT", "x", dtype=_converted, shape=like_first)
def convert(ctx: Context, x: Interval) -> Interval:
    result = borrow(ctx, "CAST", x)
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
    return arithmetic.select(pred.upper, ~pred.lower, pred.value, on_true, on_false)
