"""QuantizeLinear and DequantizeLinear where they stand outside a QDQ group."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Node, Quantization, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import operand, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import conversion, quantization

QUANTIZE, DEQUANTIZE = "onnx.QuantizeLinear", "onnx.DequantizeLinear"

declare(f"{QUANTIZE} {DEQUANTIZE}", mainstream=True, is_conversion=True, axis_options=("axis",))


def parameters(node: Node, scale: Array, zero_point: Array | None) -> Quantization:
    """The quantization that either operator applies, given the values of its second and third operands."""
    scale = scale.astype(np.float32)
    if not (np.isfinite(scale) & (scale > 0)).all():
        raise NotEvaluable("a scale is not a positive number")
    zero = 0 if zero_point is None else zero_point.reshape(scale.shape)
    block_size = node.options.get("block_size", 0)
    if scale.size == 1 and not block_size:
        return Quantization(scale.ravel(), np.ravel(zero))
    axis, shape = node.options["axis"], operand(node, 0).shape
    return Quantization(scale, zero, axis % len(shape) if shape else axis, block_size)


def _shape(node: Node) -> Shape:
    x, scale, zero_point = operand(node, 0).shape, operand(node, 1).shape, optional(node, 2)
    if scale is None:
        return x
    if zero_point is not None and zero_point.shape is not None:
        counts = shapes.element_count(scale), shapes.element_count(zero_point.shape)
        shapes.merge_dim(*counts, "the numbers of scales and zero points")
    block_size = node.options.get("block_size", 0)
    require(block_size >= 0, "block_size must not be negative")
    if x is None or (scale in ((), (1,), (None,)) and not block_size):
        return x
    require("axis" in node.options, "takes only one scale before opset 13")
    axis = shapes.normalize_axis(node.options["axis"], len(x))
    size = x[axis]
    blocked = (*x[:axis], size and -(-size // block_size), *x[axis + 1 :]) if block_size else None
    shapes.merge(scale, blocked or (size,))
    return x


@onnx_op("QuantizeLinear", shape=_shape, structural="y_scale y_zero_point")
def quantize(
    ctx: Context, x: Interval, scale: Interval, zero_point: Interval | None, *, precision: int = 0
) -> Interval:
    if precision or not ctx.dtype.is_integer:
        raise NotEvaluable("no reference for a stated precision, or a result that is no integer")
    quant = parameters(ctx.node, scale.value, zero_point.value if zero_point else None)
    floats = [tensor.dtype for tensor in ctx.node.inputs if tensor and tensor.dtype.is_float]
    unit = max(ctx.machine.settings.precision_of(dtype).unit for dtype in floats)
    real = x.map(lambda array: array.astype(np.float64))
    # The quotient is rounded, and so is its sum with the zero point if that is added in floating point.
    stored = quantization.requantize(real, quant, ctx.dtype, unit * 2.0 ** (ctx.dtype.bits + 1))
    # A power of two divides exactly, and a tie must then go to even, as the reference value does.
    step = quant.parameters(x.shape)[0]
    is_tie = (real.lower == real.upper) & (np.frexp(step)[0] == 0.5) & (real.value / step % 1 == 0.5)
    lower, upper = (np.where(is_tie, stored.value, bound) for bound in (stored.lower, stored.upper))
    return Interval(stored.value, lower, upper) if (lower != upper).any() else Interval(lower)


@onnx_op("DequantizeLinear", shape=_shape, structural="x_scale x_zero_point")
def dequantize(ctx: Context, x: Interval, scale: Interval, zero_point: Interval | None) -> Interval:
    quant = parameters(ctx.node, scale.value, zero_point.value if zero_point else None)
    # Whether the type that it computes in holds the integer and the scale exactly.
    held = 2.0 ** operand(ctx.node, 0).dtype.bits * ctx.precision.unit <= 1
    held = held and operand(ctx.node, 1).dtype is ctx.precision.dtype
    return conversion.to_float(x, quant, ctx.precision, operands_held=held)
