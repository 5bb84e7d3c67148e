"""Reductions over the rows that share a segment number."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.strategies import kinds, layouts
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator

_KINDS = kinds.FLOATS + kinds.INTS


@generator("SEGMENT_SUM", kinds=_KINDS, weight=0.35)
def segment_sum(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    steps = d.source.rng().random(d.shape_of(x)[0]) < d.source.choice((0.4, 0.1, 0.8))
    ids: Array = np.cumsum(steps) - steps[:1]
    if d.source.chance(0.03):
        # TensorFlow gives zeros for a number that is skipped; TF Lite refuses it.
        ids = ids + (ids >= d.source.integer(0, 2))
    d.emit(op, x, layouts.given(d, ids, DType.INT32, 0.2))


@generator(*[f"UNSORTED_SEGMENT_{name}" for name in ("SUM", "PROD", "MAX", "MIN")], kinds=_KINDS, weight=0.2)
def unsorted_segments(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    dims = d.shape_of(x)
    rank = d.source.integer(1, len(dims)) if d.source.chance(0.3) else 1
    rows = math.prod(dims[:rank])
    most = max(1, min(rows + 2, 2 * d.scale.elements // max(1, math.prod(dims[rank:]))))
    # Long products overflow.
    count = d.source.integer(max(1, min(most, rows // 3)), most) if op.endswith("PROD") else d.dim(1, most)
    dropped = 2 * d.source.chance(0.25)
    ids = np.floor(d.source.rng().random(dims[:rank]) * (count + dropped)) - dropped
    d.emit(op, x, layouts.given(d, ids, DType.INT32), d.ints([count] if d.source.chance(0.2) else count))
