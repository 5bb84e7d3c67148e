"""Reductions over axes, in any order of their terms. With ``keep``, a reduced axis stays, with size 1."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval, Precision, arithmetic, integers, sums
from circlecheck.oracle.semantics import Undefined


def count(x: Interval, axes: tuple[int, ...]) -> int:
    """How many elements go into each result."""
    return math.prod(x.shape[axis] for axis in axes)


def _over(ufunc: np.ufunc, axes: tuple[int, ...], keep: bool) -> Callable[[Array], Array]:
    return lambda array: ufunc.reduce(array, axes, keepdims=keep)


def total(x: Interval, axes: tuple[int, ...], keep: bool, dtype: DType, precision: Precision) -> Interval:
    if x.is_float:
        return sums.total(_over(np.add, axes, keep), x, count(x, axes), precision)
    return integers.exactly(_over(np.add, axes, keep), dtype, x)


def mean(
    x: Interval, axes: tuple[int, ...], keep: bool, dtype: DType, precision: Precision, undefined: Undefined
) -> Interval:
    add, terms = _over(np.add, axes, keep), count(x, axes)
    if x.is_float:
        return sums.mean(add, x, terms, precision)
    # Narrow integers are summed in 32 bits, and the quotient is rounded towards zero.
    wide = dtype if dtype.bits >= 32 else DType.INT32
    summed = integers.exactly(add, wide, x)
    if not terms:
        undefined("an integer mean of no elements")
        return Interval.anything(summed.shape, dtype)
    quotient = (summed.value - np.fmod(summed.value, terms)) // terms
    return Interval(quotient.astype(dtype.numpy)).undetermined_where(integers.inexact(summed))


def product(x: Interval, axes: tuple[int, ...], keep: bool, dtype: DType, precision: Precision) -> Interval:
    if x.is_float:
        return sums.product(_over(np.multiply, axes, keep), x, count(x, axes), precision)
    return integers.exactly(_over(np.multiply, axes, keep), dtype, x)


def extreme(ufunc: np.ufunc, x: Interval, axes: tuple[int, ...], keep: bool, dtype: DType) -> Interval:
    """The greatest or the least element, by ``np.maximum`` or ``np.minimum``; of booleans, any or all."""
    if not count(x, axes):
        # Of no floats, TensorFlow gives an infinity and TF Lite the type's limit.
        limit = dtype.min if ufunc is np.maximum else dtype.max
        shape = np.shape(x.value.sum(axes, keepdims=keep))
        return Interval(np.full(shape, limit, x.value.dtype)).undetermined_where(x.is_float)
    result = x.map(_over(ufunc, axes, keep))
    return result if x.finite else result.undetermined_where(x.maybe_nan().any(axes, keepdims=keep))


def running_sum(
    x: Interval, axis: int, dtype: DType, precision: Precision, *, exclusive: bool, reverse: bool
) -> Interval:
    """The sum up to each element, or from it on if ``reverse``, and without it if ``exclusive``."""
    running = _running(np.add, axis, exclusive, reverse)
    if x.is_float:
        return sums.total(running, x, x.shape[axis], precision)
    return integers.exactly(running, dtype, x)


def running_product(
    x: Interval, axis: int, dtype: DType, precision: Precision, *, exclusive: bool, reverse: bool
) -> Interval:
    """As ``running_sum``, with products."""
    running = _running(np.multiply, axis, exclusive, reverse)
    if x.is_float:
        return sums.product(running, x, x.shape[axis], precision)
    return integers.exactly(running, dtype, x)


def _running(ufunc: np.ufunc, axis: int, exclusive: bool, reverse: bool) -> Callable[[Array], Array]:
    step = -1 if reverse else 1

    def running(array: Array) -> Array:
        result = ufunc.accumulate(array.swapaxes(axis, 0)[::step], 0)
        if exclusive:
            result = np.concatenate([np.full_like(result[:1], ufunc.identity), result[:-1]])
        return result[::step].swapaxes(axis, 0)

    return running


def log_sum_exp(x: Interval, axes: tuple[int, ...], keep: bool, precision: Precision) -> Interval:
    """``log(sum(exp(x)))``, which must not overflow on the way."""
    terms = count(x, axes)

    def exact(array: Array) -> Array:
        peak = np.nan_to_num(np.max(array, axes, keepdims=True, initial=-np.inf), posinf=0.0, neginf=0.0)
        result = peak + np.log(np.exp(array - peak).sum(axes, keepdims=True))
        return result if keep else result.squeeze(axes)

    # A relative error of the sum is an absolute one here. The terms that count have exponents within log(n)
    # of the peak, so the budgets of exp and log grow with that.
    absolute = precision.sum_error(terms) + (20 + 14 * math.log(terms + 1)) * precision.unit
    result = arithmetic.rounded(x.map(exact), precision, 12, absolute)
    if x.finite:
        return result
    # Subtracting an infinite peak gives NaN, and kernels differ on whether they look out for it.
    return result.undetermined_where((x.maybe_nan() | np.isposinf(x.upper)).any(axes, keepdims=keep))


def running_log_sum_exp(x: Interval, axis: int, precision: Precision) -> Interval:
    """``log_sum_exp`` up to each element, where every step may round the logarithm so far."""
    exact = x.map(_running(np.logaddexp, axis, exclusive=False, reverse=False))
    # An earlier logarithm's error shrinks by its share of the sum, so none weighs more than the latest.
    steps = x.shape[axis]
    result = arithmetic.rounded(exact, precision, steps + 12, 24 * (steps + 1) * precision.unit)
    return result if x.finite else result.undetermined_where(np.logical_or.accumulate(x.unknown(), axis))
