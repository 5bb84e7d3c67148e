"""Combines the rows of a tensor that share a destination."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval, integers, sums
from circlecheck.oracle.ops.context import Context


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


def summed(ctx: Context, rows: Interval, ids: Array, count: int) -> Interval:
    """Sums in any order. A destination that gets at most one row has no error."""
    add = reducer(np.add, 0, ids, count)
    counts = row_counts(ids, count, rows)
    most = int(counts.max(initial=0))
    if most < 2 or ctx.dtype is DType.BOOL:
        return rows.map(add)
    if not rows.is_float:
        return integers.exactly(add, ctx.dtype, rows)
    total = sums.total(add, rows, most, ctx.precision)
    return Interval.combine(lambda a, b: np.where(counts < 2, a, b), rows.map(add), total)
