"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from circlecheck.oracle.formats.tflite.sparsity import mark_sparse
from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.oracle.ops.context import UNCALIBRATED
from circlecheck.strategies import kinds, shapes, values, weights
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import FLOAT32, INT8, QINT8, QINT16, QUINT8, Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.scales import LARGE

_OTHER_WEIGHTS = (
    *(FLOAT32.with_variant(variant) for variant in ("w8", "w4", "w2")),
    *(QINT8.with_variant(variant) for variant in ("w4", "w2")),
    *(QINT16.with_variant(variant) for variant in ("w4", "w16")),
)


def _on_the_fly(d: Draft, x: Tensor, matrix: Tensor) -> dict[str, bool]:
    """How to quantize the activations. The option is set now and then where it means nothing."""
    return {"asymmetric_quantize_inputs": d.source.chance(0.5 if matrix.quant and not x.quant else 0.05)}


def connect(
    d: Draft,
    kind: Kind,
    x: Tensor,
    matrix: Tensor | Callable[[Static], Tensor] | None = None,
    *,
    activation: str | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """Emit a FULLY_CONNECTED of ``x``, drawing whatever is not given. ``matrix`` may make it from a shape."""
    dims = d.shape_of(x)
    keep = d.source.chance(0.45)
    if not isinstance(matrix, Tensor):
        inner = dims[-1]
        if not keep and 0 not in dims and matrix is None and d.source.chance(0.25):
            # The operator flattens its input into rows of the weights' length.
            inner = math.prod(dims[d.source.integer(0, len(dims) - 1) :])
        shape = weights.units(d, inner, math.prod(dims) // inner if inner else math.prod(dims[:-1])), inner
        matrix = matrix(shape) if matrix else weights.weights(d, kind, shape, 0, per_channel=0.5)
    units, inner = d.shape_of(matrix)
    bias = weights.bias(d, x, matrix, units)
    result = d.emit(
        "FULLY_CONNECTED",
        x,
        matrix,
        bias,
        dtype=dtype,
        quant=dtype and UNCALIBRATED,
        keep_num_dims=keep and inner == dims[-1],
        activation=activation or d.activation(kind),
        **_on_the_fly(d, x, matrix),
        **weights.bias_type(d, x, bias),
    )
    return weights.plausible(d, result)


def _deployed_rows(d: Draft, multiple: int = 1) -> Static:
    """The shape of a deployed layer's input. Half are short, which leaves room for many outputs."""
    length = d.width(9, 1, shapes.LONGEST // multiple) if d.source.chance(0.5) else d.dim(1, 17)
    count = d.width(3, multiple * length, 257) if d.scale is LARGE else d.dim(1, 3)
    return count, multiple * length


def rows(d: Draft, kind: Kind, multiple: int = 1) -> Tensor:
    """An operand for FULLY_CONNECTED whose last axis is a multiple of something."""
    found = d.reuse(
        kind, lambda dims: bool(dims) and dims[-1] % multiple == 0 and (multiple == 1 or 0 not in dims)
    )
    if found is not None:
        return found
    if d.scale.is_deployed and (multiple > 1 or d.source.chance(0.7)):
        return d.fresh(kind, _deployed_rows(d, multiple))
    if multiple == 1 and not d.source.chance(0.1):
        return d.fresh(kind, d.shape(1, 7 if d.source.chance(0.3) else 6))
    # Long rows, which overflow narrow accumulators.
    length = multiple * (d.source.integer(1, 3) if multiple > 2 else d.dim(8, 1025 // multiple))
    return d.fresh(kind, (*d.shape(0, 2, empty=False, elements=max(1, 1100 // length)), length))


@generator("FULLY_CONNECTED", kinds=kinds.FLOATS + kinds.QUANTIZED, weight=2.5)
@generator("FULLY_CONNECTED", kinds=_OTHER_WEIGHTS)
def fully_connected(d: Draft, op: str, kind: Kind) -> None:
    connect(d, kind, rows(d, kind))


@generator("FULLY_CONNECTED", kinds=[QUINT8.with_variant("int16")], weight=0.5)
def widening(d: Draft, op: str, kind: Kind) -> None:
    connect(d, QUINT8, rows(d, kind), dtype=DType.INT16)


@generator("FULLY_CONNECTED", kinds=[FLOAT32.with_variant("blockwise")])
def blockwise(d: Draft, op: str, kind: Kind) -> None:
    size = d.source.choice((32, 32, 64, 128))

    def matrix(shape: Static) -> Tensor:
        # TF Lite's own kernel wants four rows.
        shape = shape if d.source.chance(0.1) else (max(4, shape[0]), shape[1])
        scales = 2 ** d.source.rng().uniform(-7, -3, (shape[0], shape[1] // size))
        # Quantizers mostly round scales to bfloat16, which is all that some kernels keep.
        scales = scales if d.source.chance(0.05) else scales.astype(DType.BFLOAT16.numpy).astype(np.float32)
        data = values.fill(d.source, DType.INT4, shape, quant=Quantization(1.0))
        return d.constant(data, DType.INT4, Quantization(scales.astype(np.float16), 0, 1, size))

    connect(d, kind, rows(d, kind, size), matrix)


def _thinned(d: Draft, kind: Kind, shape: Static, width: int) -> Tensor:
    """Sparse weights, in blocks of ``width`` along the last axis."""
    quant = Quantization(values.quantization(d.source, DType.INT8).scale) if kind.quantized else None
    dtype = DType.INT8 if quant else kind.dtype
    dense = values.fill(d.source, dtype, shape, values.FINITE, quant)
    kept = d.source.rng().random((*shape[:-1], shape[-1] // width)) < d.source.choice((0.3, 0.1, 0.6))
    dense = np.where(kept.repeat(width, -1), np.maximum(dense, -dtype.max), 0)
    # With nothing kept there would be no buffer, and a tensor without one is not a constant.
    dense.flat[-1] = dense.flat[-1] or 1
    return mark_sparse(d.constant(dense, dtype, quant), (1,) * (len(shape) - 1) + (width,))


@generator(
    "FULLY_CONNECTED", kinds=[FLOAT32.with_variant("sparse"), QINT8.with_variant("sparse")], weight=0.7
)
def sparse(d: Draft, op: str, kind: Kind) -> None:
    # The layouts that TF Lite multiplies without expanding them.
    width = 16 if kind.quantized else d.source.choice((1, 4))
    x = rows(d, kind, width) if width > 1 else d.operand(kind, ranks=(1, 4), empty=False)
    connect(d, kind, x, lambda shape: _thinned(d, kind, shape, width))


def _batches(d: Draft, other: Static, room: int) -> Static:
    """Leading axes that broadcast with ``other``."""
    dims = shapes.broadcastable(d.source, other, 4) if d.source.chance(0.7) else ()
    return dims if math.prod(dims) <= room else ()


def multiply(
    d: Draft, kind: Kind, x: Tensor, *, adj_x: bool | None = None, dtype: DType | None = None
) -> Tensor:
    """Emit a BATCH_MATMUL of ``x`` with a drawn second operand."""
    adj_x = d.source.chance(0.25) if adj_x is None else adj_x
    adj_y = d.source.chance(0.35)
    *batches, height, inner = d.shape_of(x)
    if adj_x:
        height, inner = inner, height

    def fits(dims: Static) -> bool:
        pairs = zip(reversed(batches), reversed(dims[:-2]), strict=False)
        return (
            len(dims) > 1
            and dims[-1 if adj_y else -2] == inner
            and all(1 in p or p[0] == p[1] for p in pairs)
        )

    own_type = kind.variant != "w8"
    y = d.reuse(kind, fits) if own_type and d.source.chance(0.3) else None
    if y is None:
        columns = weights.units(d, inner, math.prod(batches) * height)
        leading = _batches(d, tuple(batches), d.scale.weights // max(1, inner * columns))
        shape = (*leading, columns, inner) if adj_y else (*leading, inner, columns)
        if own_type and (kind != QINT8 or d.source.chance(0.6)):
            y = d.fresh(kind, shape, constant=d.source.chance(0.4))
        else:
            y = weights.weights(d, kind, shape, -2 if adj_y else -1, per_channel=0.3)
    return d.emit("BATCH_MATMUL", x, y, dtype=dtype, adj_x=adj_x, adj_y=adj_y, **_on_the_fly(d, x, y))


def matrices(d: Draft, kind: Kind) -> Tensor:
    """TF Lite stops at rank 5, so higher ranks are rare."""
    if d.scale.is_deployed and not d.pool and d.source.chance(0.5):
        return d.fresh(kind, (*d.shape(0, 2, empty=False, elements=2), *_deployed_rows(d)))
    return d.operand(kind, ranks=(2, 7 if d.source.chance(0.2) else 5))


@generator("BATCH_MATMUL", kinds=(*kinds.FLOATS, QINT8, QINT16, FLOAT32.with_variant("w8")), weight=2)
@generator("BATCH_MATMUL", kinds=(*kinds.INTS, QUINT8, QINT16.with_variant("w8")), weight=0.5)
def batch_matmul(d: Draft, op: str, kind: Kind) -> None:
    multiply(d, kind, matrices(d, kind))


@generator("BATCH_MATMUL", kinds=[INT8.with_variant("int32")], weight=0.7)
def accumulating(d: Draft, op: str, kind: Kind) -> None:
    multiply(d, kind, matrices(d, kind), dtype=DType.INT32)
