"""Operators that join tensors, repeat one or take one apart."""

from __future__ import annotations

import itertools
import math

from circlecheck.oracle.ir import Tensor
from circlecheck.oracle.ops.context import UNCALIBRATED
from circlecheck.strategies import kinds, layouts
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.layouts import ALL_KINDS
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.source import Weights

_OTHERS = Weights({1: 55, 2: 22, 3: 9, 4: 5, 0: 5, 5: 2, 8: 2})
#: TF Lite's own kernel refuses a fused activation. Only uint8 operands may differ in their parameters.
_FUSED = tuple(kind.with_variant("fused") for kind in (kinds.FLOAT32, kinds.QINT8))
_RESCALED = (kinds.QUINT8.with_variant("rescaled"),)
_MAX_PIECES = 6


def _other_count(d: Draft, dims: Static) -> int:
    return min(d.source.weighted(_OTHERS), max(1, 3 * d.scale.elements // max(1, math.prod(dims))))


def _among(d: Draft, x: Tensor, others: list[Tensor]) -> list[Tensor]:
    place = d.source.integer(0, len(others))
    return [*others[:place], x, *others[place:]]


@generator("CONCATENATION", kinds=ALL_KINDS, weight=2)
@generator("CONCATENATION", kinds=_FUSED, weight=0.4)
@generator("CONCATENATION", kinds=_RESCALED, weight=2)
def concatenation(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    dims = d.shape_of(x)
    axis = d.axis(len(dims))
    others = []
    for _ in range(_other_count(d, dims)):
        shape = list(dims)
        if d.source.chance(0.6):
            shape[axis] = 0 if d.source.chance(0.03) else d.dim(1, dims[axis] + 3)
        rescaled = kind.variant == "rescaled"
        others.append(d.fresh(kind, shape) if rescaled else layouts.sibling(d, kind, x, tuple(shape), 0.25))
    activation = d.source.choice(("RELU", "RELU6", "RELU_N1_TO_1")) if kind.variant == "fused" else "NONE"
    quant = UNCALIBRATED if kind.variant == "rescaled" and d.source.chance(0.6) else None
    d.emit(op, *_among(d, x, others), axis=axis, activation=activation, quant=quant)


@generator("PACK", kinds=ALL_KINDS)
def pack(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(0, 6))
    dims = d.shape_of(x)
    parts = _among(d, x, [layouts.sibling(d, kind, x, dims, 0.25) for _ in range(_other_count(d, dims))])
    d.emit(op, *parts, values_count=len(parts), axis=d.axis(len(dims) + 1))


def _signed(d: Draft, axis: int, rank: int) -> int:
    return axis - rank * d.source.chance(0.3)


def _short_axes(dims: Static) -> list[int]:
    return [axis for axis, size in enumerate(dims) if 1 <= size <= _MAX_PIECES]


def _with_short_axis(d: Draft) -> Static:
    dims = d.shape(1)
    return dims if _short_axes(dims) else (d.source.integer(1, 3), *dims[1:])


@generator("UNPACK", kinds=kinds.EVERY, weight=0.6)
def unpack(d: Draft, op: str, kind: Kind) -> None:
    x = layouts.fitting(d, kind, lambda dims: bool(_short_axes(dims)), lambda: _with_short_axis(d))
    dims = d.shape_of(x)
    axis = d.source.choice(_short_axes(dims))
    d.emit(op, x, num=dims[axis], axis=_signed(d, axis, len(dims)))


def _axis_operand(d: Draft, axis: int) -> Tensor:
    return d.ints([axis] if d.source.chance(0.15) else axis)


@generator("SPLIT", kinds=kinds.EVERY, weight=0.8)
def split(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    dims = d.shape_of(x)
    divisible = [axis for axis, size in enumerate(dims) if len(layouts.divisors(size, _MAX_PIECES)) > 1]
    axis = d.source.choice(divisible or range(len(dims)))
    count = layouts.pick_divisor(d.source, dims[axis], _MAX_PIECES)
    d.emit(op, _axis_operand(d, _signed(d, axis, len(dims))), x, num_splits=count)


@generator("SPLIT_V", kinds=kinds.EVERY, weight=0.7)
def split_v(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    dims = d.shape_of(x)
    axis = d.source.choice([axis for axis, size in enumerate(dims) if size > 1] or range(len(dims)))
    whole, count = dims[axis], d.source.weighted(_OTHERS)
    if d.source.chance(0.06):
        cuts = sorted(d.source.integer(0, whole) for _ in range(count))
    else:
        cuts = sorted({d.source.integer(1, whole - 1) for _ in range(count if whole > 1 else 0)})
    sizes = [stop - start for start, stop in itertools.pairwise((0, *cuts, whole))]
    if d.source.chance(0.3):
        sizes[d.source.integer(0, len(sizes) - 1)] = -1
    split_dim = _axis_operand(d, _signed(d, axis, len(dims)))
    d.emit(op, x, d.ints(sizes, layouts.index_type(d, 0.2)), split_dim, num_splits=len(sizes))


@generator("TILE", kinds=kinds.EVERY, weight=0.7)
def tile(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(0 if d.source.chance(0.2) else 1, 7))
    dims = d.shape_of(x)
    room, multiples = 3 * d.scale.elements // max(1, math.prod(dims)), [1] * len(dims)
    for axis in d.source.permutation(len(dims)):
        if d.source.chance(0.65):
            multiples[axis] = 0 if d.source.chance(0.015) else d.dim(1, max(1, min(room, 5)))
            room //= max(1, multiples[axis])
    d.emit(op, x, d.ints(multiples, layouts.index_type(d)))
