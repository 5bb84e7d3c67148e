"""Comparisons, boolean operators and selection."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.dialects.circle.common import BOOL, ORDERED, defined_on, scale_of, unary
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import Op, define
from circlecheck.oracle.ops.rules import BOOLS, agreed, broadcast_all, fixed, operand, same
from circlecheck.oracle.semantics import comparisons

#: Operands of different scales are brought to a common one with eight more bits.
_COMMON_STEP = 2.0**-8


def _comparison(name: str, table: str) -> Op:
    return define(name, "x y", dtype=fixed(DType.BOOL, 0, 1), shape=broadcast_all, table=table)


def _blurred(ctx: Context, x: Interval) -> Interval:
    """One operand, widened by the difference that quantized operands of two scales cannot resolve."""
    if not x.is_float or operand(ctx.node, 0).quant is None or scale_of(ctx, 0) == scale_of(ctx, 1):
        return x
    return x.widened(_COMMON_STEP * max(scale_of(ctx, 0), scale_of(ctx, 1)) + 2.0**-22 * x.magnitude())


def _ordered(ctx: Context, x: Interval) -> Interval:
    return _blurred(ctx, defined_on(ORDERED, ctx, x))


@_comparison("LESS", "LessOptions")
def less(ctx: Context, x: Interval, y: Interval) -> Interval:
    return comparisons.less(_ordered(ctx, x), y)


@_comparison("LESS_EQUAL", "LessEqualOptions")
def less_equal(ctx: Context, x: Interval, y: Interval) -> Interval:
    return comparisons.less_equal(_ordered(ctx, x), y)


@_comparison("GREATER", "GreaterOptions")
def greater(ctx: Context, x: Interval, y: Interval) -> Interval:
    return comparisons.less(_ordered(ctx, y), x)


@_comparison("GREATER_EQUAL", "GreaterEqualOptions")
def greater_equal(ctx: Context, x: Interval, y: Interval) -> Interval:
    return comparisons.less_equal(_ordered(ctx, y), x)


@_comparison("EQUAL", "EqualOptions")
def equal(ctx: Context, x: Interval, y: Interval) -> Interval:
    if not (operand(ctx.node, 0).dtype.is_numeric or operand(ctx.node, 0).dtype is DType.STRING):
        raise NotEvaluable("only numbers and strings can be compared")
    return comparisons.equal(_blurred(ctx, x), y)


@_comparison("NOT_EQUAL", "NotEqualOptions")
def not_equal(ctx: Context, x: Interval, y: Interval) -> Interval:
    return comparisons.logical_not(equal(ctx, x, y))


@define("LOGICAL_AND", "x y", dtype=same(0, 1), shape=broadcast_all, table="LogicalAndOptions")
def logical_and(ctx: Context, x: Interval, y: Interval) -> Interval:
    return Interval.combine(np.logical_and, defined_on(BOOL, ctx, x), y)


@define("LOGICAL_OR", "x y", dtype=same(0, 1), shape=broadcast_all, table="LogicalOrOptions")
def logical_or(ctx: Context, x: Interval, y: Interval) -> Interval:
    return Interval.combine(np.logical_or, defined_on(BOOL, ctx, x), y)


@unary("LOGICAL_NOT", "LogicalNotOptions")
def logical_not(ctx: Context, x: Interval) -> Interval:
    return comparisons.logical_not(defined_on(BOOL, ctx, x))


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
    return comparisons.select(condition, t, e)


@_selection("SELECT", "SelectOptions", _select_shape)
def select(ctx: Context, condition: Interval, t: Interval, e: Interval) -> Interval:
    aligned = condition.shape + (1,) * (len(t.shape) - len(condition.shape))
    return comparisons.select(condition.map(lambda array: array.reshape(aligned)), t, e)
