"""Interval arithmetic on floats. Functions that take a ``Precision`` add its roundings; the rest are exact.

The interpreter switches NumPy's floating-point warnings off around all of it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics.fusing import fused
from circlecheck.oracle.numerics.interval import Interval
from circlecheck.oracle.numerics.precision import Precision

#: A division may be a multiplication by a reciprocal: 2.5 ULP, as in WGSL.
DIVISION_ROUNDINGS = 5


def constant(value: Any) -> Interval:
    return Interval(np.asarray(value, np.float64))


def overflowing(x: Interval, precision: Precision) -> Interval:
    """Let what exceeds the type become infinite. The near bound stays: a backend may compute wider."""
    limit = precision.dtype.max
    if x.value.size == 0 or (x.upper.max() <= limit and x.lower.min() >= -limit):
        x._finite = True
        return x
    lower = np.where(x.lower < -limit, -np.inf, x.lower)
    return Interval(x.value, lower, np.where(x.upper > limit, np.inf, x.upper), depth=x.depth)


def rounded(x: Interval, precision: Precision, roundings: float = 1, absolute: Any = 0.0) -> Interval:
    """Allow some roundings to nearest, an absolute error, a flush to zero and overflow."""
    # A hair more than the sum of the units covers their products and the float64 arithmetic here.
    relative = roundings * precision.unit * (1 + 2.0**-20 + roundings * precision.unit)
    lower, upper = _moved_apart(x.lower, x.upper, relative, absolute + precision.tiny)
    result = overflowing(Interval(x.value, lower, upper, depth=x.depth), precision)
    if result.finite or x.finite:
        return result
    lower = np.where(np.isfinite(x.lower), lower, x.lower)
    upper = np.where(np.isfinite(x.upper), upper, x.upper)
    return overflowing(Interval(x.value, lower, upper, depth=x.depth), precision)


@fused
def _moved_apart(lower: Array, upper: Array, relative: float, absolute: Any) -> tuple[Array, Array]:
    return lower - (np.abs(lower) * relative + absolute), upper + (np.abs(upper) * relative + absolute)


@fused
def _is_held(value: Array, dtype: np.dtype[Any], tiny: float) -> Array:
    return (value.astype(dtype) == value) & ((np.abs(value) >= tiny) | (value == 0))


@fused
def _unless_held(held: Array, value: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    return np.where(held, value, lower), np.where(held, value, upper)


def rounded_once(x: Interval, precision: Precision) -> Interval:
    """One correctly rounded operation: an exact result that the type can hold has no error."""
    if not x.exact or precision.dtype.bits == 64:
        return rounded(x, precision)
    held = _is_held(x.value, np.dtype(precision.dtype.numpy), precision.tiny)
    count = np.count_nonzero(held)
    if count == held.size:
        return x
    wide = rounded(x, precision)
    if count == 0:
        return wide
    return Interval(x.value, *_unless_held(held, x.value, wide.lower, wide.upper))


def spanning(value: Array, candidates: list[Array], *operands: Interval) -> Interval:
    """The interval from the least candidate to the greatest, with NaN and unknown operands carried on."""
    result = Interval(
        value, functools.reduce(np.minimum, candidates), functools.reduce(np.maximum, candidates)
    )
    if result.finite and all(operand.finite for operand in operands):
        return result
    always_nan = functools.reduce(np.logical_and, map(np.isnan, (value, *candidates)))
    unknown = functools.reduce(np.logical_or, [operand.unknown() for operand in operands], np.asarray(False))
    return result.undetermined_where(unknown | ((np.isnan(result.lower) | np.isnan(value)) & ~always_nan))


def monotone(function: Callable[[Array], Array], x: Interval) -> Interval:
    """A function that rises or falls over the whole interval."""
    if x.exact:
        return Interval(function(x.value))
    return spanning(function(x.value), [function(x.lower), function(x.upper)], x)


def with_turns(function: Callable[[Array], Array], x: Interval, *turns: float) -> Interval:
    """A function that is monotone between its turning points."""
    if x.exact:
        return Interval(function(x.value))
    points = [x.lower, x.upper, *(np.minimum(np.maximum(x.lower, turn), x.upper) for turn in turns)]
    return spanning(function(x.value), [function(point) for point in points], x)


def corners(function: Callable[[Array, Array], Array], x: Interval, y: Interval) -> Interval:
    """A function of two operands that is monotone in each while the other is fixed."""
    value = function(x.value, y.value)
    if x.exact and y.exact:
        return Interval(value)
    xs = (x.value,) if x.exact else (x.lower, x.upper)
    ys = (y.value,) if y.exact else (y.lower, y.upper)
    return spanning(value, [function(a, b) for a in xs for b in ys], x, y)


def negate(x: Interval) -> Interval:
    return Interval(-x.value) if x.exact else Interval(-x.value, -x.upper, -x.lower, depth=x.depth)


def add(x: Interval, y: Interval, precision: Precision) -> Interval:
    total = Interval.combine(np.add, x, y) if x.finite and y.finite else corners(np.add, x, y)
    depth = max(x.depth, y.depth)
    if not depth:
        return rounded_once(total, precision)
    # Folded into a bias, an addend rides through every addition of the dot product.
    riding = (y.depth > 0) * _finite_magnitude(x) + (x.depth > 0) * _finite_magnitude(y)
    total.depth = depth
    return rounded(total, precision, absolute=riding * precision.sum_error(depth))


def subtract(x: Interval, y: Interval, precision: Precision) -> Interval:
    return add(x, negate(y), precision)


def multiply(x: Interval, y: Interval, precision: Precision) -> Interval:
    product = rounded_once(corners(np.multiply, x, y), precision)
    product.depth = max(x.depth, y.depth)
    return product


def complex_from(real: Interval, imaginary: Interval) -> Interval:
    # real + 1j * imaginary would turn an infinite bound into NaN.
    return Interval.combine(lambda a, b: np.stack([a, b], -1).view(np.complex128)[..., 0], real, imaginary)


def complex_multiply(x: Interval, y: Interval, precision: Precision) -> Interval:
    """The textbook product. Libraries differ on infinite parts, so those are undetermined."""
    a, b, c, d = (each.map(part) for each in (x, y) for part in (np.real, np.imag))
    real = subtract(multiply(a, c, precision), multiply(b, d, precision), precision)
    imaginary = add(multiply(a, d, precision), multiply(b, c, precision), precision)
    return complex_from(real, imaginary).undetermined_where(
        ~np.isfinite(real.magnitude() + imaginary.magnitude())
    )


def square(x: Interval, precision: Precision) -> Interval:
    result = rounded_once(with_turns(np.square, x, 0.0), precision)
    # No rounding makes a square negative, and a root may follow.
    return result if result.exact else within(result, 0.0, math.inf)


def divide(x: Interval, y: Interval, precision: Precision) -> Interval:
    """Division, or multiplication by a reciprocal."""
    quotient = corners(np.divide, x, y)
    quotient.depth = x.depth
    # The reciprocal of a huge divisor may be flushed, and that of a subnormal one may overflow.
    size = np.abs(y.value)
    risky = (y.lower <= precision.tiny) & (y.upper >= -precision.tiny)
    if y.given:
        risky = risky & (size != 0)
    huge = size * precision.tiny > 1
    if np.count_nonzero(huge):
        risky = risky | (huge & np.isfinite(size) & np.isinf(x.magnitude()))
        quotient = quotient.hull(
            Interval.combine(lambda q: np.where(huge & np.isfinite(q), 0.0, q), quotient)
        )
    return rounded(quotient, precision, DIVISION_ROUNDINGS).undetermined_where(risky)


def extremum(function: Callable[..., Array], *operands: Interval) -> Interval:
    """An elementwise maximum or minimum. Definitions disagree on what NaN does to it."""
    result = Interval.combine(function, *operands)
    for operand in operands:
        if not operand.finite:
            result = result.undetermined_where(operand.maybe_nan())
    return result


@fused
def _clamped(array: Array, low: float, high: float) -> Array:
    return np.minimum(np.maximum(array, low), high)


def clamp(x: Interval, low: float = -math.inf, high: float = math.inf) -> Interval:
    if x.is_float:
        result = extremum(lambda array: _clamped(array, low, high), x)
        if x.finite and low < math.inf and high > -math.inf:
            result._finite = True
        return result
    limits = np.iinfo(x.value.dtype)
    return x.map(lambda array: np.clip(array, int(max(low, limits.min)), int(min(high, limits.max))))


def within(x: Interval, low: float, high: float) -> Interval:
    """Cut the bounds to a function's range. Where anything goes, it still does."""
    cut = Interval(
        x.value, np.minimum(np.maximum(x.lower, low), high), np.maximum(np.minimum(x.upper, high), low)
    )
    return cut if x.finite else cut.undetermined_where(x.unknown())


def select(may_be_true: Array, may_be_false: Array, chosen: Array, a: Interval, b: Interval) -> Interval:
    """``a`` or ``b`` by a condition; either where the condition may go both ways."""
    result = Interval.combine(lambda x, y: np.where(chosen, x, y), a, b)
    either = may_be_true & may_be_false
    if not np.count_nonzero(either):
        return result
    return result.hull(Interval.combine(lambda x, y: np.where(chosen ^ either, x, y), a, b))


def _finite_magnitude(x: Interval) -> Array:
    return x.magnitude() if x.finite else np.nan_to_num(x.magnitude(), posinf=0.0)
