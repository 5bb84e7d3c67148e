"""Operators that read or write at indices."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import kinds, layouts, shapes
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator

_UNQUANTIZED = (*kinds.FLOATS, *kinds.INTS, *kinds.SMALL_INTS, kinds.BOOL)


def _places(d: Draft, max_rank: int, elements_each: int) -> Static:
    """The shape of a set of indices, each of which stands for some elements of the result."""
    if d.scale.is_deployed and max_rank >= 1:
        return (d.width(9, elements_each, d.scale.elements),)
    most = max(1, min(64, 2 * d.scale.elements // max(1, elements_each)))
    return () if max_rank < 1 or d.source.chance(0.12) else d.shape(1, min(max_rank, 3), elements=most)


@generator("GATHER", kinds=kinds.EVERY, weight=1.5)
def gather(d: Draft, op: str, kind: Kind) -> None:
    params = d.operand(kind, ranks=(1, 7), empty=d.source.chance(0.3), constant=0.08)
    dims = d.shape_of(params)
    axis = d.source.integer(0, len(dims) - 1)
    batch = d.source.integer(1, axis) if axis and d.source.chance(0.4) else 0
    own = _places(d, shapes.MAX_RANK + 1 - len(dims), math.prod(dims) // max(1, dims[axis]))
    indices = layouts.indices(d, dims[:batch] + own, dims[axis], layouts.index_type(d, 0.3, 0.08))
    if own and batch and d.source.chance(0.25):
        batch = -len(own)
    d.emit(op, params, indices, axis=axis - len(dims) * d.source.chance(0.3), batch_dims=batch)


def _coordinates(d: Draft, places: Static, sizes: Static, wide: float, narrow: float = 0.0) -> Tensor:
    return layouts.indices(d, (*places, len(sizes)), np.array(sizes), layouts.index_type(d, wide, narrow))


@generator("GATHER_ND", kinds=kinds.EVERY, weight=0.7)
def gather_nd(d: Draft, op: str, kind: Kind) -> None:
    params = d.operand(kind, ranks=(1, 7), empty=d.source.chance(0.3), constant=0.05)
    dims = d.shape_of(params)
    depth = 0 if d.source.chance(0.015) else d.source.integer(1, len(dims))
    places = _places(d, shapes.MAX_RANK + depth - len(dims), math.prod(dims[depth:]))
    d.emit(op, params, _coordinates(d, places, dims[:depth], 0.3, 0.08))


@generator("SCATTER_ND", kinds=_UNQUANTIZED, weight=0.6)
def scatter_nd(d: Draft, op: str, kind: Kind) -> None:
    updates = d.operand(kind, ranks=(1, 6))
    dims = d.shape_of(updates)
    split = d.source.integer(1, len(dims))
    rest = dims[split:]
    room = max(1, min(200, 2 * d.scale.elements // max(1, math.prod(rest))))
    sizes = d.shape(1, min(3, shapes.MAX_RANK - len(rest)), empty=False, elements=room)
    indices = _coordinates(d, dims[:split], sizes, 0.02)
    d.emit(op, indices, updates, d.ints(sizes + rest, indices.dtype))


@generator("SPARSE_TO_DENSE", kinds=kinds.EVERY, weight=0.35)
def sparse_to_dense(d: Draft, op: str, kind: Kind) -> None:
    source = d.source
    values = d.operand(kind, ranks=(0, 1))
    count = (d.shape_of(values) or (d.dim(1, 9),))[0]
    total = max(1, count) * source.integer(1, 3) + source.choice((0, 0, 1, 4))
    shape = layouts.factors(source, total, 5 if source.chance(0.015) else source.integer(1, 4))
    places, ordered = source.rng().permutation(total)[:count], source.chance(0.5)
    rows = np.stack(np.unravel_index(np.sort(places) if ordered else places, shape), -1)
    if len(shape) == 1 and source.chance(0.6):
        rows = rows.reshape(() if count == 1 and source.chance(0.5) else count)
    dtype, default = (
        layouts.index_type(d),
        d.fresh(kind, (), quant=values.quant, constant=not source.chance(0.3)),
    )
    indices, validate = layouts.given(d, rows, dtype), ordered and source.chance(0.6)
    d.emit(op, indices, d.ints(shape, dtype), values, default, validate_indices=validate)
