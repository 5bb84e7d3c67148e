"""Activation functions."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.dialects.onnx import pointwise
from circlecheck.oracle.dialects.onnx.pointwise import attribute, elementwise, looked_up
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, budgets, integers
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import like_first, operand
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import activations, comparisons

_APPROXIMATE = {"approximate": Choice("none", "tanh")}
_ZERO, _ONE = arithmetic.constant(0.0), arithmetic.constant(1.0)


@elementwise("Relu", quantized="real")
def relu(ctx: Context, x: Interval) -> Interval:
    return activations.activate(x, "RELU", ctx.precision)


@elementwise("LeakyRelu", quantized="real")
def leaky_relu(ctx: Context, x: Interval, *, alpha: float) -> Interval:
    return activations.leaky_relu(x, attribute(ctx, alpha), ctx.precision)


def _prelu_shape(node: Node) -> Shape:
    pointwise.require_broadcast_to(node, 1, like_first(node))
    return like_first(node)


@elementwise("PRelu", since=7, shape=_prelu_shape, quantized="real")
def prelu(ctx: Context, x: Interval, slope: Interval) -> Interval:
    if x.is_float:
        return activations.leaky_relu(x, slope, ctx.precision)
    return integers.exactly(lambda a, b: np.where(a < 0, a * b, a), ctx.dtype, x, slope)


@elementwise("ThresholdedRelu")
def thresholded_relu(ctx: Context, x: Interval, *, alpha: float) -> Interval:
    return comparisons.select(comparisons.less(attribute(ctx, alpha), x), x, _ZERO)


@elementwise("Shrink")
def shrink(ctx: Context, x: Interval, *, lambd: float, bias: float) -> Interval:
    if lambd < 0 or not (x.is_float or bias.is_integer()):
        raise NotEvaluable("a negative lambd, or a fractional bias on integers, has no agreed meaning")
    if not x.is_float:
        # Unsigned arrays take no negative number.
        move, step = np.subtract if bias > 0 else np.add, abs(int(bias))
        return integers.exactly(
            lambda a: np.where(np.abs(a) > lambd, move(a, np.sign(a) * step), 0), ctx.dtype, x
        )
    limit, offset = attribute(ctx, lambd), attribute(ctx, bias)
    above = comparisons.select(
        comparisons.less(limit, x), arithmetic.subtract(x, offset, ctx.precision), _ZERO
    )
    is_below = comparisons.less(x, arithmetic.negate(limit))
    return comparisons.select(is_below, arithmetic.add(x, offset, ctx.precision), above)


@elementwise("Sigmoid", **looked_up(activations.logistic_curve))
def sigmoid(ctx: Context, x: Interval) -> Interval:
    return activations.logistic(x, ctx.precision)


@elementwise("Tanh", **looked_up(np.tanh))
def tanh(ctx: Context, x: Interval) -> Interval:
    return activations.tanh(x, ctx.precision)


@elementwise("HardSigmoid", quantized="real")
def hard_sigmoid(ctx: Context, x: Interval, *, alpha: float, beta: float) -> Interval:
    scaled = arithmetic.multiply(x, attribute(ctx, alpha), ctx.precision)
    return activations.activate(
        arithmetic.add(scaled, attribute(ctx, beta), ctx.precision), "RELU_0_TO_1", ctx.precision
    )


@elementwise("HardSwish", **looked_up(activations.hard_swish_curve))
def hard_swish(ctx: Context, x: Interval) -> Interval:
    return _with_float32_constants(ctx, x, activations.hard_swish(x, ctx.precision))


@elementwise("Gelu", options=_APPROXIMATE, **looked_up(activations.gelu_erf_curve))
def gelu(ctx: Context, x: Interval, *, approximate: str) -> Interval:
    result = activations.gelu(x, ctx.precision, through_tanh=approximate == "tanh")
    return _with_float32_constants(ctx, x, result)


def _with_float32_constants(ctx: Context, x: Interval, gated: Interval) -> Interval:
    """ONNX's function bodies spell a gate's constants in float32, even for float64."""
    if ctx.dtype is not DType.FLOAT64:
        return gated
    return gated.widened(FLOAT32.unit * np.fmin(x.magnitude(), 4))


@elementwise("Elu")
def elu(ctx: Context, x: Interval, *, alpha: float) -> Interval:
    below = arithmetic.multiply(activations.elu(x, ctx.precision), attribute(ctx, alpha), ctx.precision)
    return comparisons.select(comparisons.less(_ZERO, x), x, below)


@elementwise("Selu")
def selu(ctx: Context, x: Interval, *, alpha: float, gamma: float) -> Interval:
    return arithmetic.multiply(elu(ctx, x, alpha=alpha), attribute(ctx, gamma), ctx.precision)


@elementwise("Celu")
def celu(ctx: Context, x: Interval, *, alpha: float) -> Interval:
    if not alpha > 0:
        raise NotEvaluable("the specification and its function body differ unless alpha is positive")
    scale = attribute(ctx, alpha)
    unit = activations.elu(arithmetic.divide(x, scale, ctx.precision), ctx.precision)
    return arithmetic.multiply(unit, scale, ctx.precision)


@elementwise("Softplus")
def softplus(ctx: Context, x: Interval) -> Interval:
    return budgets.elementary("SOFTPLUS", lambda array: np.logaddexp(array, 0), x, ctx.precision)


@elementwise("Softsign")
def softsign(ctx: Context, x: Interval) -> Interval:
    divisor = arithmetic.add(arithmetic.with_turns(np.abs, x, 0.0), _ONE, ctx.precision)
    # At an infinity that is NaN as written, and 1 in the limit.
    return arithmetic.divide(x, divisor, ctx.precision).undetermined_where(np.isinf(x.magnitude()))


@elementwise("Mish")
def mish(ctx: Context, x: Interval) -> Interval:
    return arithmetic.multiply(x, tanh(ctx, softplus(ctx, x)), ctx.precision)


@elementwise("Swish")
def swish(ctx: Context, x: Interval, *, alpha: float) -> Interval:
    gate = sigmoid(ctx, arithmetic.multiply(x, attribute(ctx, alpha), ctx.precision))
    return arithmetic.multiply(x, gate, ctx.precision)


def _one_shape(node: Node) -> Shape:
    return shapes.merge(operand(node, 0).shape, operand(node, 1).shape)


@elementwise("SwiGLU", shape=_one_shape)
def swiglu(ctx: Context, a: Interval, b: Interval, *, alpha: float) -> Interval:
    return arithmetic.multiply(swish(ctx, a, alpha=alpha), b, ctx.precision)


@elementwise("GeGLU", shape=_one_shape, options=_APPROXIMATE)
def geglu(ctx: Context, a: Interval, b: Interval, *, approximate: str) -> Interval:
    return arithmetic.multiply(gelu(ctx, a, approximate=approximate), b, ctx.precision)


declare(
    "onnx.Relu onnx.LeakyRelu onnx.Sigmoid onnx.Tanh onnx.HardSigmoid onnx.HardSwish onnx.Gelu",
    mainstream=True,
)
declare("onnx.ThresholdedRelu onnx.Shrink", jumps=True)
