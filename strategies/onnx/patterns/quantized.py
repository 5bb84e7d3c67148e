"""QuantizeLinear and DequantizeLinear beside the operators that optimisers merge them with, or move them past."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.strategies import values
from circlecheck.strategies.draft import Draft, Reject, Static
from circlecheck.strategies.kinds import BOOL, FLOAT32, Kind
from circlecheck.strategies.onnx.patterns.algebra import clip
from circlecheck.strategies.onnx.patterns.pieces import (
    GENTLE,
    TAME,
    cast,
    commuted,
    emit,
    emit_all,
    index,
    parameter,
    pattern,
    reshape,
    start,
    twist,
)
from circlecheck.strategies.onnx.patterns.products import convolution

_REAL = (FLOAT32,)
_BYTES = (DType.UINT8, DType.INT8)
_ENDS = "QuantizeLinear DequantizeLinear"
_BLOCKED_OPSET = 21


def _parameters(d: Draft, quant: Quantization, dtype: DType) -> tuple[Tensor, Tensor]:
    return d.constant(quant.scale.item(), DType.FLOAT32), d.constant(quant.zero_point.item(), dtype)


def _quantize(d: Draft, x: Tensor, dtype: DType, quant: Quantization | None = None) -> Tensor:
    real = d.values[x]
    if not real.finite:
        raise Reject
    quant = quant or values.covering(
        d.source, dtype, real.value.min(initial=0.0), real.value.max(initial=0.0)
    )
    return emit(d, "QuantizeLinear", x, *_parameters(d, quant, dtype), quant=quant)


def _dequantize(d: Draft, x: Tensor) -> Tensor:
    assert x.quant
    return emit(d, "DequantizeLinear", x, *_parameters(d, x.quant, x.dtype))


def _stored(d: Draft, shape: Static, dtype: DType, *, constant: bool = False) -> Tensor:
    return d.fresh(Kind(dtype, quantized=True), shape, constant=constant)


@pattern("quantize twice", _ENDS, 4, _REAL)
def quantize_twice(d: Draft, kind: Kind) -> Tensor:
    dtype = d.source.choice(_BYTES)
    first = _quantize(d, start(d, kind, domain=TAME), dtype)
    return _dequantize(d, _quantize(d, _dequantize(d, first), dtype, values.resembling(d.source, first)))


def _moved(d: Draft, x: Tensor) -> Tensor:
    op = d.source.choice(
        ("Reshape", "Transpose", "MaxPool", "Unsqueeze", "Slice", "Gather", "Flatten", "Pad")
    )
    if op == "Reshape":
        return reshape(d, x, (0, -1))
    if op == "Gather":
        return emit(d, op, x, index(d, [1, 0]), axis=2)
    options = {
        "MaxPool": {"kernel_shape": (2, 2)},
        "Unsqueeze": {"axes": (1,)},
        "Slice": {"starts": (1,), "ends": (3,), "axes": (2,)},
        "Pad": {"pads": (0, 0, 1, 0, 0, 0, 0, 1)},
    }
    return emit(d, op, x, **options.get(op, {}))  # type: ignore[arg-type]


@pattern("quantized movement", f"{_ENDS} Reshape", 3, _REAL, weight=1.5)
def quantized_movement(d: Draft, kind: Kind) -> Tensor:
    """The integers may be moved in place of the floats only if both ends have the same parameters."""
    dims, dtype = (d.dim(1, 2), d.dim(1, 4), d.dim(2, 5), d.dim(2, 5)), d.source.choice(_BYTES)
    ends = d.source.choice(("both", "both", "first", "last"))
    if ends == "last":
        return _dequantize(d, _quantize(d, _moved(d, start(d, kind, dims, domain=TAME)), dtype))
    stored = _stored(d, dims, dtype)
    x = _moved(d, _dequantize(d, stored))
    if ends == "first":
        return x
    return _quantize(
        d, x, dtype, values.resembling(d.source, stored) if twist(d, "parameters") else stored.quant
    )


@pattern("clamp and quantize", f"{_ENDS} Relu Clip", 3, _REAL, weight=1)
def clamp_and_quantize(d: Draft, kind: Kind) -> Tensor:
    """The clamp is idle only if the integers' range lies within its own."""
    x, dtype = start(d, kind, domain=TAME), d.source.choice(_BYTES)
    x = emit(d, "Relu", x) if d.source.chance(0.5) else clip(d, x)
    changed = twist(d, "zero point", "scale")
    scale = 0.05 if changed == "scale" else d.source.choice((6 / 255, 0.003))
    return _dequantize(
        d, _quantize(d, x, dtype, Quantization(scale, dtype.min + 9 * (changed == "zero point")))
    )


@pattern("float weights between quantizers", f"{_ENDS} Conv", 3, _REAL, weight=0.25)
def float_weights(d: Draft, kind: Kind) -> Tensor:
    dtype = d.source.choice(_BYTES)
    return _quantize(d, convolution(d, _dequantize(d, _stored(d, (1, d.dim(1, 4), 4, 4), dtype))), dtype)


@pattern("quantized layer", f"{_ENDS} Conv Relu MaxPool", 6, _REAL, weight=1.2)
def quantized_layer(d: Draft, kind: Kind) -> Tensor:
    """A convolution whose activation comes before the quantizer, and a pool that may share its layout."""
    dtype, channels, side = d.source.choice(_BYTES), d.dim(1, 17), d.source.integer(1, 3)
    x = _dequantize(d, _stored(d, (1, channels, 5, d.dim(4, 6)), dtype))
    filters = _dequantize(d, _symmetric(d, (d.dim(1, 9), channels, side, side)))
    x = emit(d, "Conv", x, filters)
    stored = _quantize(d, emit(d, "Relu", x) if d.source.chance(0.7) else clip(d, x), dtype)
    return emit(d, "MaxPool", stored, kernel_shape=(2, 2)) if d.source.chance(0.5) else _dequantize(d, stored)


