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


def window_arg_max(x: Interval, window: Window, labels: Array) -> Interval:
    """The label of each window's largest element: any from the least to the greatest that may be it."""
    channels, beyond = x.shape[-1], 2.0**53

    def choose(patches: Array) -> Array:
        value, lower, upper, label = np.split(patches, 4, -1)
        inside = label >= 0
        rivals = inside & (upper >= lower.max(2, keepdims=True))
        first = np.where(inside & (value == value.max(2, keepdims=True)), label, beyond).min(2)
        return np.concatenate(
            [first, np.where(rivals, label, beyond).min(2), np.where(rivals, label, 0).max(2)], -1
        )

    stacked = np.concatenate([x.value, x.lower, x.upper, labels], -1, dtype=np.float64)
    chosen = window.slide(stacked, choose, -np.inf).astype(np.int64)
    result = Interval(*(chosen[..., part * channels : (part + 1) * channels] for part in range(3)))
    return (
        result
        if x.finite
        else result.undetermined_where(window.slide(x.maybe_nan(), lambda p: np.asarray(p.any(2)), False))
    )


def powers(x: Interval, p: int, precision: Precision) -> Interval:
    """The terms of an Lp norm."""
    return _power(arithmetic.with_turns(np.abs, x, 0.0), p, precision)


def root(total: Interval, p: int, precision: Precision) -> Interval:
    """An Lp norm, from the sum of its terms."""
    return _power(arithmetic.within(total, 0.0, np.inf), 1 / p, precision)


def _power(base: Interval, exponent: float, precision: Precision) -> Interval:
    """A power of what is not negative. Kernels call ``pow`` whatever the exponent is."""
    logarithm = Interval(np.nan_to_num(exponent * np.log(base.value), posinf=0.0, neginf=0.0))
    image = arithmetic.monotone(lambda array: array**exponent, base)
    return budgets.spend("POW", image, logarithm, precision)
