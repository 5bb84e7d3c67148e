"""Comparisons, boolean operators and selection."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.elementwise import BOOL, ORDERED, defined_on, scale_of, unary
from circlecheck.oracle.ops.record import Op, define
from circlecheck.oracle.ops.rules import BOOLS, agreed, broadcast_all, fixed, operand, same

#: Operands of different scales are brought to a common one with eight more bits.
_COMMON_STEP = 2.0**-8


def _comparison(name: str, table: str) -> Op:
    return define(name, "x y", dtype=fixed(DType.BOOL, 0, 1), shape=broadcast_all, table=table)


def _blurred(ctx: Context, x: Interval) -> Interval:
    """One operand, widened by the difference that quantized operands of two scales cannot resolve."""
    if not x.is_float or operand(ctx.node, 0).quant is None or scale_of(ctx, 0) == scale_of(ctx, 1):
        return x
    return x.widened(_COMMON_STEP * max(scale_of(ctx, 0), scale_of(ctx, 1)) + 2.0**-22 * x.magnitude())


def _either_if_unknown(result: Interval, x: Interval, y: Interval) -> Interval:
    """An unknown float may be NaN, which no ordering holds for."""
    return result if x.finite and y.finite else result.undetermined_where(x.unknown() | y.unknown())


def _below(ctx: Context, function: Callable[[Array, Array], Array], x: Interval, y: Interval) -> Interval:
    x = _blurred(ctx, defined_on(ORDERED, ctx, x))
    if x.exact and y.exact:
        return Interval(function(x.value, y.value))
    result = Interval(function(x.value, y.value), function(x.upper, y.lower), function(x.lower, y.upper))
    return _either_if_unknown(result, x, y)


def _not(x: Interval) -> Interval:
    return Interval(~x.value) if x.exact else Interval(~x.value, ~x.upper, ~x.lower)


@_comparison("LESS", "LessOptions")
def less(ctx: Context, x: Interval, y: Interval) -> Interval:
    return _below(ctx, np.less, x, y)


@_comparison("LESS_EQUAL", "LessEqualOptions")
def less_equal(ctx: Context, x: Interval, y: Interval) -> Interval:
    return _below(ctx, np.less_equal, x, y)


@_comparison("GREATER", "GreaterOptions")
def greater(ctx: Context, x: Interval, y: Interval) -> Interval:
    return _below(ctx, np.less, y, x)


@_comparison("GREATER_EQUAL", "GreaterEqualOptions")
def greater_equal(ctx: Context, x: Interval, y: Interval) -> Interval:
    return _below(ctx, np.less_equal, y, x)


@_comparison("EQUAL", "EqualOptions")
def equal(ctx: Context, x: Interval, y: Interval) -> Interval:
    if not (operand(ctx.node, 0).dtype.is_numeric or operand(ctx.node, 0).dtype is DType.STRING):
        raise NotEvaluable("only numbers and strings can be compared")
    x = _blurred(ctx, x)
    if x.exact and y.exact:
        return Interval(x.value == y.value)
    must = (x.lower == y.upper) & (x.upper == y.lower) & (x.lower == x.upper)
    if x.value.dtype.kind not in ORDERED:
        return Interval(x.value == y.value).undetermined_where((x.lower != x.upper) | (y.lower != y.upper))
    may = (x.lower <= y.upper) & (y.lower <= x.upper)
    return Interval(x.value == y.value, must, may)


@_comparison("NOT_EQUAL", "NotEqualOptions")
def not_equal(ctx: Context, x: Interval, y: Interval) -> Interval:
    return _not(equal(ctx, x, y))


@define("LOGICAL_AND", "x y", dtype=same(0, 1), shape=broadcast_all, table="LogicalAndOptions")
def logical_and(ctx: Context, x: Interval, y: Interval) -> Interval:
    return Interval.combine(np.logical_and, defined_on(BOOL, ctx, x), y)


@define("LOGICAL_OR", "x y", dtype=same(0, 1), shape=broadcast_all, table="LogicalOrOptions")
def logical_or(ctx: Context, x: Interval, y: Interval) -> Interval:
    return Interval.combine(np.logical_or, defined_on(BOOL, ctx, x), y)


@unary("LOGICAL_NOT", "LogicalNotOptions")
def logical_not(ctx: Context, x: Interval) -> Interval:
    return _not(defined_on(BOOL, ctx, x))


def _selected_type(node: Node) -> DType:
    agreed(node, [0], BOOLS)
    return agreed(node, [1, 2])


def _select_shape(node: Node) -> Shape:
    """The condition is a scalar, a vector that picks rows, or has the shape of both branches."""
    condition = operand(node, 0).shape
    shape = shapes.merge(operand(node, 1).shape, operand(node, 2).shape)
    if not condition or (shape is None and len(condition) == 1):
        return shape
    if len(condition) == 1 and shape:
        return (shapes.merge_dim(condition[0], shape[0], "the condition's length and the rows"), *shape[1:])
    return shapes.merge(condition, shape)


def _selection(name: str, table: str, shape: Callable[[Node], Shape]) -> Op:
    return define(
        name, "condition t e", dtype=_selected_type, shape=shape, table=table, lead="t", quantized="moves"
    )


@_selection("SELECT_V2", "SelectV2Options", broadcast_all)
def select_v2(ctx: Context, condition: Interval, t: Interval, e: Interval) -> Interval:
    if not condition.exact and t.value.dtype.kind not in ORDERED:
        raise NotEvaluable("the condition is not determined")
    return arithmetic.select(condition.upper, ~condition.lower, condition.value, t, e)


@_selection("SELECT", "SelectOptions", _select_shape)
def select(ctx: Context, condition: Interval, t: Interval, e: Interval) -> Interval:
    aligned = condition.shape + (1,) * (len(t.shape) - len(condition.shape))
    return select_v2(ctx, condition.map(lambda array: array.reshape(aligned)), t, e)
