"""Activation functions as operators of their own."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, DType, Node
from circlecheck.oracle.numerics import Interval, arithmetic, budgets
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.elementwise import (
    FLOAT,
    REAL,
    defined_on,
    real_operand,
    scale_of,
    table_slack,
    unary,
)
from circlecheck.oracle.ops.record import DEFAULT_SLACK, define, type_label
from circlecheck.oracle.ops.rules import agreed, broadcast_all, operand
from circlecheck.oracle.semantics.activations import CLAMPS, activate


def clamp(ctx: Context, x: Interval) -> Interval:
    return activate(defined_on(REAL, ctx, x), ctx.node.op, ctx.precision)


for _name in CLAMPS:
    unary(_name)(clamp)


def _leaky(ctx: Context, x: Interval, slope: Interval) -> Interval:
    scaled = arithmetic.multiply(defined_on(FLOAT, ctx, x), slope, ctx.precision)
    result = arithmetic.select(x.upper >= 0, x.lower < 0, x.value >= 0, x, scaled)
    if x.finite and slope.finite:
        return result
    # Whether the side not taken is multiplied too is the kernel's choice.
    zero_slope = (slope.lower <= 0) & (slope.upper >= 0)
    return result.undetermined_where(
        x.unknown() | ~np.isfinite(slope.magnitude()) | (np.isinf(x.magnitude()) & zero_slope)
    )


def _leaky_slack(ctx: Context) -> Any:
    """8-bit vector kernels multiply in 16 bits, which leaves the multiplier 8 fractional bits."""
    if operand(ctx.node, 0).dtype.bits > 8:
        return DEFAULT_SLACK
    steps = real_operand(ctx).magnitude() / scale_of(ctx, 0)
    return np.maximum(DEFAULT_SLACK, steps * 2.0**-9)


@unary("LEAKY_RELU", "LeakyReluOptions", options={"alpha": 0.2}, slack=_leaky_slack)
def leaky_relu(ctx: Context, x: Interval) -> Interval:
    return _leaky(ctx, x, arithmetic.rounded_once(arithmetic.constant(ctx["alpha"]), ctx.precision))


def _prelu_type(node: Node) -> DType:
    """TF Lite pairs 16-bit activations with 8-bit slopes, as it does with weights."""
    x, alpha = operand(node, 0), operand(node, 1)
    if (type_label(x), type_label(alpha)) == ("qint16", "qint8"):
        return x.dtype
    return agreed(node, (0, 1))


@define("PRELU", "x alpha", dtype=_prelu_type, shape=broadcast_all)
def prelu(ctx: Context, x: Interval, alpha: Interval) -> Interval:
    return _leaky(ctx, x, alpha)


def _elu(x: Array) -> Array:
    return np.where(x > 0, x, np.expm1(x))


@unary("ELU", slack=table_slack(_elu))
def elu(ctx: Context, x: Interval) -> Interval:
    return budgets.elementary("ELU", _elu, defined_on(FLOAT, ctx, x), ctx.precision)


def _gated(ctx: Context, function: Any, x: Interval, lowest_at: float) -> Interval:
    """``x`` times a gate that goes from 0 to 1. At -inf that is NaN as written, and 0 in the limit."""
    result = budgets.elementary(ctx.node.op, function, defined_on(FLOAT, ctx, x), ctx.precision, lowest_at)
    return result if x.finite else result.undetermined_where(np.isneginf(x.lower))


def _gelu_erf(x: Array) -> Array:
    # Loading SciPy takes longer than judging most models.
    from scipy.special import ndtr

    return x * ndtr(x)


def _gelu_tanh(x: Array) -> Array:
    return x * _logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))


def _gelu_slack(ctx: Context) -> Any:
    return table_slack(_gelu_tanh if ctx["approximate"] else _gelu_erf)(ctx)


@unary("GELU", "GeluOptions", options={"approximate": False}, slack=_gelu_slack)
def gelu(ctx: Context, x: Interval) -> Interval:
    if ctx["approximate"]:
        return _gated(ctx, _gelu_tanh, x, -0.7524614220710163)
    return _gated(ctx, _gelu_erf, x, -0.7517915246935645)


def _hard_swish(x: Array) -> Array:
    return x * (np.minimum(np.maximum(x + 3, 0), 6) / 6)


def _hard_swish_slack(ctx: Context) -> Any:
    if operand(ctx.node, 0).dtype.bits > 8:
        return table_slack(_hard_swish)(ctx)
    # The 8-bit kernel works in 16 bits: it rounds three times, to at best a 128th of an input step.
    return DEFAULT_SLACK + 4 / 128 * scale_of(ctx, 0) / scale_of(ctx)


@unary("HARD_SWISH", "HardSwishOptions", slack=_hard_swish_slack)
def hard_swish(ctx: Context, x: Interval) -> Interval:
    # It is flat below -3, so the ends of an interval there bound it too.
    return _gated(ctx, _hard_swish, x, -1.5)


def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _sigmoid_slack(ctx: Context) -> float:
    """16-bit kernels round the operand to 1/12288 and interpolate in a sigmoid table of 256 entries."""
    if operand(ctx.node, 0).dtype.bits <= 8:
        return DEFAULT_SLACK
    # tanh(x) = 2 sigmoid(2x) - 1 doubles the error.
    return DEFAULT_SLACK + (3.5 if ctx.node.op == "TANH" else 1.75) * 2.0**-15 / scale_of(ctx)


@unary("LOGISTIC", slack=_sigmoid_slack)
def logistic(ctx: Context, x: Interval) -> Interval:
    return budgets.elementary("LOGISTIC", _logistic, defined_on(FLOAT, ctx, x), ctx.precision)


@unary("TANH", slack=_sigmoid_slack)
def tanh(ctx: Context, x: Interval) -> Interval:
    return activate(defined_on(FLOAT, ctx, x), "TANH", ctx.precision)
