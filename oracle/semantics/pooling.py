"""Pools over the middle axes of a channels-last tensor. Padding takes no part in a window's result."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision, arithmetic, budgets, sums
from circlecheck.oracle.semantics.windows import Window


def window_sum(x: Interval, window: Window, precision: Precision) -> Interval:
    return sums.total(lambda array: window.slide(array, lambda p: p.sum(2)), x, window.taps, precision)


def window_mean(x: Interval, window: Window, precision: Precision, count: Any = None) -> Interval:
    """Each window's sum over ``count``, which is by default the number of its taps inside the input."""
    divisor = window.coverage() if count is None else count
    # The sum's spare roundings cover a reciprocal; this one lets the quotient be flushed.
    return arithmetic.rounded(window_sum(x, window, precision).map(lambda array: array / divisor), precision)


def window_root_mean_square(x: Interval, window: Window, precision: Precision) -> Interval:
    mean = window_mean(arithmetic.square(x, precision), window, precision)
    return budgets.elementary("SQRT", np.sqrt, arithmetic.within(mean, 0.0, np.inf), precision)


def window_max(x: Interval, window: Window) -> Interval:
    """Each window's largest element; undetermined where it may hold a NaN."""
    lowest = -np.inf if x.is_float else np.iinfo(x.value.dtype).min

    def largest(array: Array, fill: object = lowest) -> Array:
        return window.slide(array, lambda patches: patches.max(2), fill)

    result = x.map(largest)
    result.depth = 0
    return result if x.finite else result.undetermined_where(largest(x.maybe_nan(), False))
