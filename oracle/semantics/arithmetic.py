"""Elementwise arithmetic on two or more operands, which broadcast as in NumPy.

Floats round in ``precision``. Integers are exact, and undetermined where they overflow ``dtype``.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval, Precision, budgets, chains, integers, sums
from circlecheck.oracle.numerics import arithmetic as floats
from circlecheck.oracle.semantics import Undefined


def add(x: Interval, y: Interval, dtype: DType, precision: Precision) -> Interval:
    if x.is_float:
        return chains.shifted(floats.add(x, y, precision), x, y, precision)
    return integers.exactly(np.add, dtype, x, y)


def subtract(x: Interval, y: Interval, dtype: DType, precision: Precision) -> Interval:
    if x.is_float:
        return chains.shifted(floats.subtract(x, y, precision), x, y, precision)
    return integers.exactly(np.subtract, dtype, x, y)


def multiply(x: Interval, y: Interval, dtype: DType, precision: Precision) -> Interval:
    if dtype.is_complex:
        return floats.complex_multiply(x, y, precision)
    if x.is_float:
        return chains.scaled(floats.multiply(x, y, precision), x, y, precision)
    return integers.exactly(np.multiply, dtype, x, y)


def may_be_zero(y: Interval) -> Array:
    return np.asarray((y.lower <= 0) & (y.upper >= 0))


def integer_division(
    function: Callable[[Array, Array], Array], x: Interval, y: Interval, dtype: DType, undefined: Undefined
) -> Interval:
    """A quotient or remainder of integers, undetermined where the processor would trap."""
    traps = may_be_zero(y)
    if dtype.min < 0:
        traps = traps | ((x.lower == dtype.min) & (y.lower <= -1) & (y.upper >= -1))
    if traps.any():
        undefined("integer division by zero, or overflowing")
    return Interval(function(x.value, y.value)).undetermined_where(traps | integers.inexact(x, y))


def divide(x: Interval, y: Interval, dtype: DType, precision: Precision, undefined: Undefined) -> Interval:
    """The quotient. That of integers rounds towards zero."""
    if x.is_float:
        return chains.divided(floats.divide(x, y, precision), x, y, precision)
    return integer_division(lambda a, b: (a - np.fmod(a, b)) // b, x, y, dtype, undefined)


def floor_divide(
    x: Interval, y: Interval, dtype: DType, precision: Precision, undefined: Undefined
) -> Interval:
    if not x.is_float:
        return integer_division(np.floor_divide, x, y, dtype, undefined)
    if (zero := may_be_zero(y)).any():
        undefined("division by zero")
    return floats.monotone(np.floor, floats.divide(x, y, precision)).undetermined_where(zero)


def floor_mod(x: Interval, y: Interval, dtype: DType, precision: Precision, undefined: Undefined) -> Interval:
    """The remainder with the divisor's sign."""
    if not x.is_float:
        return integer_division(np.mod, x, y, dtype, undefined)
    # fmod is exact; adding y to it, to take y's sign, rounds once.
    result = floats.rounded_once(Interval(np.mod(x.value, y.value)), precision)
    if not (x.exact and y.exact):
        turns = floats.monotone(np.floor, floats.divide(x, y, precision))
        # An exact divisor does not drift, even over more turns than the type can count.
        drift = np.where(y.lower == y.upper, 0.0, turns.magnitude() * y.radius())
        result = result.widened(x.radius() + drift + precision.unit * y.magnitude())
        result = result.undetermined_where((turns.lower != turns.upper) & integers.inexact(x, y))
    return result.undetermined_where(~np.isfinite(x.magnitude() + y.magnitude()) | (y.value == 0))


def remainder(x: Interval, y: Interval, dtype: DType, precision: Precision, undefined: Undefined) -> Interval:
    """The remainder with the dividend's sign, which is exact."""
    if not x.is_float:
        return integer_division(np.fmod, x, y, dtype, undefined)
    result = Interval(np.fmod(x.value, y.value))
    if not (x.exact and y.exact):
        turns = floats.monotone(np.trunc, floats.divide(x, y, precision))
        result = result.widened(x.radius() + turns.magnitude() * y.radius())
        open_turns = (turns.lower != turns.upper) | ~np.isfinite(x.magnitude() + y.magnitude())
        result = result.undetermined_where(open_turns & integers.inexact(x, y))
    return floats.rounded_once(result, precision)


def squared_difference(x: Interval, y: Interval, dtype: DType, precision: Precision) -> Interval:
    if x.is_float:
        return floats.square(floats.subtract(x, y, precision), precision)
    return integers.exactly(lambda a, b: (a - b) * (a - b), dtype, x, y)


def maximum(x: Interval, y: Interval) -> Interval:
    return floats.extremum(np.maximum, x, y)


def minimum(x: Interval, y: Interval) -> Interval:
    return floats.extremum(np.minimum, x, y)


def power(x: Interval, y: Interval, dtype: DType, precision: Precision, undefined: Undefined) -> Interval:
    if not x.is_float:
        if np.any(y.lower < 0):
            undefined("an integer to a negative power")
        result = integers.exactly(lambda a, b: np.power(a, np.maximum(b, 0)), dtype, x, y)
        return result.undetermined_where((y.lower < 0) | integers.inexact(x, y))
    image = floats.corners(np.power, x, y)
    at_zero = (x.lower <= 0) & (x.upper >= 0)
    if not x.exact:
        # Over a base that straddles zero, a power turns or has a pole there.
        image = image.hull(Interval(np.power(np.where(at_zero, 0.0, x.value), y.value)))
    exponent = Interval(np.nan_to_num(y.value * np.log(np.abs(x.value)), posinf=0.0, neginf=0.0))
    # x**0.5 may become a square root, which differs at -inf; a computed zero may have either sign.
    unclear = (at_zero & (y.lower <= 0) & integers.inexact(x, y)) | np.isneginf(x.lower)
    unclear = unclear | ((x.lower < 0) & integers.inexact(y)) | (at_zero & (y.lower < 0) & (not x.given))
    return budgets.spend("POW", image, exponent, precision).undetermined_where(unclear)


def atan2(y: Interval, x: Interval, precision: Precision) -> Interval:
    on_cut = (y.lower <= 0) & (y.upper >= 0) & (x.lower <= 0)
    if x.given and y.given:
        on_cut = on_cut & integers.inexact(x, y)
    image = floats.corners(np.arctan2, y, x)
    return budgets.spend("ATAN2", image, y, precision).undetermined_where(on_cut)


def add_all(inputs: Sequence[Interval], dtype: DType, precision: Precision) -> Interval:
    """The sum, in any order, of operands of one shape."""
    stacked = Interval.combine(lambda *arrays: np.stack(arrays), *inputs)
    if stacked.is_float:
        return sums.total(lambda array: array.sum(0), stacked, len(inputs), precision)
    return integers.exactly(lambda array: array.sum(0), dtype, stacked)
