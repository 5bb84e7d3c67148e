"""Reductions over axes, and the running sum."""

from __future__ import annotations

import math

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.outputs import sometimes_kept
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.source import Weights
from circlecheck.strategies.values import Domain

_SUMMABLE = kinds.FLOATS + kinds.INTS + kinds.QUANTIZED
_AXES = Weights({"one": 40, "last": 15, "some": 22, "inner": 10, "all": 9, "repeated": 3, "none": 1})


def _axes(d: Draft, rank: int) -> list[int]:
    style = d.source.weighted(_AXES) if rank else "none"
    if style == "none":
        return []
    if style == "last":
        return [d.source.choice((rank - 1, -1))]
    if style == "all":
        return list(range(rank))
    if style == "inner" and rank > 2:
        # Global pooling, which has kernels of its own.
        return list(range(1, rank - 1))
    if style == "one":
        return [d.axis(rank)]
    chosen = d.source.permutation(rank)[: d.source.integer(1, rank)]
    if style == "repeated":
        chosen.append(chosen[0])
    return [axis - rank * d.source.chance(0.25) for axis in chosen]


def _reduce(d: Draft, op: str, x: Tensor, axes: list[int]) -> None:
    listed = d.ints(axes[0] if len(axes) == 1 and d.source.chance(0.3) else axes)
    quant = sometimes_kept(d, x) if op in ("SUM", "MEAN") else None
    d.emit(op, x, listed, keep_dims=d.source.chance(0.5), quant=quant)


def _reducible(d: Draft, kind: Kind) -> Tensor:
    if d.source.chance(0.04):
        # Enough terms to fill a narrow accumulator.
        return d.fresh(kind, (d.dim(1, 3), d.dim(257, 1025)))
    return d.operand(kind, ranks=(0 if d.source.chance(0.2) else 1, 7))


@generator("SUM", "MEAN", kinds=_SUMMABLE, weight=1.3)
@generator("REDUCE_MAX", "REDUCE_MIN", kinds=kinds.NUMBERS, weight=0.8)
@generator("REDUCE_ANY", "REDUCE_ALL", kinds=[kinds.BOOL], weight=2)
def reduction(d: Draft, op: str, kind: Kind) -> None:
    x = _reducible(d, kind)
    _reduce(d, op, x, _axes(d, len(d.shape_of(x))))


@generator("MEAN", kinds=[kind.with_variant("pool") for kind in kinds.QUANTIZED], weight=0.4)
def global_pool(d: Draft, op: str, kind: Kind) -> None:
    """A mean over height and width, for which integer runtimes have a kernel of its own."""
    x = d.reuse(kind, lambda dims: len(dims) == 4 and 0 not in dims)
    _reduce(d, op, x or d.fresh(kind, (d.dim(1, 2), d.dim(1, 7), d.dim(2, 7), d.dim(4, 40))), [1, 2])


@generator("REDUCE_PROD", kinds=_SUMMABLE, weight=0.6)
def product(d: Draft, op: str, kind: Kind) -> None:
    x = d.reuse(kind, bool)
    shape = d.shape_of(x) if x else d.shape(1)
    axes = _axes(d, len(shape))
    terms = math.prod(shape[axis] for axis in {axis % len(shape) for axis in axes})
    # Long products stay in range only if their factors are near 1.
    limit = (1e4 if kind.quantized else min(kind.dtype.max, 1e30)) ** (1 / max(terms, 1))
    if x is None or not d.within(x, Domain(-limit, limit)):
        x = d.fresh(kind, shape, domain=Domain(-limit, limit, nonzero=terms > 4))
    _reduce(d, op, x, axes)


@generator("ARG_MAX", "ARG_MIN", kinds=kinds.EVERY, weight=0.5)
def search(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    rank = len(d.shape_of(x))
    axis = d.axis(rank) if d.source.chance(0.6) else rank - 1
    index_types = (DType.INT32, DType.INT32, DType.INT64)
    listed = d.ints([axis] if d.source.chance(0.3) else axis, d.source.choice(index_types))
    d.emit(op, x, listed, output_type=d.source.choice(index_types))


@generator("CUMSUM", kinds=_SUMMABLE, weight=0.7)
def cumsum(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    axis = d.ints(d.axis(len(d.shape_of(x))))
    d.emit(op, x, axis, exclusive=d.source.chance(0.5), reverse=d.source.chance(0.5))
