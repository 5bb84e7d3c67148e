"""Activation functions as operators of their own."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle.common import (
    FLOAT,
    REAL,
    defined_on,
    method_slack,
    real_operand,
    scale_of,
    table_slack,
    unary,
)
from circlecheck.oracle.ir import DType, Node
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import DEFAULT_SLACK, define, type_label
from circlecheck.oracle.ops.rules import agreed, broadcast_all, operand
from circlecheck.oracle.semantics import activations, approximations, quantization
from circlecheck.oracle.semantics.activations import CLAMPS, activate


def clamp(ctx: Context, x: Interval) -> Interval:
    return activate(defined_on(REAL, ctx, x), ctx.node.op, ctx.precision)


for _name in CLAMPS:
    unary(_name)(clamp)


def _leaky_slack(ctx: Context) -> Any:
    """8-bit vector kernels multiply in 16 bits, which leaves the multiplier 8 fractional bits."""
    if operand(ctx.node, 0).dtype.bits > 8:
        return DEFAULT_SLACK
    x, step = real_operand(ctx), scale_of(ctx, 0)
    above = approximations.lane_multiplier_error(x.upper / step, step / scale_of(ctx))
    below = approximations.lane_multiplier_error(-x.lower / step, ctx["alpha"] * step / scale_of(ctx))
    return np.fmax(DEFAULT_SLACK, quantization.MARGIN + np.fmax(above, below))


@unary("LEAKY_RELU", "LeakyReluOptions", options={"alpha": 0.2}, slack=_leaky_slack)
def leaky_relu(ctx: Context, x: Interval, *, alpha: float) -> Interval:
    slope = arithmetic.rounded_once(arithmetic.constant(alpha), ctx.precision)
    return activations.leaky_relu(defined_on(FLOAT, ctx, x), slope, ctx.precision)


def _prelu_type(node: Node) -> DType:
    """TF Lite pairs 16-bit activations with 8-bit slopes, as it does with weights."""
    x, alpha = operand(node, 0), operand(node, 1)
    if (type_label(x), type_label(alpha)) == ("qint16", "qint8"):
        return x.dtype
    return agreed(node, (0, 1))


@define("PRELU", "x alpha", dtype=_prelu_type, shape=broadcast_all)
def prelu(ctx: Context, x: Interval, alpha: Interval) -> Interval:
    return activations.leaky_relu(defined_on(FLOAT, ctx, x), alpha, ctx.precision)


@unary("ELU", slack=table_slack(activations.elu_curve))
def elu(ctx: Context, x: Interval) -> Interval:
    return activations.elu(defined_on(FLOAT, ctx, x), ctx.precision)


def _gelu_slack(ctx: Context) -> Any:
    return table_slack(activations.gelu_tanh_curve if ctx["approximate"] else activations.gelu_erf_curve)(ctx)


@unary("GELU", "GeluOptions", options={"approximate": False}, slack=_gelu_slack)
def gelu(ctx: Context, x: Interval, *, approximate: bool) -> Interval:
    return activations.gelu(defined_on(FLOAT, ctx, x), ctx.precision, through_tanh=approximate)


def _hard_swish_slack(ctx: Context) -> Any:
    if operand(ctx.node, 0).dtype.bits > 8:
        return table_slack(activations.hard_swish_curve)(ctx)
    # The 8-bit kernel works in 16 bits: it rounds three times, to at best a 128th of an input step.
    return method_slack(ctx, 4 / 128 * scale_of(ctx, 0) / scale_of(ctx))


@unary("HARD_SWISH", "HardSwishOptions", slack=_hard_swish_slack)
def hard_swish(ctx: Context, x: Interval) -> Interval:
    return activations.hard_swish(defined_on(FLOAT, ctx, x), ctx.precision)


def _sigmoid_slack(ctx: Context) -> Any:
    """16-bit kernels round the operand to 1/12288 and interpolate in a sigmoid table of 256 entries."""
    if operand(ctx.node, 0).dtype.bits <= 8:
        return DEFAULT_SLACK
    # tanh(x) = 2 sigmoid(2x) - 1 doubles the error.
    return method_slack(ctx, (3.5 if ctx.node.op == "TANH" else 1.75) * 2.0**-15 / scale_of(ctx))


@unary("LOGISTIC", slack=_sigmoid_slack)
def logistic(ctx: Context, x: Interval) -> Interval:
    return activations.logistic(defined_on(FLOAT, ctx, x), ctx.precision)


@unary("TANH", slack=_sigmoid_slack)
def tanh(ctx: Context, x: Interval) -> Interval:
    return activations.tanh(defined_on(FLOAT, ctx, x), ctx.precision)
