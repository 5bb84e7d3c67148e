"""Convolutions and matrix products of 8-bit integers, which are summed exactly in 32 bits."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx import products as geometry
from circlecheck.oracle.dialects.onnx.quantization import positive
from circlecheck.oracle.dialects.onnx.records import onnx_op, schema_at
from circlecheck.oracle.dialects.onnx.schema_rules import bound_types
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node, Quantization
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import operand, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import dynamic_quantization, products, quantization
from circlecheck.oracle.semantics.products import Product

_PARAMETERS = "x_scale a_scale w_scale b_scale y_scale y_zero_point"
_PADDING = {"auto_pad": geometry.AUTO_PAD}


def _along(parameter: Interval, data: Interval, axis: int | None) -> Interval:
    """A scale or a zero point, shaped to broadcast against its tensor. It may vary along ``axis`` alone.

    For a stack of matrices it may already have that shape, and vary from one matrix to the next.
    """
    shape, rank = parameter.shape, len(data.shape)
    if parameter.value.size == 1:
        return parameter.map(lambda array: array.reshape(()))
    require(axis is not None and rank > 1, "a scale or zero point must have one element here")
    assert axis is not None
    if len(shape) == 1:
        shape = tuple(shape[0] if each == axis % rank else 1 for each in range(rank))
    else:
        require(axis < 0 and shape[-3 - axis] == 1, "a scale or zero point must not vary within a sum")
    geometry.require_broadcast_to(shape, data.shape, "a scale or zero point")
    return parameter.map(lambda array: array.reshape(shape))


def _floats(x: Interval) -> Interval:
    return x.map(lambda array: array.astype(np.float64))


def centred(data: Interval, zero_point: Interval | None, axis: int | None = None) -> Interval:
    """Stored integers less their zero point, as floats."""
    if data.is_float:
        raise NotEvaluable("no reference for an operand that is no integer")
    real = _floats(data)
    if zero_point is None:
        return real
    offset = _floats(_along(zero_point, data, axis))
    return Interval.combine(np.add, real, arithmetic.negate(offset))


def _accumulated(product: Product, bias: Interval | None = None) -> tuple[Interval, Array]:
    """The sums, and where they may overflow."""
    sums = products.accumulators(product, bias)
    return sums, (sums.lower < DType.INT32.min) | (sums.upper > DType.INT32.max)


def _as_int32(product: Product) -> Interval:
    sums, overflows = _accumulated(product)
    return sums.map(lambda array: array.astype(np.int32)).undetermined_where(overflows)


def _requantized(
    ctx: Context, product: Product, bias: Interval | None, step: Array, scale: Interval, zero: Interval | None
) -> Interval:
    """The sums, of which one unit is worth ``step``, rounded to the result's grid."""
    if not ctx.dtype.is_integer:
        raise NotEvaluable("no reference for a result that is no integer")
    require(scale.value.size == 1, "the result must have one scale")
    require(zero is None or zero.value.size == 1, "the result must have one zero point")
    quant = Quantization(positive(scale.value).item(), zero.value.item() if zero else 0)
    sums, overflows = _accumulated(product, bias)
    real = arithmetic.corners(np.multiply, _floats(sums), Interval(step))
    slack = quantization.rescaling_slack(np.abs(step) / quant.scale.item())
    # Scales of a narrow type may be multiplied and divided in it.
    if (dtype := operand(ctx.node, 1).dtype).bits < 32:
        real = real.widened(real.magnitude() * 2 * ctx.machine.settings.precision_of(dtype).unit)
    return quantization.requantize(real, quant, ctx.dtype, slack).undetermined_where(overflows)


def _as_floats(
    ctx: Context, product: Product, step: Interval, bias: Interval | None, addend: Interval | None = None
) -> Interval:
    """The sums, with an integer ``addend``, times ``step`` and plus a float ``bias``."""
    sums, overflows = _accumulated(product, addend)
    exact = arithmetic.corners(np.multiply, _floats(sums), step)
    # The sum is converted, the scales are multiplied, and so is the one by the other.
    result = arithmetic.rounded(exact, ctx.precision, 4, sums.magnitude() * ctx.precision.tiny)
    if bias is not None:
        geometry.require_broadcast_to(bias.shape, result.shape, "the bias")
        result = arithmetic.add(result, bias, ctx.precision)
    return result.undetermined_where(overflows)


def _step(a: Interval, a_scale: Interval, b: Interval, b_scale: Interval) -> Interval:
    """The worth of one unit of each sum of a matrix product."""
    step = arithmetic.corners(np.multiply, _along(a_scale, a, -2), _along(b_scale, b, -1))
    if not step.shape or min(len(a.shape), len(b.shape)) > 1:
        return step
    # The result lacks the axis that a vector would have had.
    return step.map(lambda array: array.squeeze(-2 if len(a.shape) == 1 else -1))


