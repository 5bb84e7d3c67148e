"""Reads and writes at indices. An index that is negative or out of range has no defined result."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval, Precision, integers, sums
from circlecheck.oracle.semantics import Undefined


def scalar(x: Interval) -> Interval:
    """The only element, whatever the rank."""
    return x.map(lambda array: array.reshape(())) if x.shape else x


def trusted(indices: Interval, sizes: Any, undefined: Undefined) -> tuple[Array, Array | None]:
    """Indices that are safe on axes of ``sizes``, and where they are unsure or out of range, if anywhere."""
    outside = (indices.lower < 0) | (indices.upper >= sizes)
    if np.count_nonzero(outside):
        undefined("an index is out of range")
    elif indices.is_point():
        return indices.value.astype(np.intp), None
    doubtful = outside | (indices.lower != indices.upper)
    return np.where(outside, 0, indices.value).astype(np.intp), doubtful


def flat_places(
    indices: Interval, sizes: tuple[int, ...], undefined: Undefined
) -> tuple[Array, Array | None]:
    """Rows of coordinates as places in a flattened array of ``sizes``, and the doubtful ones, if any."""
    index, doubtful = trusted(indices, np.array(sizes, np.int64), undefined)
    strides = np.array([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], np.intp)
    return np.asarray(index @ strides), None if doubtful is None else np.asarray(doubtful.any(-1))


def gather(
    params: Interval, indices: Interval, axis: int, batch: int, dtype: DType, undefined: Undefined
) -> Interval:
    """Take ``indices`` along ``axis``. The first ``batch`` axes of both go together."""
    before, size, after = params.shape[:axis], params.shape[axis], params.shape[axis + 1 :]
    shape = (*before, *indices.shape[batch:], *after)
    index, doubtful = trusted(indices, size, undefined)
    if not size and index.size:
        return Interval.anything(shape, dtype)
    if batch:
        batches = math.prod(before[:batch])
        flat = (batches, math.prod(before[batch:]), size, math.prod(after))
        picks = (
            np.arange(batches)[:, None],
            slice(None),
            index.reshape(batches, math.prod(index.shape[batch:])),
        )
        result = params.map(lambda array: array.reshape(flat)[picks].swapaxes(1, 2).reshape(shape))
    else:
        result = params[(slice(None),) * axis + (index, ...)]
    if doubtful is None:
        return result
    spread = (slice(None),) * batch + (None,) * (axis - batch) + (...,) + (None,) * len(after)
    return result.undetermined_where(doubtful[spread])


def gather_nd(params: Interval, indices: Interval, dtype: DType, undefined: Undefined) -> Interval:
    """Take the slice at each row of coordinates."""
    sizes, rest = params.shape[: indices.shape[-1]], params.shape[indices.shape[-1] :]
    places, doubtful = flat_places(indices, sizes, undefined)
    if 0 in sizes and places.size:
        return Interval.anything((*places.shape, *rest), dtype)
    result = params.map(lambda array: array.reshape((math.prod(sizes), *rest))[places, ...])
    return result if doubtful is None else result.undetermined_where(doubtful[(..., *[None] * len(rest))])


def scatter_add(
    indices: Interval,
    updates: Interval,
    shape: tuple[int, ...],
    dtype: DType,
    precision: Precision,
    undefined: Undefined,
) -> Interval:
    """Add each slice of ``updates`` into zeros of ``shape``, at its row of coordinates."""
    sizes, rest = shape[: indices.shape[-1]], shape[indices.shape[-1] :]
    places, doubtful = flat_places(indices, sizes, undefined)
    if doubtful is not None:
        return Interval.anything(shape, dtype)
    rows = updates.map(lambda array: array.reshape((places.size, *rest)))
    summed = segment_sum(rows, places.ravel(), math.prod(sizes), dtype, precision)
    return summed.map(lambda array: array.reshape(shape))


def reducer(ufunc: np.ufunc, start: Any, ids: Array, count: int) -> Callable[[Array], Array]:
    """A function that folds row ``i`` of an array into row ``ids[i]`` of ``count`` rows of ``start``."""

    def reduce(rows: Array) -> Array:
        result = np.full((count, *rows.shape[1:]), start, rows.dtype)
        ufunc.at(result, ids, rows)
        return result

    return reduce


def row_counts(ids: Array, count: int, like: Interval) -> Array:
    """How many rows each destination gets, shaped to broadcast against the result."""
    return np.bincount(ids, minlength=count).reshape((count,) + (1,) * (len(like.shape) - 1))


def segment_sum(rows: Interval, ids: Array, count: int, dtype: DType, precision: Precision) -> Interval:
    """Add row ``i`` into row ``ids[i]``, in any order. A destination that gets at most one row has no error."""
    add = reducer(np.add, 0, ids, count)
    counts = row_counts(ids, count, rows)
    most = int(counts.max(initial=0))
    if most < 2 or dtype is DType.BOOL:
        return rows.map(add)
    if not rows.is_float:
        return integers.exactly(add, dtype, rows)
    total = sums.total(add, rows, most, precision)
    return Interval.combine(lambda a, b: np.where(counts < 2, a, b), rows.map(add), total)


def segment_product(rows: Interval, ids: Array, count: int, dtype: DType, precision: Precision) -> Interval:
    """Multiply row ``i`` into row ``ids[i]``, in any order."""
    multiply = reducer(np.multiply, 1, ids, count)
    if not rows.is_float:
        return integers.exactly(multiply, dtype, rows)
    factors = row_counts(ids, count, rows)
    value, size = multiply(rows.value), np.abs(rows.value) + rows.radius()
    growth = np.exp(factors * precision.unit * (1 + 2.0**-20))
    # In any order, no partial product exceeds this; nor does what later multiplies a flushed one.
    peak = multiply(np.maximum(size, 1.0)) * growth
    error = multiply(size) * growth - np.abs(value) + factors * precision.tiny * peak
    return Interval(value, value - error, value + error).undetermined_where(~(peak <= dtype.max))


def segment_extreme(ufunc: np.ufunc, rows: Interval, ids: Array, count: int, dtype: DType) -> Interval:
    """The greatest or the least of the rows of each segment, by ``np.maximum`` or ``np.minimum``."""
    # An empty segment gets the type's last finite value.
    start = dtype.min if ufunc is np.maximum else dtype.max
    result = rows.map(reducer(ufunc, start, ids, count))
    if rows.finite:
        return result
    # Kernels start from that value too, so a segment of nothing but infinities may give either.
    endless = rows.map(reducer(ufunc, start * np.inf, ids, count))
    empty = row_counts(ids, count, rows) == 0
    result = Interval.combine(lambda a, b: np.where(empty, a, b), result, endless).hull(result)
    return result.undetermined_where(reducer(np.logical_or, False, ids, count)(rows.maybe_nan()))
