"""Operators that move between real numbers and their stored forms."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.formats.tflite.sparsity import mark_sparse
from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.oracle.ops.context import UNCALIBRATED
from circlecheck.strategies import kinds, values
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import FLOAT16, FLOAT32, QINT8, QINT16, QUINT8, Kind
from circlecheck.strategies.recipes import generator, pattern
from circlecheck.strategies.source import Weights

_QINT32 = Kind(DType.INT32, True)
_TARGETS = Weights({DType.INT8: 6, DType.UINT8: 2, DType.INT16: 2})
#: The pairs that TF Lite converts between. A variant names a target that only some runtimes take.
_REQUANTIZED = {
    DType.INT8: (DType.INT8, DType.INT8, DType.UINT8),
    DType.UINT8: (DType.INT8, DType.UINT8),
    DType.INT16: (DType.INT8, DType.INT16),
    DType.INT32: (DType.INT8, DType.INT16),
}
_WIDENING = (QINT8.with_variant("int16"), QINT8.with_variant("int32"), QINT16.with_variant("int32"))


def _per_channel(d: Draft, dtype: DType, shape: tuple[int, ...]) -> Quantization:
    """Clearly different scales along one axis, and sometimes different zero points."""
    axis = d.source.integer(0, len(shape) - 1)
    rng, first = d.source.rng(), values.quantization(d.source, dtype)
    zero_points = first.zero_point
    if dtype.bits <= 8 and d.source.chance(0.5):
        zero_points = rng.integers(dtype.min, dtype.max, shape[axis], endpoint=True)
    return Quantization(first.scale * 4 ** rng.uniform(-1, 1, shape[axis]), zero_points, axis)


def _target(d: Draft, dtype: DType) -> Quantization:
    """Calibrated, or unrelated to the data, which brings ties and saturation."""
    return values.quantization(d.source, dtype) if d.source.chance(0.3) or d.wild else UNCALIBRATED


@generator("QUANTIZE", kinds=[FLOAT32], weight=2)
def quantize(d: Draft, op: str, kind: Kind) -> None:
    x, dtype = d.operand(kind), d.source.weighted(_TARGETS)
    d.emit(op, x, dtype=dtype, quant=_target(d, dtype))


@generator("QUANTIZE", kinds=[FLOAT32.with_variant("per-channel")])
def quantize_per_channel(d: Draft, op: str, kind: Kind) -> None:
    x, dtype = d.operand(kind, ranks=(1, 7), empty=False), d.source.weighted(_TARGETS)
    d.emit(op, x, dtype=dtype, quant=_per_channel(d, dtype, d.shape_of(x)))


@generator("QUANTIZE", kinds=(*kinds.QUANTIZED, _QINT32, *_WIDENING))
def requantize(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    assert x.quant is not None
    dtype = DType.of(kind.variant) if kind.variant else d.source.choice(_REQUANTIZED[kind.dtype])
    if d.source.chance(0.4) and max(dtype.bits, kind.dtype.bits) == 8:
        # Kernels single out a change of sign alone, and scales a power of two apart.
        factor = d.source.choice((1.0, 1.0, 2.0, 0.5, 4.0))
        zero_point = x.quant.zero_point + dtype.min - kind.dtype.min
        moved = d.source.integer(dtype.min, dtype.max) if d.source.chance(0.3) else zero_point
        quant = Quantization(x.quant.scale * factor, moved)
    elif dtype is DType.INT32:
        quant = Quantization(x.quant.scale * 4 ** (-3 * d.source.fraction()))
    else:
        quant = _target(d, dtype)
    d.emit(op, x, dtype=dtype, quant=quant)


@generator("DEQUANTIZE", kinds=(*kinds.QUANTIZED, FLOAT16), weight=3)
def dequantize(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, d.operand(kind, constant=0.06))


def _stored_weights(d: Draft, layout: str, shape: tuple[int, ...], constant: bool = True) -> Tensor:
    """Weights in one of the forms in which converters shrink them."""
    if layout == "float16":
        return d.fresh(FLOAT16, shape, domain=values.FINITE, constant=constant)
    dtype = DType.INT4 if layout == "int4" else d.source.choice((DType.INT8, DType.INT8, DType.UINT8))
    quant = values.quantization(d.source, dtype)
    if shape and 0 not in shape and (layout == "per-channel" or (layout == "int4" and d.source.chance(0.5))):
        quant = _per_channel(d, dtype, shape)
    return d.fresh(Kind(dtype, True), shape, quant=quant, constant=constant)


@generator("DEQUANTIZE", kinds=[QINT8.with_variant(v) for v in ("per-channel", "int4")], weight=0.6)
def dequantize_weights(d: Draft, op: str, kind: Kind) -> None:
    constant = kind.variant == "int4" or d.source.chance(0.15)
    d.emit(op, _stored_weights(d, kind.variant, d.shape(1, empty=False), constant))


@generator("DEQUANTIZE", kinds=[QINT8.with_variant("blockwise")], weight=0.5)
def dequantize_blocks(d: Draft, op: str, kind: Kind) -> None:
    dtype = d.source.choice((DType.INT4, DType.INT8))
    rows, blocks, size = d.dim(1, 9), d.source.integer(1, 3), d.source.choice((32, 64))
    rng = d.source.rng()
    scales = (10 ** rng.uniform(-3, 0, (rows, blocks))).astype(np.float16)
    stored = rng.integers(dtype.min, dtype.max, (rows, blocks * size), endpoint=True)
    d.emit(op, d.constant(stored, dtype, Quantization(scales, 0, 1, size)))


@pattern(
    "dequantized weights",
    ops="DEQUANTIZE FULLY_CONNECTED",
    size=2,
    kinds=[FLOAT32.with_variant(layout) for layout in ("float16", "per-tensor", "per-channel")],
)
def dequantized_weights(d: Draft, name: str, kind: Kind) -> None:
    """Delegates unpack such weights once and drop the operator, even where its result is wanted too."""
    x = d.operand(kind, ranks=(2, 2), empty=False)
    weights = d.emit("DEQUANTIZE", _stored_weights(d, kind.variant, (d.dim(1, 17), d.shape_of(x)[1])))
    d.emit("FULLY_CONNECTED", x, weights, None)


@pattern("quantize and back", ops="QUANTIZE DEQUANTIZE", size=2, kinds=[FLOAT32, QINT8, QUINT8], weight=0.5)
def round_trip(d: Draft, name: str, kind: Kind) -> None:
    """Optimisers cancel these pairs, which is right only from integers and with equal parameters."""
    x = d.operand(kind)
    if x.quant is None:
        dtype = d.source.weighted(_TARGETS)
        d.emit("DEQUANTIZE", d.emit("QUANTIZE", x, dtype=dtype, quant=_target(d, dtype)))
    else:
        nudged = Quantization(x.quant.scale, max(x.quant.zero_point.item() - 1, x.dtype.min))
        quant = d.source.choice((x.quant, nudged, UNCALIBRATED))
        d.emit("QUANTIZE", d.emit("DEQUANTIZE", x), dtype=x.dtype, quant=quant)


@generator("FAKE_QUANT", kinds=[FLOAT32, FLOAT32.with_variant("narrow")], weight=0.7)
def fake_quant(d: Draft, op: str, kind: Kind) -> None:
    size = (
        d.source.choice((1.0, 6.0, 0.37, 127.5))
        if d.source.chance(0.5)
        else 10 ** (2 * d.source.fraction() - 1)
    )
    # Ranges that leave zero out are moved until they touch it.
    low, high = d.source.choice(((-1, 1), (0, 1), (-0.3, 1), (-1, 0.55), (-1, 0), (0.2, 1), (-1, -0.4)))
    d.emit(
        op,
        d.operand(kind),
        min=low * size,
        max=high * size,
        num_bits=d.source.choice((8, 8, 8, 4, 2, 7, 12, 16)),
        narrow_range=bool(kind.variant),
    )


def sparse_constant(d: Draft, kind: Kind, shape: tuple[int, ...]) -> Tensor:
    """A constant that is mostly zero and is written sparse, by elements or by blocks."""
    if not shape or 0 in shape:
        raise Reject
    blocked = d.source.chance(0.5)
    block = [d.source.choice([b for b in (1, 4, 2, 3) if size % b == 0]) if blocked else 1 for size in shape]
    # What is left out is a stored zero, so it has to mean zero.
    quant = Quantization(values.quantization(d.source, kind.dtype).scale) if kind.quantized else None
    kept = d.source.rng().random([size // b for size, b in zip(shape, block, strict=True)])
    mask = np.kron(kept < d.source.choice((0.5, 0.15, 0.9)), np.ones(block, bool))
    dense = np.where(mask, values.fill(d.source, kind.dtype, shape, values.FINITE, quant), 0)
    # With nothing kept there would be no buffer, and a tensor without one is not a constant.
    dense.flat[-1] = dense.flat[-1] or 1
    return mark_sparse(d.constant(dense, kind.dtype, quant), block)


@generator("DENSIFY", kinds=[FLOAT32, FLOAT16, QINT8], weight=0.05)
def densify(d: Draft, op: str, kind: Kind) -> None:
    # Sized after the latest tensor, so that a later operator can join the two.
    shape = d.shape_of(d.pool[-1]) if d.pool and d.source.chance(0.7) else d.shape(1, 4, empty=False)
    d.emit(op, sparse_constant(d, kind, shape))


@pattern("sparse weights", ops="DENSIFY FULLY_CONNECTED", size=2, kinds=[FLOAT32], weight=0.3)
@pattern(
    "sparse float16 weights", ops="DENSIFY DEQUANTIZE FULLY_CONNECTED", size=3, kinds=[FLOAT32], weight=0.15
)
def sparse_weights(d: Draft, name: str, kind: Kind) -> None:
    x, narrow = d.operand(kind, ranks=(2, 2), empty=False), "float16" in name
    weights = d.emit(
        "DENSIFY", sparse_constant(d, FLOAT16 if narrow else kind, (d.dim(1, 17), d.shape_of(x)[1]))
    )
    d.emit("FULLY_CONNECTED", x, d.emit("DEQUANTIZE", weights) if narrow else weights, None)
