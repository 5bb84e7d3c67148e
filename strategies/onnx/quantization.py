"""QuantizeLinear and DequantizeLinear on their own. The generator of a group's operator makes the group."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.quantization import DEQUANTIZE, QUANTIZE
from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.strategies import kinds, values
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import FLOAT32, Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.recipes import generator

GROUP_KINDS = (kinds.QINT8, kinds.QUINT8)
PER_AXIS_OPSET = 13
_BLOCKED_OPSET = 21


def _operands(d: Draft, x: Tensor, quant: Quantization, dtype: DType) -> tuple[list[Tensor], dict[str, Any]]:
    """A scale and a zero point around ``quant``, for the tensor, an axis or blocks; and their options."""
    assert d.opset is not None
    dims, options = d.shape_of(x), {}
    shape: tuple[int, ...] = ()
    if dims and 0 not in dims and d.opset >= PER_AXIS_OPSET and d.source.chance(0.35):
        options["axis"] = d.axis(len(dims))
        axis = options["axis"] % len(dims)
        shape = (dims[axis],)
        if d.opset >= _BLOCKED_OPSET and dims[axis] > 1 and d.source.chance(0.4):
            block = options["block_size"] = d.source.integer(1, dims[axis] - 1)
            shape = (*dims[:axis], -(-dims[axis] // block), *dims[axis + 1 :])
    scale, zero_point = np.full(shape, quant.scale.item()), np.full(shape, quant.zero_point.item())
    if shape:
        rng = d.source.rng()
        scale *= 2.0 ** rng.integers(-1, 2, shape)
        zero_point = (zero_point + rng.integers(-3, 4, shape)).clip(dtype.min, dtype.max)
    operands = [d.constant(scale, DType.FLOAT32), d.constant(zero_point, dtype)]
    # Without a zero point, QuantizeLinear gives uint8.
    is_implied = dtype is DType.UINT8 and not zero_point.any()
    return (operands[:1] if is_implied and d.source.chance(0.5) else operands), options


@generator(QUANTIZE, kinds=(FLOAT32, FLOAT32.with_variant("int16")))
def quantize(d: Draft, op: str, kind: Kind) -> None:
    dtype = d.source.choice((DType.INT16, DType.UINT16) if kind.variant else (DType.UINT8, DType.INT8))
    opsets.need(d, op, dtype)
    x = d.operand(kind)
    real = d.values[x].value
    if not d.values[x].finite:
        raise Reject
    quant = values.covering(d.source, dtype, real.min(initial=0.0), real.max(initial=0.0))
    if d.source.chance(0.25):
        # On such a grid, small whole numbers and halves are exact ties.
        quant = Quantization(2.0 ** d.source.integer(0, 1), quant.zero_point)
    operands, options = _operands(d, x, quant, dtype)
    is_per_tensor = not options
    d.emit(op, x, *operands, quant=quant if is_per_tensor else None, **options)


@generator(DEQUANTIZE, kinds=(*kinds.QUANTIZED, kinds.INT8, kinds.UINT8))
def dequantize(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, constant=0.2)
    if x.quant is None:
        operands, options = _operands(d, x, values.quantization(d.source, x.dtype), x.dtype)
        d.emit(op, x, *operands, **options)
    else:
        scale, zero_point = x.quant.scale.item(), x.quant.zero_point.item()
        d.emit(op, x, d.constant(scale, DType.FLOAT32), d.constant(zero_point, x.dtype))
