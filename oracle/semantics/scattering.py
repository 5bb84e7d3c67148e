"""Writes rows into a table, or folds them into the rows that it holds."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval, Precision, arithmetic, integers
from circlecheck.oracle.semantics import Undefined, indexing


def scatter(
    table: Interval,
    places: Array,
    rows: Interval,
    reduction: str,
    dtype: DType,
    precision: Precision,
    undefined: Undefined,
) -> Interval:
    """Row ``i`` goes to ``places[i]``. ``reduction`` is none, add, mul, max, min or mean."""
    touched, first, ids = np.unique(places, return_index=True, return_inverse=True)
    if reduction != "none":
        group = Interval.combine(lambda old, new: np.concatenate([old[touched], new]), table, rows)
        ids = np.concatenate([np.arange(len(touched)), ids])
        results = _folded(group, ids, len(touched), reduction, dtype, precision)
    elif len(touched) == len(places):
        results = rows[first]
    else:
        undefined("several updates name one element")
        results = any_of(rows, ids, first)

    def written(old: Array, new: Array) -> Array:
        result = old.copy()
        result[touched] = new
        return result

    return Interval.combine(written, table, results)


def any_of(rows: Interval, ids: Array, first: Array) -> Interval:
    """For each id, what any of its rows accepts. ``first`` gives the first row of each."""
    lower, upper = rows.lower[first], rows.upper[first]
    np.minimum.at(lower, ids, rows.lower)
    np.maximum.at(upper, ids, rows.upper)
    result = Interval(rows.value[first], lower, upper)
    if rows.finite:
        return result
    return result.undetermined_where(np.isnan(lower) & (indexing.row_counts(ids, len(first), rows) > 1))


def _folded(
    rows: Interval, ids: Array, count: int, reduction: str, dtype: DType, precision: Precision
) -> Interval:
    if dtype.is_complex or not dtype.is_numeric:
        raise NotEvaluable(f"no reference for the reduction {reduction} of {dtype}")
    if reduction in ("max", "min"):
        return indexing.segment_extreme(
            np.maximum if reduction == "max" else np.minimum, rows, ids, count, dtype
        )
    if reduction == "mul":
        return indexing.segment_product(rows, ids, count, dtype, precision)
    if reduction == "add":
        return indexing.segment_sum(rows, ids, count, dtype, precision)
    terms = indexing.row_counts(ids, count, rows)
    if rows.is_float:
        total = indexing.segment_sum(rows, ids, count, dtype, precision)
        return arithmetic.rounded(total.map(lambda array: array / terms), precision, 2)
    total = indexing.segment_sum(rows, ids, count, DType.INT64 if dtype.min else DType.UINT64, precision)
    mean = total.value // terms.astype(total.value.dtype)
    return Interval(mean.astype(dtype.numpy)).undetermined_where(integers.inexact(total))