def _symmetric(d: Draft, shape: Static) -> Tensor:
    """Weights of seven bits, with which pairs of products fit 16 bits on every CPU."""
    return d.constant(d.source.rng().integers(-63, 64, shape), DType.INT8, Quantization(0.02))


@pattern("shared dequantizer", f"{_ENDS} Relu Add", 3, _REAL, weight=0.4)
def shared_dequantizer(d: Draft, kind: Kind) -> Tensor:
    x = _dequantize(d, _stored(d, d.shape(1, 4), d.source.choice(_BYTES), constant=d.source.chance(0.2)))
    return commuted(d, "Add", emit(d, "Relu", x), x)


@pattern("quantized select", f"{_ENDS} Where", 3, _REAL, weight=0.4)
def quantized_select(d: Draft, kind: Kind) -> Tensor:
    """A float constant that stands in for a quantized operand, and may lie beyond the range of the others."""
    stored = _stored(d, d.shape(1, 4, empty=False), d.source.choice(_BYTES))
    choices = [_dequantize(d, stored), d.constant(d.source.choice((1.0, 0.0, -0.37, -1e4)), kind.dtype)]
    x = emit(d, "Where", d.fresh(BOOL, d.shape_of(stored)), *choices[:: d.source.choice((1, -1))])
    return _quantize(d, x, stored.dtype, values.resembling(d.source, stored))


@pattern("integer weights", "DequantizeLinear MatMul Add", 3, _REAL, since=13, weight=1.5)
def integer_weights(d: Draft, kind: Kind) -> Tensor:
    """Weights with one scale, one for each row or column, or one for each block along either."""
    inner, columns, rng = d.source.choice((32, 16, 64, 40, 7)), d.source.choice((4, 1, 5, 32)), d.source.rng()
    has_blocks = (d.opset or 0) >= _BLOCKED_OPSET
    dtype = d.source.choice((DType.INT4, DType.UINT4, *_BYTES) if has_blocks else _BYTES)
    sizes, options, axis = [inner, columns], {}, int(bool(twist(d, "axis")))
    if has_blocks and d.source.chance(0.7):
        options = {"axis": axis, "block_size": d.source.choice((16, 32, 8))}
        sizes[axis] = -(-sizes[axis] // options["block_size"])
    elif d.source.chance(0.6):
        sizes, options = [sizes[1 - axis]], {"axis": 1 - axis}
    else:
        sizes = []
    operands = [
        d.constant(rng.integers(dtype.min, dtype.max + 1, (inner, columns)), dtype),
        d.constant(rng.uniform(0.01, 0.1, sizes), DType.FLOAT32),
        d.constant(rng.integers(dtype.min, dtype.max + 1, sizes), dtype),
    ]
    x = start(d, kind, (*d.shape(0, 2, empty=False, elements=6), inner), domain=GENTLE)
    weights = emit(d, "DequantizeLinear", *operands[: d.source.integer(2, 3)], **options)
    x = emit(d, "MatMul", x, weights)
    bias = d.source.choice(((columns,), (columns,), (1,), d.shape_of(x)))
    return commuted(d, "Add", x, parameter(d, kind, bias)) if d.source.chance(0.5) else x


@pattern("dequantized product", "DequantizeLinear MatMul", 3, _REAL, weight=0.4)
def dequantized_product(d: Draft, kind: Kind) -> Tensor:
    inner = d.dim(1, 33)
    x = _dequantize(d, _stored(d, (d.dim(1, 5), inner), d.source.choice(_BYTES)))
    return emit(d, "MatMul", x, _dequantize(d, _symmetric(d, (inner, d.dim(1, 9)))))


@pattern("dynamic quantization", "DynamicQuantizeLinear MatMulInteger Cast Mul", 6, _REAL, weight=1.5)
def dynamic_quantization(d: Draft, kind: Kind) -> Tensor:
    changed = twist(d, "no zero point", "scale shape", "bias shape", "given scale")
    x = start(d, kind, ranks=(2, 3), empty=False, domain=GENTLE)
    *_, rows, inner = d.shape_of(x)
    columns = rows if changed in ("scale shape", "bias shape") else d.dim(1, 9)
    stored, scale, zero_point = emit_all(d, "DynamicQuantizeLinear", x)
    weights = d.constant(d.source.rng().integers(-63, 64, (inner, columns)), DType.INT8)
    zero_points = (None if changed == "no zero point" else zero_point, d.constant(0, DType.INT8))
    total = cast(d, emit(d, "MatMulInteger", stored, weights, *zero_points), kind.dtype)
    shape = (rows, 1) if changed == "scale shape" else d.source.choice(((), (columns,)))
    if changed == "given scale":
        scale = d.input(np.float32(0.03), kind.dtype)
    scales = commuted(d, "Mul", scale, d.constant(d.source.rng().uniform(0.01, 0.1, shape), kind.dtype))
    x = commuted(d, "Mul", total, scales)
    bias = (rows, 1) if changed == "bias shape" else (columns,)
    return commuted(d, "Add", x, parameter(d, kind, bias)) if d.source.chance(0.6) else x
