"""Reductions over the rows that share a segment number."""

from __future__ import annotations

from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.indices import cut, full, int64, scatter_rows
from circlecheck.oracle.ir import Node, Tensor

_REDUCTIONS = {"SUM": "add", "PROD": "mul", "MAX": "max", "MIN": "min"}


def _reduced(b: Emitter, x: Tensor, ids: str, id_rank: int, count: str, reduction: str) -> str:
    dtype = b.dtype(x)
    start = {"add": 0, "mul": 1, "max": dtype.min, "min": dtype.max}[reduction]
    shape = b.op("Concat", count, b.op("Shape", x, start=id_rank), axis=0)
    return scatter_rows(b, full(b, shape, start, dtype), ids, x, reduction)


@lowering("SEGMENT_SUM")
def segment_sum(b: Emitter, node: Node, x: Tensor, segment_ids: Tensor) -> str:
    ids = int64(b, segment_ids)
    last = b.op("ReduceMax", b.op("Concat", b.ints([-1]), ids, axis=0))
    return _reduced(b, x, ids, 1, b.op("Add", last, b.ints(1)), "add")


@lowering(*[f"UNSORTED_SEGMENT_{name}" for name in _REDUCTIONS])
def unsorted_segments(b: Emitter, node: Node, x: Tensor, segment_ids: Tensor, num_segments: Tensor) -> str:
    # Rows with a negative number go to a spare last segment, which is then cut off.
    ids = b.op("Max", int64(b, segment_ids), b.ints(-1))
    count = b.op("Add", int64(b, num_segments, [1]), b.ints(1))
    result = _reduced(b, x, ids, b.rank(segment_ids), count, _REDUCTIONS[node.op.rpartition("_")[2]])
    return cut(b, result, 0, 0, -1)
