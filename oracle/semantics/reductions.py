"""Reductions over axes, in any order of their terms. With ``keep``, a reduced axis stays, with size 1."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval, Precision, integers, sums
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
    step = -1 if reverse else 1

    def running(array: Array) -> Array:
        result = array.swapaxes(axis, 0)[::step].cumsum(0)
        if exclusive:
            result = np.concatenate([np.zeros_like(result[:1]), result[:-1]])
        return result[::step].swapaxes(axis, 0)

    if x.is_float:
        return sums.total(running, x, x.shape[axis], precision)
    return integers.exactly(running, dtype, x)
