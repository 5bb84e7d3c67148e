"""Operators that make a tensor from a description of it."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import kinds, layouts, shapes
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.scales import LARGE

_UNQUANTIZED = (*kinds.FLOATS, *kinds.INTS, *kinds.SMALL_INTS, kinds.BOOL)
#: All that TF Lite defines the matrix operators for.
_MATRIX_KINDS = (kinds.FLOAT32, *kinds.INTS, kinds.INT8, kinds.UINT8, kinds.QINT8, kinds.QUINT8)


@generator("FILL", kinds=kinds.EVERY, weight=0.25)
def fill(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, d.ints(d.shape(), layouts.index_type(d)), d.operand(kind, (), constant=0.3))


@generator("ZEROS_LIKE", kinds=_UNQUANTIZED, weight=0.15)
def zeros_like(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, d.operand(kind))


@generator("RANGE", kinds=(kinds.FLOAT32, kinds.FLOAT64, *kinds.INTS, kinds.INT16), weight=0.25)
def range_(d: Draft, op: str, kind: Kind) -> None:
    source = d.source
    count = 0 if source.chance(0.03) else d.width(257, 1, d.scale.elements if kind.dtype.bits > 16 else 1025)
    start: float = source.integer(0, 9) * source.choice((1, -1))
    delta: float = source.choice((1, 1, 1, -1, 2, 3, -2, 7, -5))
    short: float = source.integer(0, abs(int(delta)) - 1)
    if kind.dtype.is_float:
        scale = source.choice((1.0, 0.5, 0.25, 0.1, 1 / 3, 1e-3, 37.7))
        # A limit on a step is only safe where the steps are exact.
        short = (short if scale in (1.0, 0.5, 0.25) else abs(delta) / 2) * scale
        start, delta = start * scale, delta * scale
    elif source.chance(0.15):
        # Past what float32 and float64 hold exactly.
        start += source.choice((1, -1)) * (2 ** (kind.dtype.bits - source.integer(2, 7)) + 1)
    limit = start + count * delta - (short if delta > 0 else -short) * (count > 0)
    variable = 0.6 if source.chance(0.3) else 0.0
    d.emit(op, *[layouts.given(d, value, kind.dtype, variable) for value in (start, limit, delta)])


def one_hot_of(d: Draft, kind: Kind, indices: Tensor, depth: int) -> Tensor:
    if d.source.chance(0.6):
        on, off = (d.fresh(kind, (), constant=not d.source.chance(0.3)) for _ in range(2))
    else:
        on, off = d.constant(1, kind.dtype), d.constant(0, kind.dtype)
    # Of the negative axes, TensorFlow takes only the last.
    axis = d.source.integer(-1, len(d.shape_of(indices)))
    return d.emit("ONE_HOT", indices, d.ints(depth), on, off, axis=axis)


@generator("ONE_HOT", kinds=_UNQUANTIZED, weight=0.35)
def one_hot(d: Draft, op: str, kind: Kind) -> None:
    dtype, depth = layouts.index_type(d), 0 if d.source.chance(0.01) else d.width(33, 64, 1025)
    indices = d.reuse(Kind(dtype), lambda dims: len(dims) < 7 and math.prod(dims) * depth <= 3000)
    if indices is None:
        # An index outside the depth is valid, and makes nothing hot.
        margin = 2 * d.source.chance(0.3)
        spread = d.source.rng().random(d.repeated_shape(0, 6, depth, shapes.MAX_ELEMENTS // (depth + 1)))
        indices = layouts.given(d, np.floor(spread * (depth + 2 * margin)) - margin, dtype, 0.85)
    one_hot_of(d, kind, indices, depth)


def _has_small_square(dims: Static) -> bool:
    return 1 <= len(dims) <= 6 and math.prod(dims) * dims[-1] <= 4 * shapes.MAX_ELEMENTS


@generator("MATRIX_DIAG", kinds=_MATRIX_KINDS, weight=0.3)
def matrix_diag(d: Draft, op: str, kind: Kind) -> None:
    def shape() -> Static:
        if d.scale.is_deployed:
            return (257 if d.scale is LARGE else 129,)
        return d.shape(1, 6, elements=65)

    d.emit(op, layouts.fitting(d, kind, _has_small_square, shape))


@generator("MATRIX_SET_DIAG", kinds=_MATRIX_KINDS, weight=0.3)
def matrix_set_diag(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(2, 7))
    dims = d.shape_of(x)
    d.emit(op, x, layouts.sibling(d, kind, x, (*dims[:-2], min(dims[-2:]))))
