"""The custom operators that have a public definition."""

from __future__ import annotations

import functools
import struct

from circlecheck.oracle.dialects.circle.custom import BATCH_MATMUL, TRANSPOSE_CONV
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import FINITE


@functools.cache
def _matmul_options(adj_x: bool, adj_y: bool) -> bytes:
    from flatbuffers import flexbuffers

    return bytes(flexbuffers.Dumps({"adj_x": adj_x, "adj_y": adj_y}))


@generator("CUSTOM", kinds=kinds.FLOATS + kinds.INTS, weight=0.3)
def batch_matmul(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(2, 5), domain=FINITE)
    adj_x, adj_y = d.source.chance(0.3), d.source.chance(0.3)
    shape = d.shape_of(x)
    matrix = (shape[-2 if adj_x else -1], d.dim(1, 17))
    batch = [1 if d.source.chance(0.3) else size for size in shape[d.source.integer(0, len(shape) - 2) : -2]]
    y = d.operand(kind, (*batch, *(matrix[::-1] if adj_y else matrix)), domain=FINITE, constant=0.4)
    d.emit(op, x, y, custom_code=BATCH_MATMUL, custom_options=_matmul_options(adj_x, adj_y))


@generator("CUSTOM", kinds=[kinds.FLOAT32.with_variant("mediapipe")], weight=0.3)
def transpose_conv(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(4, 4), empty=False, domain=FINITE)
    filters, height, width = d.dim(1, 9), d.source.integer(1, 4), d.source.integer(1, 4)
    weights = d.fresh(kind, (filters, height, width, d.shape_of(x)[3]), domain=FINITE, constant=True)
    bias = d.fresh(kind, (filters,), domain=FINITE, constant=True)
    # SAME or VALID, then the strides.
    options = struct.pack("<3i", d.source.choice((2, 1)), d.source.integer(1, 3), d.source.integer(1, 3))
    d.emit(op, x, weights, bias, custom_code=TRANSPOSE_CONV, custom_options=options)
