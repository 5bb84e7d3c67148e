"""Operators that move between real numbers and their stored forms."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Quantization, Shape, Tensor
from circlecheck.oracle.numerics import Interval, arithmetic, fixed_point
from circlecheck.oracle.ops import quantized
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import FLOATS, INTEGERS, REALS, agreed, like_first, operand, require, same
from circlecheck.oracle.semantics import approximations, conversion, quantization
from circlecheck.oracle.semantics.quantization import MARGIN

_NARROW_FLOATS = frozenset({DType.FLOAT16, DType.BFLOAT16, DType.FLOAT8_E4M3FN, DType.FLOAT8_E5M2})


def _parameters(tensor: Tensor | None) -> Quantization:
    if tensor is None or tensor.quant is None:
        raise NotEvaluable("an integer tensor has no quantization parameters")
    return tensor.quant


def _quantize_dtype(node: Node) -> DType:
    agreed(node, [0], REALS)
    result = node.outputs[0].dtype
    require(result in INTEGERS or result is DType.DYNAMIC, f"must give an integer type, not {result}")
    return result


def _requantizing_slack(ctx: Context) -> Any:
    source, result = _parameters(ctx.node.inputs[0]), _parameters(ctx.node.outputs[0])
    if not (source.per_tensor and result.per_tensor and result.scale[0]):
        return ctx.op.slack
    multiplier = source.scale.item() / result.scale.item()
    slack = MARGIN + fixed_point.double_rounding_slack(multiplier)
    x, stored, dtype = ctx.node.inputs[0], ctx.operands[0], ctx.node.outputs[0].dtype
    if not (x and stored and x.dtype is dtype and dtype.bits == 8 and 2.0**-8 <= multiplier <= 2.0**7):
        return slack
    # Within one 8-bit type, XNNPACK keeps 8 fractional bits of the multiplier so as to work in 16.
    distance = quantization.dequantize(stored, Quantization(1.0, source.zero_point)).magnitude()
    return np.maximum(slack, MARGIN + approximations.lane_multiplier_error(distance, multiplier))


@define(
    "QUANTIZE", "input", dtype=_quantize_dtype, shape=like_first, table="QuantizeOptions", quantized="stored"
)
def quantize(ctx: Context, x: Interval) -> Interval:
    source, result = operand(ctx.node, 0), ctx.node.outputs[0]
    _parameters(result)
    if not x.is_float:
        return quantized.store(
            ctx, result, quantization.dequantize(x, _parameters(source)), _requantizing_slack
        )
    precision = ctx.machine.settings.precision_of(source.dtype)
    return quantized.store(ctx, result, x, conversion.from_float_slack(result.dtype, precision))


def _dequantize_dtype(node: Node) -> DType:
    agreed(node, [0], INTEGERS | _NARROW_FLOATS)
    return DType.FLOAT32


@define(
    "DEQUANTIZE",
    "input",
    dtype=_dequantize_dtype,
    shape=like_first,
    table="DequantizeOptions",
    quantized="stored",
)
def dequantize(ctx: Context, x: Interval) -> Interval:
    source, narrowed = operand(ctx.node, 0), bool(ctx.machine.settings.precision)
    if source.dtype.is_float:
        return arithmetic.rounded_once(x, ctx.precision) if narrowed else x
    held = source.dtype.bits <= 16 and not narrowed
    return conversion.to_float(x, _parameters(source), ctx.precision, operands_held=held)


def nudged_range(options: Mapping[str, Any]) -> tuple[float, float, float]:
    """FAKE_QUANT's ends and step, moved so that zero is on the grid.

    The definition is in float32: a symmetric range puts zero on a tie, which only that arithmetic settles.
    """
    first, last = np.float32(options["narrow_range"]), np.float32(2 ** options["num_bits"] - 1)
    low, high = np.float32(options["min"]), np.float32(options["max"])
    step = (high - low) / (last - first)
    zero = np.float32(math.floor(float(np.clip(first - low / step, first, last)) + 0.5))
    return float((first - zero) * step), float((last - zero) * step), float(step)


def _fake_quant_shape(node: Node) -> Shape:
    options = node.options
    require(2 <= options["num_bits"] <= 16, f"num_bits must be from 2 to 16, not {options['num_bits']}")
    require(
        1e-30 < options["max"] - options["min"] < 1e38,
        f"needs a finite range with min below max, not {options['min']} to {options['max']}",
    )
    return like_first(node)


@define(
    "FAKE_QUANT",
    "inputs",
    dtype=same(0, allow=FLOATS),
    shape=_fake_quant_shape,
    table="FakeQuantOptions",
    options={"min": -6.0, "max": 6.0, "num_bits": 8, "narrow_range": False},
)
def fake_quant(ctx: Context, x: Interval) -> Interval:
    return conversion.snap_to_grid(x, *nudged_range(ctx.node.options), ctx.precision)


@define("DENSIFY", "input", dtype=same(0), shape=like_first, table="DensifyOptions", quantized="moves")
def densify(ctx: Context, x: Interval) -> Interval:
    # Sparse constants are expanded when they are read.
    return x
