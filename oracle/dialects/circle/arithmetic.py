"""Elementwise arithmetic on two or more operands."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle import bit_exact
from circlecheck.oracle.dialects.circle.common import method_slack, real_operand, scale_of
from circlecheck.oracle.dialects.circle.options import ACTIVATION
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import DEFAULT_SLACK, Op, define, is_quantized
from circlecheck.oracle.ops.rules import COMPLEX, REALS, broadcast_all, operand, require, same
from circlecheck.oracle.semantics import arithmetic
from circlecheck.oracle.semantics.activations import activate


def _binary(name: str, table: str | None, allow: frozenset[DType] = REALS, **record: object) -> Op:
    return define(name, "x y", dtype=same(0, 1, allow=allow), shape=broadcast_all, table=table, **record)


def _common_step(ctx: Context, extra_bits: int) -> float:
    """Integer kernels round both operands to one scale: twice the coarser one, with some more bits."""
    return 2 * max(scale_of(ctx, 0), scale_of(ctx, 1)) * 2.0**-extra_bits


def _sum_slack(ctx: Context) -> float:
    # 8-bit vector kernels have multipliers of 20 bits instead, for operands of 8.
    return DEFAULT_SLACK + 1.5 * _common_step(
        ctx, 13 if ctx.node.outputs[0].dtype.bits <= 8 else 15
    ) / scale_of(ctx)


_SUM_OPTIONS = {"activation": ACTIVATION, "pot_scale_int16": False}


@_binary("ADD", "AddOptions", options=_SUM_OPTIONS, slack=_sum_slack, bit_exact=bit_exact.ADD)
def add(ctx: Context, x: Interval, y: Interval, *, activation: str) -> Interval:
    return activate(arithmetic.add(x, y, ctx.dtype, ctx.precision), activation, ctx.precision)


@_binary("SUB", "SubOptions", options=_SUM_OPTIONS, slack=_sum_slack, bit_exact=bit_exact.SUB)
def sub(ctx: Context, x: Interval, y: Interval, *, activation: str) -> Interval:
    return activate(arithmetic.subtract(x, y, ctx.dtype, ctx.precision), activation, ctx.precision)


@_binary("MUL", "MulOptions", REALS | COMPLEX, options={"activation": ACTIVATION}, bit_exact=bit_exact.MUL)
def mul(ctx: Context, x: Interval, y: Interval, *, activation: str) -> Interval:
    if ctx.dtype.is_complex and activation != "NONE":
        raise NotEvaluable("complex numbers have no order to clamp by")
    return activate(arithmetic.multiply(x, y, ctx.dtype, ctx.precision), activation, ctx.precision)


@_binary("DIV", "DivOptions", options={"activation": ACTIVATION})
def div(ctx: Context, x: Interval, y: Interval, *, activation: str) -> Interval:
    quotient = arithmetic.divide(x, y, ctx.dtype, ctx.precision, ctx.undefined)
    result = activate(quotient, activation, ctx.precision)
    if is_quantized(ctx.node.outputs[0]) and x.is_float and (zero := arithmetic.may_be_zero(y)).any():
        # A quantized type has no infinity, and TF Lite's kernel refuses such a divisor on purpose.
        ctx.undefined("quantized division by zero")
        return result.undetermined_where(zero)
    return result


@_binary("FLOOR_DIV", "FloorDivOptions")
def floor_div(ctx: Context, x: Interval, y: Interval) -> Interval:
    return arithmetic.floor_divide(x, y, ctx.dtype, ctx.precision, ctx.undefined)


@_binary("FLOOR_MOD", "FloorModOptions")
def floor_mod(ctx: Context, x: Interval, y: Interval) -> Interval:
    return arithmetic.floor_mod(x, y, ctx.dtype, ctx.precision, ctx.undefined)


def _squared_difference_slack(ctx: Context) -> Any:
    """The square must fit 32 bits, which leaves 8-bit operands 7 more bits and 16-bit ones none."""
    x, y = (real_operand(ctx, index) for index in range(2))
    error = 1.5 * _common_step(ctx, 7 if ctx.node.outputs[0].dtype.bits <= 8 else 0)
    difference = np.maximum(x.upper - y.lower, y.upper - x.lower)
    return method_slack(ctx, (2 * difference + error) * error / scale_of(ctx))


@_binary("SQUARED_DIFFERENCE", "SquaredDifferenceOptions", slack=_squared_difference_slack)
def squared_difference(ctx: Context, x: Interval, y: Interval) -> Interval:
    return arithmetic.squared_difference(x, y, ctx.dtype, ctx.precision)


@_binary("MAXIMUM", "MaximumMinimumOptions", quantized="moves")
def maximum(ctx: Context, x: Interval, y: Interval) -> Interval:
    return arithmetic.maximum(x, y)


@_binary("MINIMUM", "MaximumMinimumOptions", quantized="moves")
def minimum(ctx: Context, x: Interval, y: Interval) -> Interval:
    return arithmetic.minimum(x, y)


@_binary("POW", "PowOptions")
def power(ctx: Context, x: Interval, y: Interval) -> Interval:
    return arithmetic.power(x, y, ctx.dtype, ctx.precision, ctx.undefined)


@_binary("ATAN2", "ATan2Options")
def atan2(ctx: Context, y: Interval, x: Interval) -> Interval:
    return arithmetic.atan2(y, x, ctx.precision)


def _common_shape(node: Node) -> Shape:
    require(node.inputs, "needs at least one operand")
    return functools.reduce(shapes.merge, (operand(node, index).shape for index in range(len(node.inputs))))


@define("ADD_N", "inputs*", dtype=same(allow=REALS), shape=_common_shape, table="AddNOptions")
def add_n(ctx: Context, *inputs: Interval) -> Interval:
    return arithmetic.add_all(inputs, ctx.dtype, ctx.precision)
