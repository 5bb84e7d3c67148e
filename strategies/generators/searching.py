"""Operators that rank, find or classify elements by their values."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds, layouts
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator

_PLAIN_NUMBERS = kinds.FLOATS + kinds.INTS + kinds.SMALL_INTS


def top_k_of(d: Draft, x: Tensor, index_type: DType = DType.INT32) -> list[Tensor]:
    length = d.shape_of(x)[-1]
    k = length if length == 0 or d.source.chance(0.2) else d.dim(1, length)
    count = d.ints(0 if d.source.chance(0.015) else k, layouts.index_type(d, 0, 0.05))
    return d.emit("TOPK_V2", x, count, declared=[(x.dtype, None), (index_type, None)])


@generator("TOPK_V2", kinds=kinds.NUMBERS, weight=0.7)
def top_k(d: Draft, op: str, kind: Kind) -> None:
    top_k_of(d, d.operand(kind, ranks=(1, 7)), layouts.index_type(d, 0, 0 if kind == kinds.QINT16 else 0.08))


@generator("UNIQUE", kinds=kinds.NUMBERS, weight=0.3)
def unique(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, d.operand(kind, ranks=(1, 1)), idx_out_type=layouts.index_type(d, 0.3))


@generator("WHERE", kinds=(kinds.BOOL,))
@generator("WHERE", kinds=_PLAIN_NUMBERS, weight=0.15)
def where(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, d.operand(kind, ranks=(1, 7)))


@generator("BUCKETIZE", kinds=kinds.FLOATS + kinds.INTS, weight=0.3)
def bucketize(d: Draft, op: str, kind: Kind) -> None:
    x, rng = d.operand(kind), d.source.rng()
    count, known = d.dim(1, 17), d.values[x]
    edges = rng.standard_normal(count) * 3
    if known.value.size:
        # An element that equals a boundary belongs to the bucket above it.
        picked = np.nan_to_num(rng.choice(known.value.ravel(), count).astype(np.float32))
        edges = np.where(rng.random(count) < 0.5, picked, edges) if known.exact else edges * picked.std()
    d.emit(op, x, boundaries=np.sort(np.nan_to_num(edges.astype(np.float32))))
