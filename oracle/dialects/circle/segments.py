"""Reductions over the rows that share a segment number."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, Precision
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import ranked, single
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import REALS, dims, require, same, values
from circlecheck.oracle.semantics import indexing

_Reduction = Callable[[Interval, Array, int, DType, Precision], Interval]


def _sorted_shape(node: Node) -> Shape:
    rows, *rest = ranked(node, 0, 1)
    shapes.merge_dim(rows, dims(node, 1, 1)[0], "the numbers of rows and of segment_ids")
    ids = values(node, 1)
    if ids is None:
        return (None, *rest)
    require(
        all(a <= b for a, b in itertools.pairwise([0, *ids])), "segment_ids must be sorted and not negative"
    )
    return (ids[-1] + 1 if ids else 0, *rest)


@define(
    "SEGMENT_SUM",
    "input segment_ids",
    dtype=same(0, allow=REALS),
    shape=_sorted_shape,
    table="SegmentSumOptions",
    structural="segment_ids",
    integers="segment_ids",
)
def segment_sum(ctx: Context, x: Interval, segment_ids: Interval) -> Interval:
    ids = segment_ids.value.astype(np.intp)
    return indexing.segment_sum(x, ids, int(ids[-1]) + 1 if ids.size else 0, ctx.dtype, ctx.precision)


def _unsorted_shape(node: Node) -> Shape:
    count, ids = single(node, 2), dims(node, 1)
    require(count is None or count >= 0, f"num_segments must not be negative, but is {count}")
    data = ranked(node, 0, len(ids))
    shapes.merge(data[: len(ids)], ids)
    return (count, *data[len(ids) :])


def _unsorted(name: str, reduction: _Reduction) -> None:
    @define(
        f"UNSORTED_SEGMENT_{name}",
        "input segment_ids num_segments",
        dtype=same(0, allow=REALS),
        shape=_unsorted_shape,
        table=f"UnsortedSegment{name.capitalize()}Options",
        structural="num_segments",
        integers="segment_ids num_segments",
    )
    def reference(ctx: Context, x: Interval, segment_ids: Interval, num_segments: Interval) -> Interval:
        count, rest = num_segments.value.item(), x.shape[len(segment_ids.shape) :]
        beyond = np.count_nonzero(segment_ids.upper >= count)
        if beyond:
            ctx.undefined("a segment number is out of range")
        if beyond or not segment_ids.is_point():
            return Interval.anything((count, *rest), ctx.dtype)
        ids = segment_ids.value.astype(np.intp).ravel()
        # Rows with a negative number are dropped.
        kept = ids >= 0
        rows = x.map(lambda array: array.reshape((ids.size, *rest))[kept])
        return reduction(rows, ids[kept], count, ctx.dtype, ctx.precision)


def _extremum(ufunc: np.ufunc) -> _Reduction:
    return lambda rows, ids, count, dtype, _: indexing.segment_extreme(ufunc, rows, ids, count, dtype)


_unsorted("SUM", indexing.segment_sum)
_unsorted("PROD", indexing.segment_product)
_unsorted("MAX", _extremum(np.maximum))
_unsorted("MIN", _extremum(np.minimum))
