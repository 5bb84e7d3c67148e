"""Operators that fetch rows of a table."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.strategies import kinds, layouts
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import FINITE, Domain

_TABLE_TYPES = {"w8": DType.INT8, "w4": DType.INT4, "w4 blocks": DType.INT4}
_HYBRID = tuple(kind.with_variant(name) for kind in (kinds.FLOAT32, kinds.FLOAT16) for name in _TABLE_TYPES)


def _lookup_count(d: Draft, table: Tensor) -> int:
    most = max(1, min(33, 2 * d.scale.elements // max(1, math.prod(d.shape_of(table)[1:]))))
    return 0 if d.source.chance(0.015) else d.width(most, math.prod(d.shape_of(table)[1:]))


def _quantized_table(d: Draft, variant: str) -> Tensor:
    dtype, rng = _TABLE_TYPES[variant], d.source.rng()
    if variant == "w4 blocks":
        block, rows, blocks = d.source.choice((32, 16, 64)), d.dim(1, 9), d.source.integer(1, 3)
        shape: tuple[int, ...] = (rows, blocks * block)
        # Files hold the scales of blocks as float16.
        scales = (10 ** rng.uniform(-3, 0.5, (rows, blocks))).astype(np.float16)
        quant = Quantization(scales, 0, 1, block)
    else:
        shape = d.shape(2, 4, empty=False)
        quant = Quantization(10 ** rng.uniform(-4, 0.5, shape[0] if d.source.chance(0.6) else 1))
    return d.constant(rng.integers(dtype.min, dtype.max, shape, endpoint=True), dtype, quant)


@generator("EMBEDDING_LOOKUP", kinds=kinds.NUMBERS, weight=0.4)
@generator("EMBEDDING_LOOKUP", kinds=_HYBRID, weight=0.3)
def embedding_lookup(d: Draft, op: str, kind: Kind) -> None:
    if kind.variant:
        table = _quantized_table(d, kind.variant)
    else:
        table = d.operand(kind, ranks=(2, 7), empty=False, constant=0.3)
    ids = d.source.rng().random(_lookup_count(d, table)) * d.shape_of(table)[0]
    d.emit(op, layouts.given(d, ids, DType.INT32, 0.85), table, dtype=kind.dtype)


@generator("EMBEDDING_LOOKUP_SPARSE", kinds=(kinds.FLOAT32,), weight=0.25)
def embedding_lookup_sparse(d: Draft, op: str, kind: Kind) -> None:
    table = d.operand(kind, ranks=(2, 5), empty=False, domain=FINITE, constant=0.3)
    dense = [d.source.integer(1, 3) for _ in range(d.source.choice((1, 1, 2, 0)))] + [d.source.integer(1, 6)]
    count = d.source.integer(1, math.prod(dense))
    places = np.sort(d.source.rng().permutation(math.prod(dense))[:count])
    ids = layouts.indices(d, (count,), d.shape_of(table)[0], DType.INT32)
    indices = layouts.given(d, np.stack(np.unravel_index(places, dense), -1), DType.INT32)
    combiner = d.source.choice(("SUM", "MEAN", "SQRTN"))
    domain = Domain(0.1 if combiner == "MEAN" else -8.0, 8.0, nonzero=True, strict=True)
    weights = d.fresh(kind, (count,), domain=domain, constant=d.source.chance(0.4))
    d.emit(op, ids, indices, d.ints(dense), weights, table, combiner=combiner)


@generator("HASHTABLE_LOOKUP", kinds=kinds.FLOATS + kinds.INTS + kinds.SMALL_INTS, weight=0.2)
def hashtable_lookup(d: Draft, op: str, kind: Kind) -> None:
    table = d.operand(kind, ranks=(1, 7), empty=False, constant=0.3)
    rows, rng = d.shape_of(table)[0], d.source.rng()
    # Keys so far apart that their difference overflows, now and then.
    gap = (2**31 - 2) // rows * 2 if d.source.chance(0.1) else 4
    keys = np.cumsum(rng.integers(gap // 2, gap, rows)) - rows * gap // 2
    count = _lookup_count(d, table)
    lookups = keys[rng.integers(rows, size=count)] + (rng.random(count) < 0.3)
    d.emit(op, layouts.given(d, lookups, DType.INT32, 0.85), layouts.given(d, keys, DType.INT32, 0.3), table)
