"""Elementwise arithmetic on two or more operands."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, budgets, integers, sums
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.elementwise import real_operand, scale_of
from circlecheck.oracle.ops.options import ACTIVATION
from circlecheck.oracle.ops.record import DEFAULT_SLACK, Op, define, is_quantized
from circlecheck.oracle.ops.rules import COMPLEX, REALS, broadcast_all, operand, require, same
from circlecheck.oracle.semantics.activations import activate


def _binary(name: str, table: str | None, allow: frozenset[DType] = REALS, **record: object) -> Op:
    return define(name, "x y", dtype=same(0, 1, allow=allow), shape=broadcast_all, table=table, **record)


def _fused(ctx: Context, result: Interval) -> Interval:
    return activate(result, ctx["activation"], ctx.precision)


def _common_step(ctx: Context, extra_bits: int) -> float:
    """Integer kernels round both operands to one scale: twice the coarser one, with some more bits."""
    return 2 * max(scale_of(ctx, 0), scale_of(ctx, 1)) * 2.0**-extra_bits


def _sum_slack(ctx: Context) -> float:
    # 8-bit vector kernels have multipliers of 20 bits instead, for operands of 8.
    return DEFAULT_SLACK + 1.5 * _common_step(
        ctx, 13 if ctx.node.outputs[0].dtype.bits <= 8 else 15
    ) / scale_of(ctx)


_SUM_OPTIONS = {"activation": ACTIVATION, "pot_scale_int16": False}


@_binary("ADD", "AddOptions", options=_SUM_OPTIONS, slack=_sum_slack)
def add(ctx: Context, x: Interval, y: Interval) -> Interval:
    if x.is_float:
        return _fused(ctx, arithmetic.add(x, y, ctx.precision))
    return _fused(ctx, integers.exactly(np.add, ctx.dtype, x, y))


@_binary("SUB", "SubOptions", options=_SUM_OPTIONS, slack=_sum_slack)
def sub(ctx: Context, x: Interval, y: Interval) -> Interval:
    if x.is_float:
        return _fused(ctx, arithmetic.subtract(x, y, ctx.precision))
    return _fused(ctx, integers.exactly(np.subtract, ctx.dtype, x, y))


@_binary("MUL", "MulOptions", REALS | COMPLEX, options={"activation": ACTIVATION})
def mul(ctx: Context, x: Interval, y: Interval) -> Interval:
    if ctx.dtype.is_complex:
        if ctx["activation"] != "NONE":
            raise NotEvaluable("complex numbers have no order to clamp by")
        return arithmetic.complex_multiply(x, y, ctx.precision)
    if x.is_float:
        return _fused(ctx, arithmetic.multiply(x, y, ctx.precision))
    return _fused(ctx, integers.exactly(np.multiply, ctx.dtype, x, y))


def _may_be_zero(y: Interval) -> Array:
    return np.asarray((y.lower <= 0) & (y.upper >= 0))


def _integer_division(
    ctx: Context, function: Callable[[Array, Array], Array], x: Interval, y: Interval
) -> Interval:
    traps = _may_be_zero(y)
    if ctx.dtype.min < 0:
        traps = traps | ((x.lower == ctx.dtype.min) & (y.lower <= -1) & (y.upper >= -1))
    if traps.any():
        ctx.undefined("integer division by zero, or overflowing")
    return Interval(function(x.value, y.value)).undetermined_where(traps | integers.inexact(x, y))


@_binary("DIV", "DivOptions", options={"activation": ACTIVATION})
def div(ctx: Context, x: Interval, y: Interval) -> Interval:
    if x.is_float:
        result = _fused(ctx, arithmetic.divide(x, y, ctx.precision))
        if is_quantized(ctx.node.outputs[0]) and (zero := _may_be_zero(y)).any():
            # A quantized type has no infinity, and TF Lite's kernel refuses such a divisor on purpose.
            ctx.undefined("quantized division by zero")
            return result.undetermined_where(zero)
        return result
    # Integers round towards zero.
    return _fused(ctx, _integer_division(ctx, lambda a, b: (a - np.fmod(a, b)) // b, x, y))


@_binary("FLOOR_DIV", "FloorDivOptions")
def floor_div(ctx: Context, x: Interval, y: Interval) -> Interval:
    if not x.is_float:
        return _integer_division(ctx, np.floor_divide, x, y)
    if (zero := _may_be_zero(y)).any():
        ctx.undefined("division by zero")
    return arithmetic.monotone(np.floor, arithmetic.divide(x, y, ctx.precision)).undetermined_where(zero)


@_binary("FLOOR_MOD", "FloorModOptions")
def floor_mod(ctx: Context, x: Interval, y: Interval) -> Interval:
    if not x.is_float:
        return _integer_division(ctx, np.mod, x, y)
    # fmod is exact; adding y to it, to take y's sign, rounds once.
    result = arithmetic.rounded_once(Interval(np.mod(x.value, y.value)), ctx.precision)
    if not (x.exact and y.exact):
        turns = arithmetic.monotone(np.floor, arithmetic.divide(x, y, ctx.precision))
        # An exact divisor does not drift, even over more turns than the type can count.
        drift = np.where(y.lower == y.upper, 0.0, turns.magnitude() * y.radius())
        result = result.widened(x.radius() + drift + ctx.precision.unit * y.magnitude())
        result = result.undetermined_where((turns.lower != turns.upper) & integers.inexact(x, y))
    return result.undetermined_where(~np.isfinite(x.magnitude() + y.magnitude()) | (y.value == 0))


def _squared_difference_slack(ctx: Context) -> Any:
    """The square must fit 32 bits, which leaves 8-bit operands 7 more bits and 16-bit ones none."""
    x, y = (real_operand(ctx, index) for index in range(2))
    error = 1.5 * _common_step(ctx, 7 if ctx.node.outputs[0].dtype.bits <= 8 else 0)
    difference = np.maximum(x.upper - y.lower, y.upper - x.lower)
    return DEFAULT_SLACK + (2 * difference + error) * error / scale_of(ctx)


@_binary("SQUARED_DIFFERENCE", "SquaredDifferenceOptions", slack=_squared_difference_slack)
def squared_difference(ctx: Context, x: Interval, y: Interval) -> Interval:
    if x.is_float:
        return arithmetic.square(arithmetic.subtract(x, y, ctx.precision), ctx.precision)
    return integers.exactly(lambda a, b: (a - b) * (a - b), ctx.dtype, x, y)


@_binary("MAXIMUM", "MaximumMinimumOptions", quantized="moves")
def maximum(ctx: Context, x: Interval, y: Interval) -> Interval:
    return arithmetic.extremum(np.maximum, x, y)


@_binary("MINIMUM", "MaximumMinimumOptions", quantized="moves")
def minimum(ctx: Context, x: Interval, y: Interval) -> Interval:
    return arithmetic.extremum(np.minimum, x, y)


@_binary("POW", "PowOptions")
def power(ctx: Context, x: Interval, y: Interval) -> Interval:
    if not x.is_float:
        if np.any(y.lower < 0):
            ctx.undefined("an integer to a negative power")
        result = integers.exactly(lambda a, b: np.power(a, np.maximum(b, 0)), ctx.dtype, x, y)
        return result.undetermined_where((y.lower < 0) | integers.inexact(x, y))
    image = arithmetic.corners(np.power, x, y)
    at_zero = (x.lower <= 0) & (x.upper >= 0)
    if not x.exact:
        # Over a base that straddles zero, a power turns or has a pole there.
        image = image.hull(Interval(np.power(np.where(at_zero, 0.0, x.value), y.value)))
    exponent = Interval(np.nan_to_num(y.value * np.log(np.abs(x.value)), posinf=0.0, neginf=0.0))
    # x**0.5 may become a square root, which differs at -inf; a computed zero may have either sign.
    unclear = (at_zero & (y.lower <= 0) & integers.inexact(x, y)) | np.isneginf(x.lower)
    unclear = unclear | ((x.lower < 0) & integers.inexact(y)) | (at_zero & (y.lower < 0) & (not x.given))
    return budgets.spend("POW", image, exponent, ctx.precision).undetermined_where(unclear)


@_binary("ATAN2", "ATan2Options")
def atan2(ctx: Context, y: Interval, x: Interval) -> Interval:
    on_cut = (y.lower <= 0) & (y.upper >= 0) & (x.lower <= 0)
    if x.given and y.given:
        on_cut = on_cut & integers.inexact(x, y)
    image = arithmetic.corners(np.arctan2, y, x)
    return budgets.spend("ATAN2", image, y, ctx.precision).undetermined_where(on_cut)


def _common_shape(node: Node) -> Shape:
    require(node.inputs, "needs at least one operand")
    return functools.reduce(shapes.merge, (operand(node, index).shape for index in range(len(node.inputs))))


@define("ADD_N", "inputs*", dtype=same(allow=REALS), shape=_common_shape, table="AddNOptions")
def add_n(ctx: Context, *inputs: Interval) -> Interval:
    stacked = Interval.combine(lambda *arrays: np.stack(arrays), *inputs)
    if stacked.is_float:
        return sums.total(lambda array: array.sum(0), stacked, len(inputs), ctx.precision)
    return integers.exactly(lambda array: array.sum(0), ctx.dtype, stacked)