def _matrices(a: Interval, a_zero: Interval | None, b: Interval, b_zero: Interval | None) -> Product:
    return products.matmul(centred(a, a_zero, -2), centred(b, b_zero, -1))


@onnx_op("MatMulInteger", shape=geometry.matmul_shape)
def matmul_integer(
    ctx: Context, a: Interval, b: Interval, a_zero: Interval | None, b_zero: Interval | None
) -> Interval:
    return _as_int32(_matrices(a, a_zero, b, b_zero))


@onnx_op("ConvInteger", shape=functools.partial(geometry.conv_shape, bias=None), options=_PADDING)
def conv_integer(
    ctx: Context, x: Interval, w: Interval, x_zero: Interval | None, w_zero: Interval | None
) -> Interval:
    product = geometry.convolution(ctx.node, centred(x, x_zero), centred(w, w_zero, 0))
    return geometry.channels_first(_as_int32(product))


@onnx_op("QLinearMatMul", shape=functools.partial(geometry.matmul_shape, second=3), known=_PARAMETERS)
def qlinear_matmul(ctx: Context, *operands: Interval) -> Interval:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = operands
    step = positive(_step(a, a_scale, b, b_scale).value)
    return _requantized(ctx, _matrices(a, a_zero, b, b_zero), None, step, scale, zero)


_CONV: dict[str, Any] = {
    "shape": functools.partial(geometry.conv_shape, weights=3, bias=8),
    "options": _PADDING,
    "known": _PARAMETERS,
}


@onnx_op("QLinearConv", **_CONV)
@onnx_op("com.microsoft.QLinearConv", **_CONV)
def qlinear_conv(ctx: Context, *operands: Any, channels_last: int = 0) -> Interval:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, bias = operands
    if channels_last:
        x = geometry.channels_first(x)
    product = geometry.convolution(ctx.node, centred(x, x_zero), centred(w, w_zero, 0))
    step = positive(_along(x_scale, x, None).value * _along(w_scale, w, 0).value.ravel())
    result = _requantized(ctx, product, bias, step, scale, zero)
    return result if channels_last else geometry.channels_first(result)


def _qgemm_dtype(node: Node) -> DType:
    schema = schema_at(node.op, node.version)
    assert schema is not None
    require(bool(optional(node, 7)) == bool(optional(node, 8)), "y_scale and y_zero_point must come together")
    return bound_types(schema, node).get("TYZ", DType.FLOAT32)


@onnx_op(
    "com.microsoft.QGemm",
    dtype=_qgemm_dtype,
    shape=functools.partial(geometry.gemm_shape, second=3, addend=6),
    known=_PARAMETERS,
)
def qgemm(ctx: Context, *operands: Any, alpha: float) -> Interval:
    a, a_scale, a_zero, b, b_scale, b_zero, c, scale, zero = operands
    a, b = geometry.transposed(a, ctx["transA"]), geometry.transposed(b, ctx["transB"])
    product = products.matmul(centred(a, a_zero), centred(b, b_zero, -1))
    step = alpha * positive(_along(a_scale, a, None).value * _along(b_scale, b, -1).value)
    if scale is not None:
        return _requantized(ctx, product, c, step, scale, zero)
    return _as_floats(ctx, product, Interval(step), None, c)


@onnx_op("com.microsoft.MatMulIntegerToFloat", shape=geometry.matmul_shape)
def matmul_integer_to_float(ctx: Context, *operands: Any) -> Interval:
    a, b, a_scale, b_scale, a_zero, b_zero, bias = operands
    return _as_floats(ctx, _matrices(a, a_zero, b, b_zero), _step(a, a_scale, b, b_scale), bias)


@onnx_op("com.microsoft.DynamicQuantizeMatMul", shape=geometry.matmul_shape)
def dynamic_quantize_matmul(
    ctx: Context, x: Interval, b: Interval, b_scale: Interval, b_zero: Interval | None, bias: Interval | None
) -> Interval:
    a, a_scale, a_zero = dynamic_quantization.to_uint8(x, ctx.precision, summed=x.shape[-1])
    return matmul_integer_to_float(ctx, a, b, a_scale, b_scale, a_zero, b_zero, bias)


declare("onnx.MatMulInteger onnx.QLinearConv onnx.QLinearMatMul", mainstream=True)
declare("onnx.MatMulInteger onnx.ConvInteger", gives_accumulators=True)
declare("onnx.ConvInteger", **geometry.CONVOLUTION_TRAITS)
declare(
    "onnx.QLinearConv com.microsoft.QLinearConv",
    **{
        **geometry.CONVOLUTION_TRAITS,
        "refit_options": functools.partial(geometry.restated_kernel, weights=3),
    },
    kernel_group="QLinearConv",
    flag_options=("channels_last",),
)
declare("com.microsoft.QGemm", flag_options=("transA", "transB"))
