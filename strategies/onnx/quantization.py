"""Quantizing and dequantizing on their own. The generator of a group's operator makes the group."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.quantization import DEQUANTIZE, QUANTIZE
from circlecheck.oracle.dialects.onnx.types import CODES
from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.strategies import kinds, values
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import FLOAT32, Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.recipes import generator

GROUP_KINDS = (kinds.QINT8, kinds.QUINT8)
PER_AXIS_OPSET = 13
_BLOCKED_OPSET = 21


def _operands(
    d: Draft, op: str, x: Tensor, quant: Quantization, dtype: DType, real: DType
) -> tuple[list[Tensor], dict[str, Any]]:
    """A scale and a zero point around ``quant``, for the tensor, an axis or blocks; and their options."""
    assert d.opset is not None
    dims, options = d.shape_of(x), {}
    shape: tuple[int, ...] = ()
    is_standard = op.startswith("onnx.")
    has_axes = d.opset >= PER_AXIS_OPSET or not is_standard
    if dims and 0 not in dims and has_axes and d.source.chance(0.4):
        # The default axis is often left out.
        options["axis"] = 1 if len(dims) > 1 and d.source.chance(0.3) else d.axis(len(dims))
        axis = options["axis"] % len(dims)
        shape = (dims[axis],)
        if is_standard and d.opset >= _BLOCKED_OPSET and dims[axis] > 1 and d.source.chance(0.4):
            block = options["block_size"] = d.source.integer(1, dims[axis] - 1)
            shape = (*dims[:axis], -(-dims[axis] // block), *dims[axis + 1 :])
    scale, zero_point = np.full(shape, quant.scale.item()), np.full(shape, quant.zero_point.item())
    if shape:
        rng = d.source.rng()
        scale *= 2.0 ** rng.integers(-1, 2, shape)
        if dtype.bits < 32 and d.source.chance(0.7):
            zero_point = (zero_point + rng.integers(-3, 4, shape)).clip(dtype.min, dtype.max)
    operands = [d.constant(scale, real), d.constant(zero_point, dtype)]
    if zero_point.any() or d.source.chance(0.5):
        return operands, options
    # Without a zero point, QuantizeLinear gives uint8 unless it is told otherwise.
    if x.dtype is dtype or dtype is DType.UINT8:
        return operands[:1], options
    if is_standard and d.opset >= _BLOCKED_OPSET:
        return operands[:1], {**options, "output_dtype": CODES[dtype]}
    return operands, options


_STORED = {"": (DType.UINT8, DType.INT8), "int16": (DType.INT16, DType.UINT16)}
_FROM_FLOATS = (FLOAT32, FLOAT32.with_variant("int16"))


@generator(QUANTIZE, kinds=(*_FROM_FLOATS, kinds.FLOAT16))
@generator("com.microsoft.QuantizeLinear", kinds=_FROM_FLOATS, weight=0.2)
def quantize(d: Draft, op: str, kind: Kind) -> None:
    dtype = d.source.choice(_STORED[kind.variant])
    opsets.need(d, op, dtype if kind.dtype is DType.FLOAT32 else kind.dtype)
    x = d.operand(kind)
    real = d.values[x].value
    if not d.values[x].finite:
        raise Reject
    quant = values.covering(d.source, dtype, real.min(initial=0.0), real.max(initial=0.0))
    if d.source.chance(0.3):
        # On such a grid, small whole numbers and halves are exact ties.
        zero_point = d.source.choice((0, dtype.min + dtype.max // 2 + d.source.integer(0, 9)))
        quant = Quantization(2.0 ** d.source.integer(0, 1), zero_point)
    operands, options = _operands(d, op, x, quant, dtype, kind.dtype)
    is_plain = op == QUANTIZE and not options and kind.dtype is DType.FLOAT32
    d.emit(op, x, *operands, quant=quant if is_plain else None, **options)


_PLAIN = (kinds.INT8, kinds.UINT8)
_WIDE = (kinds.UINT16, kinds.INT32)


@generator(DEQUANTIZE, kinds=(*kinds.QUANTIZED, *_PLAIN, *_WIDE, kinds.INT8.with_variant("float16")))
@generator("com.microsoft.DequantizeLinear", kinds=(*_PLAIN, kinds.INT16), weight=0.2)
def dequantize(d: Draft, op: str, kind: Kind) -> None:
    real = DType.of(kind.variant or "float32")
    opsets.need(d, op, real if kind.variant else kind.dtype)
    x = d.operand(kind, constant=0.2)
    if x.quant is None:
        operands, options = _operands(d, op, x, values.quantization(d.source, x.dtype), x.dtype, real)
        d.emit(op, x, *operands, **options)
    else:
        scale, zero_point = x.quant.scale.item(), x.quant.zero_point.item()
        d.emit(op, x, d.constant(scale, DType.FLOAT32), d.constant(zero_point, x.dtype))


@generator(DEQUANTIZE, kinds=(FLOAT32.with_variant("w4"),))
def dequantize_weights(d: Draft, op: str, kind: Kind) -> None:
    """Four-bit weights, whose scales are negative where that lets the largest one use the code -8."""
    dtype = d.source.choice((DType.INT4, DType.UINT4))
    opsets.need(d, op, dtype)
    shape = d.shape(1, 3, empty=False)
    x = d.constant(d.source.rng().integers(dtype.min, dtype.max + 1, shape), dtype)
    quant = Quantization(0.01 + d.source.fraction(), d.source.choice((0, 3)))
    (scale, *zero_point), options = _operands(d, op, x, quant, dtype, DType.FLOAT32)
    signs = d.source.rng().choice((-1, 1), d.shape_of(scale)) if d.source.chance(0.3) else 1
    d.emit(op, x, d.constant(np.asarray(scale.data) * signs, DType.FLOAT32), *zero_point, **options)


@generator("onnx.DynamicQuantizeLinear", kinds=(FLOAT32,))
def dynamic_quantize(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    domain = d.source.choice(
        (values.ANY, values.ANY, values.ANY, values.NON_NEGATIVE, values.Domain(high=0.0))
    )
    d.emit(op, d.operand(kind, empty=False, domain=domain))
