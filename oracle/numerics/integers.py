"""Exact integer arithmetic. Overflow has no agreed result, so it is undetermined."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics.interval import Interval


def exactly(function: Callable[..., Array], dtype: DType, *operands: Interval) -> Interval:
    """Integer arithmetic that gives the same on float64 arrays, apart from rounding.

    The result is undetermined where it overflows ``dtype`` or depends on an operand that is not exact.
    """
    wide = np.uint64 if dtype is DType.UINT64 else np.int64
    value = np.asarray(function(*[operand.value.astype(wide) for operand in operands]))
    # NaN marks the inexact elements, and the estimate shows where 64 bits have wrapped.
    estimate = function(*[_marked(operand) for operand in operands])
    undetermined = ~(np.abs(estimate - value) < 2.0**62)
    if dtype.bits < 64:
        undetermined = undetermined | (value < dtype.min) | (value > dtype.max)
    return Interval(value.astype(dtype.numpy)).undetermined_where(undetermined)


def inexact(*operands: Interval) -> Array:
    """Where any of the operands, broadcast together, has more than one acceptable value."""
    mask = np.asarray(False)
    for operand in operands:
        if not operand.exact:
            mask = mask | (operand.lower != operand.upper)
    return mask


def _marked(x: Interval) -> Array:
    return x.value.astype(np.float64) if x.exact else np.where(x.lower == x.upper, x.value, np.nan)
