"""Operators that move between real numbers and their stored forms."""

from __future__ import annotations

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Quantization, Tensor
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops import quantized
from circlecheck.oracle.ops.call import Call
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import INTEGERS, REALS, agreed, like_first, require, same


def _parameters(tensor: Tensor | None) -> Quantization:
    if tensor is None or tensor.quant is None:
        raise NotEvaluable("an integer tensor has no quantization parameters")
    return tensor.quant


def _quantize_dtype(node: Node) -> DType:
    agreed(node, [0], REALS)
    result = node.outputs[0].dtype
    require(result in INTEGERS or result is DType.DYNAMIC, f"must give an integer type, not {result}")
    return result


@define(
    "QUANTIZE", "input", dtype=_quantize_dtype, shape=like_first, table="QuantizeOptions", quantized="stored"
)
def quantize(call: Call, x: Interval) -> Interval:
    source, result = call.node.inputs[0], call.node.outputs[0]
    _parameters(result)
    if x.is_float:
        # One division or one multiplication by a reciprocal, then a rounding whose ties go either way.
        return quantized.store(call, result, x, 0.0)
    return quantized.store(call, result, quantized.dequantize(x, _parameters(source)), 0.25)


def _dequantize_dtype(node: Node) -> DType:
    agreed(node, [0], INTEGERS | {DType.FLOAT16, DType.BFLOAT16, DType.FLOAT8_E4M3FN, DType.FLOAT8_E5M2})
    return DType.FLOAT32


@define(
    "DEQUANTIZE",
    "input",
    dtype=_dequantize_dtype,
    shape=like_first,
    table="DequantizeOptions",
    quantized="stored",
)
def dequantize(call: Call, x: Interval) -> Interval:
    source = call.node.inputs[0]
    assert source is not None
    if source.dtype.is_float:
        return arithmetic.rounded_once(x, call.precision) if call.machine.settings.precision else x
    real = quantized.dequantize(x, _parameters(source))
    # The difference is exact up to 24 bits; the product rounds once.
    if source.dtype.bits > 16:
        return arithmetic.rounded(real, call.precision, 2)
    return arithmetic.rounded_once(real, call.precision)


@define("DENSIFY", "input", dtype=same(0), shape=like_first, table="DensifyOptions", quantized="moves")
def densify(call: Call, x: Interval) -> Interval:
    # Sparse constants are expanded when they are read.
    return x
