"""Bounds for sums and dot products that hold in any order of summation."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import arithmetic, magnitudes
from circlecheck.oracle.numerics.fusing import fused
from circlecheck.oracle.numerics.interval import Interval
from circlecheck.oracle.numerics.precision import Precision


def total(function: Callable[[Array], Array], x: Interval, terms: int, precision: Precision) -> Interval:
    """A sum of at most ``terms`` elements. ``function`` is linear, with no negative coefficient."""
    magnitude = function(x.magnitude() if x.finite else np.nan_to_num(x.magnitude(), posinf=0.0))
    result = x.map(function).widened(magnitude * precision.sum_error(terms) + terms * precision.tiny)
    undetermined = magnitude * (1 + precision.sum_error(terms)) > precision.dtype.max
    if not x.finite:
        undetermined = (
            undetermined
            | (function(x.unknown().astype(np.float64)) > 0)
            | (np.isnan(result.lower) != np.isnan(result.upper))
        )
    return result.undetermined_where(undetermined)


def mean(function: Callable[[Array], Array], x: Interval, terms: int, precision: Precision) -> Interval:
    """The sum that ``function`` takes, divided by ``terms``. Definitions disagree on a mean of nothing."""
    summed = total(function, x, terms, precision)
    if not terms:
        return summed.undetermined_where(True)
    # A reciprocal and a product, which may come before the sum and so be flushed for each term.
    return arithmetic.rounded(summed.map(lambda array: array / terms), precision, 2, terms * precision.tiny)


def product(function: Callable[[Array], Array], x: Interval, terms: int, precision: Precision) -> Interval:
    """The product of ``terms`` elements that ``function`` takes, in any order."""
    value = function(x.value)
    size = np.abs(value) if x.exact else function(np.abs(x.value) + x.radius())
    # No partial product exceeds that of the factors above 1, and one that is flushed grows by no more.
    peak = function(np.maximum(x.magnitude(), 1))
    relative = math.expm1(min((terms + 2) * precision.unit, 20))
    error = (size - np.abs(value)) + size * relative + terms * precision.tiny * peak
    undetermined = peak * (1 + relative) > precision.dtype.max
    return Interval(value, value - error, value + error).undetermined_where(undetermined)


def bilinear(
    function: Callable[[Array, Array], Array],
    x: Interval,
    weights: Interval,
    bias: Interval | None,
    terms: int,
    precision: Precision,
) -> Interval:
    """``function(x, weights) + bias``, where each output is a sum of at most ``terms`` products.

    An output that an infinity or a NaN reaches is undetermined: kernels differ on whether they
    multiply it by padding and by zero weights.
    """
    reached: Any = np.False_
    if not (x.finite and weights.finite):
        x, bad_x = _finite_part(x)
        if weights.finite:
            reached = function(bad_x.astype(np.float32), np.ones(weights.shape, np.float32)) > 0
        else:
            weights, reached = _finite_part(weights)[0], np.True_
    relative = precision.sum_error(terms)
    if reached.all():
        # Deep in a model no element of ``x`` has a bound, which leaves only zeros to multiply.
        is_lost = reached.ndim and not x.value.any()
        value = np.zeros(reached.shape) if is_lost else function(x.value, weights.value)
        error = np.zeros(np.shape(value))
    elif x.exact and weights.exact:
        value, error = precision.sums_and_errors(function, x.value, weights.value, terms, relative)
    else:
        value = function(x.value, weights.value)
        error_x = _error_of_factor(x.value, x.lower, x.upper, relative)
        if weights.exact:
            error = magnitudes.summed(function, error_x, weights.value, terms)
        else:
            radius = weights.radius()
            error = function(error_x, np.abs(weights.value) + radius) + function(np.abs(x.value), radius)
    addend: Any = -0.0
    floor: Any = (terms + 1) * precision.tiny
    if bias is not None:
        if not bias.finite:
            bias, bad_bias = _finite_part(bias)
            reached = reached | bad_bias
        addend = bias.value
        floor = floor + bias.magnitude() * relative + (0.0 if bias.exact else bias.radius())
    # The error is at least `relative` times the terms' magnitudes, which no partial sum exceeds.
    *arrays, fits = _bounds(value, error, addend, floor, precision.dtype.max * relative / (1 + relative))
    result = Interval(*arrays, depth=max(terms, 1))
    if np.count_nonzero(fits) == np.size(fits):
        result._finite = True
        return result.undetermined_where(reached)
    return result.undetermined_where(reached | ~fits)


@fused
def _error_of_factor(value: Array, lower: Array, upper: Array, relative: float) -> Array:
    return np.abs(value) * relative + np.maximum(upper - value, value - lower) * (1 + relative)


@fused
def _bounds(value: Array, error: Array, addend: Any, floor: Any, limit: float) -> tuple[Array, ...]:
    value, error = value + addend, error + floor
    lower, upper = value - error, value + error
    return value, lower, upper, (error < limit) & np.isfinite(upper) & np.isfinite(lower)


def _finite_part(x: Interval) -> tuple[Interval, Array]:
    good = np.isfinite(x.lower) & np.isfinite(x.upper)
    return x.map(lambda array: np.where(good, array, 0.0)), np.asarray(~good)
