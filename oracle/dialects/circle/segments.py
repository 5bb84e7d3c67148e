"""Reductions over the rows that share a segment number."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from circlecheck.oracle.ir import Array, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, integers
from circlecheck.oracle.ops import scatter
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.movement import ranked, single, unknown
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import REALS, dims, require, same, values

_Reduction = Callable[[Context, Interval, Array, int], Interval]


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
    return scatter.summed(ctx, x, ids, int(ids[-1]) + 1 if ids.size else 0)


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
            return unknown(ctx, (count, *rest))
        ids = segment_ids.value.astype(np.intp).ravel()
        # Rows with a negative number are dropped.
        kept = ids >= 0
        return reduction(ctx, x.map(lambda array: array.reshape((ids.size, *rest))[kept]), ids[kept], count)


def _product(ctx: Context, rows: Interval, ids: Array, count: int) -> Interval:
    multiply = scatter.reducer(np.multiply, 1, ids, count)
    if not rows.is_float:
        return integers.exactly(multiply, ctx.dtype, rows)
    precision, factors = ctx.precision, scatter.row_counts(ids, count, rows)
    value, size = multiply(rows.value), np.abs(rows.value) + rows.radius()
    growth = np.exp(factors * precision.unit * (1 + 2.0**-20))
    # In any order, no partial product exceeds this; nor does what later multiplies a flushed one.
    peak = multiply(np.maximum(size, 1.0)) * growth
    error = multiply(size) * growth - np.abs(value) + factors * precision.tiny * peak
    return Interval(value, value - error, value + error).undetermined_where(~(peak <= ctx.dtype.max))


def _extremum(ufunc: np.ufunc) -> _Reduction:
    def reduction(ctx: Context, rows: Interval, ids: Array, count: int) -> Interval:
        # An empty segment gets the type's last finite value.
        start = ctx.dtype.min if ufunc is np.maximum else ctx.dtype.max
        result = rows.map(scatter.reducer(ufunc, start, ids, count))
        if rows.finite:
            return result
        # Kernels start from that value too, so a segment of nothing but infinities may give either.
        endless = rows.map(scatter.reducer(ufunc, start * np.inf, ids, count))
        empty = scatter.row_counts(ids, count, rows) == 0
        result = Interval.combine(lambda a, b: np.where(empty, a, b), result, endless).hull(result)
        return result.undetermined_where(scatter.reducer(np.logical_or, False, ids, count)(rows.maybe_nan()))

    return reduction


_unsorted("SUM", scatter.summed)
_unsorted("PROD", _product)
_unsorted("MAX", _extremum(np.maximum))
_unsorted("MIN", _extremum(np.minimum))
