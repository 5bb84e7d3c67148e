"""Comparisons and selection. A boolean that may go either way has the bounds ``False`` and ``True``."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, arithmetic

#: NumPy's kind codes for the values that have an order.
_ORDERED = "fiub"


def less(x: Interval, y: Interval) -> Interval:
    return _below(np.less, x, y)


def less_equal(x: Interval, y: Interval) -> Interval:
    return _below(np.less_equal, x, y)


def _below(function: Callable[[Array, Array], Array], x: Interval, y: Interval) -> Interval:
    if x.exact and y.exact:
        return Interval(function(x.value, y.value))
    result = Interval(function(x.value, y.value), function(x.upper, y.lower), function(x.lower, y.upper))
    # An unknown float may be NaN, which no ordering holds for.
    return result if x.finite and y.finite else result.undetermined_where(x.unknown() | y.unknown())


def equal(x: Interval, y: Interval) -> Interval:
    if x.exact and y.exact:
        return Interval(x.value == y.value)
    must = (x.lower == y.upper) & (x.upper == y.lower) & (x.lower == x.upper)
    if x.value.dtype.kind not in _ORDERED:
        return Interval(x.value == y.value).undetermined_where((x.lower != x.upper) | (y.lower != y.upper))
    may = (x.lower <= y.upper) & (y.lower <= x.upper)
    return Interval(x.value == y.value, must, may)


def logical_not(x: Interval) -> Interval:
    return Interval(~x.value) if x.exact else Interval(~x.value, ~x.upper, ~x.lower)


def select(condition: Interval, t: Interval, e: Interval) -> Interval:
    """``t`` where the condition holds, ``e`` where it does not, and either where it is open."""
    if not condition.exact and t.value.dtype.kind not in _ORDERED:
        raise NotEvaluable("the condition is not determined")
    return arithmetic.select(condition.upper, ~condition.lower, condition.value, t, e)
