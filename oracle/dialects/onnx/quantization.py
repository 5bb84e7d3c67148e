"""QuantizeLinear and DequantizeLinear where they stand outside a QDQ group, and their dynamic form."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.dialects.onnx import types
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node, Quantization, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import like_first, operand, optional, require, same
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import conversion, dynamic_quantization, quantization

QUANTIZE, DEQUANTIZE = "onnx.QuantizeLinear", "onnx.DequantizeLinear"

_MICROSOFT = "com.microsoft.QuantizeLinear com.microsoft.DequantizeLinear"

declare(f"{QUANTIZE} {DEQUANTIZE} onnx.DynamicQuantizeLinear", mainstream=True)
declare(f"{QUANTIZE} {DEQUANTIZE} {_MICROSOFT}", is_conversion=True, axis_options=("axis",))


def positive(scale: Array) -> Array:
    """A scale that a result may be divided by."""
    if not (np.isfinite(scale) & (scale > 0)).all():
        raise NotEvaluable("a scale is not a positive number")
    return scale


def parameters(node: Node, scale: Array, zero_point: Array | None) -> Quantization:
    """The quantization that either operator applies, given the values of its second and third operands."""
    zero = 0 if zero_point is None else zero_point.reshape(scale.shape)
    block_size = node.options.get("block_size", 0)
    if scale.size == 1 and not block_size:
        return Quantization(scale.ravel(), np.ravel(zero))
    axis, shape = _axis(node), operand(node, 0).shape
    return Quantization(scale, zero, axis % len(shape) if shape else axis, block_size)


def _axis(node: Node) -> int:
    require("axis" in node.options, "takes only one scale before opset 13")
    return 1 if node.options["axis"] is None else int(node.options["axis"])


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
    axis = shapes.normalize_axis(_axis(node), len(x))
    size = x[axis]
    blocked = (*x[:axis], size and -(-size // block_size), *x[axis + 1 :]) if block_size else None
    shapes.merge(scale, blocked or (size,))
    return x


def _unsigned(ctx: Context, scale: Interval, zero_point: Interval | None) -> tuple[Quantization, Array]:
    """The quantization with positive scales, and which elements had a negative one, as 4-bit weights often do."""
    if not np.isfinite(scale.value).all():
        raise NotEvaluable("a scale is not finite")
    zero = zero_point.value if zero_point else None
    signed = parameters(ctx.node, scale.value, zero).parameters(ctx.shape)[0]
    return parameters(ctx.node, np.abs(scale.value), zero), np.less(signed, 0)


def negated_where(mask: Array, x: Interval) -> Interval:
    if not mask.any():
        return x
    return Interval.combine(lambda a, b: np.where(mask, a, b), arithmetic.negate(x), x)


def _result_dtype(node: Node) -> DType:
    zero_point = optional(node, 2)
    return zero_point.dtype if zero_point else DType.UINT8


@onnx_op("QuantizeLinear", shape=_shape, structural="y_scale y_zero_point")
@onnx_op("com.microsoft.QuantizeLinear", dtype=_result_dtype, shape=_shape, structural="y_scale y_zero_point")
def quantize(
    ctx: Context, x: Interval, scale: Interval, zero_point: Interval | None, *, precision: int = 0
) -> Interval:
    if not ctx.dtype.is_integer:
        raise NotEvaluable("no reference for a result that is no integer")
    quant, is_negative = _unsigned(ctx, scale, zero_point)
    dtypes = [tensor.dtype for tensor in ctx.node.inputs if tensor and tensor.dtype.is_float]
    if precision:
        dtypes.append(types.DTYPES.get(precision, DType.DYNAMIC))
    if not dtypes or not all(dtype.is_float for dtype in dtypes):
        raise NotEvaluable("no reference for a division that is not in floating point")
    unit = max(ctx.machine.settings.precision_of(dtype).unit for dtype in dtypes)
    real = negated_where(is_negative, x.map(lambda array: array.astype(np.float64)))
    # The quotient is rounded, and so is its sum with the zero point if that is added in floating point.
    # A stated precision rounds both operands first.
    roundings = 4 if precision else 2
    scales, zero_points = quant.parameters(x.shape)
    size = np.fmin(real.magnitude() / scales + np.abs(zero_points) + 1, 2.0**ctx.dtype.bits)
    stored = quantization.requantize(real, quant, ctx.dtype, roundings * unit * size)
    if precision or not scale.exact:
        return stored
    # An exact tie must go to even, as the reference value does, wherever the type can hold it.
    quotient = real.value / scales
    is_tie = (real.lower == real.upper) & (quotient % 1 == 0.5) & (np.abs(quotient) * unit < 0.5)
    lower, upper = (np.where(is_tie, stored.value, bound) for bound in (stored.lower, stored.upper))
    return Interval(stored.value, lower, upper) if (lower != upper).any() else Interval(lower)


@onnx_op("DequantizeLinear", shape=_shape, structural="x_scale x_zero_point")
@onnx_op("com.microsoft.DequantizeLinear", shape=_shape, structural="x_scale x_zero_point")
def dequantize(ctx: Context, x: Interval, scale: Interval, zero_point: Interval | None) -> Interval:
    if not operand(ctx.node, 0).dtype.is_integer:
        raise NotEvaluable("no reference for an operand that is no integer")
    quant, is_negative = _unsigned(ctx, scale, zero_point)
    # Whether the type that it computes in holds the integer and the scale exactly.
    held = 2.0 ** operand(ctx.node, 0).dtype.bits * ctx.precision.unit <= 1
    held = held and operand(ctx.node, 1).dtype is ctx.precision.dtype
    return negated_where(is_negative, conversion.to_float(x, quant, ctx.precision, operands_held=held))


@onnx_op(
    "DynamicQuantizeLinear",
    dtype=lambda node: [DType.UINT8, same(0, allow={DType.FLOAT32})(node), DType.UINT8],
    shape=lambda node: [like_first(node), (), ()],
    outputs=3,
)
def dynamic_quantize(ctx: Context, x: Interval) -> list[Interval]:
    if not x.value.size:
        raise NotEvaluable("an empty tensor has no range")
    return list(dynamic_quantization.to_uint8(x, ctx.machine.settings.precision_of(DType.FLOAT32)))
