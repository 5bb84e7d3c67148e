"""Ranks and finds elements by their values. ``dtype`` is the type of the indices."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.semantics import Undefined


def arg_max(x: Interval, axis: int, dtype: DType, undefined: Undefined) -> Interval:
    """The index of the first greatest element along an axis."""
    length, index_type = x.shape[axis], dtype.numpy
    if not length:
        undefined("a search along an empty axis")
        return Interval.anything(np.delete(x.shape, axis).tolist(), dtype)
    result = Interval(x.value.argmax(axis).astype(index_type))
    if not x.exact:
        floor = x.lower.max(axis, keepdims=True)
        # A later element wins only by exceeding what the first one is sure to reach.
        beyond = x.upper > floor
        last = np.where(beyond.any(axis), length - 1 - np.flip(beyond, axis).argmax(axis), 0)
        first = (x.upper >= floor).argmax(axis)
        last = np.maximum(last, x.lower.argmax(axis))
        result = Interval(result.value, first.astype(index_type), last.astype(index_type))
    return result if x.finite else result.undetermined_where(x.maybe_nan().any(axis))


def arg_min(x: Interval, axis: int, dtype: DType, undefined: Undefined) -> Interval:
    """The index of the first least element along an axis."""
    return arg_max(reverse_order(x), axis, dtype, undefined)


def reverse_order(x: Interval) -> Interval:
    """Values that compare the other way round. Doing it twice gives ``x`` back."""
    # Inverting the bits reverses the order of integers and cannot overflow.
    flip: Callable[[Array], Array] = np.negative if x.is_float else np.invert
    return x.map(flip) if x.exact else Interval(flip(x.value), flip(x.upper), flip(x.lower))


def _descending(array: Array) -> Array:
    """The order from greatest to least, with the lower index first among equals."""
    return array.shape[-1] - 1 - np.argsort(array[..., ::-1], kind="stable")[..., ::-1]


def _unsure_places(x: Interval, order: Array) -> Array:
    """The places in the sorted rows that another element may take."""
    lower, upper = np.take_along_axis(x.lower, order, -1), np.take_along_axis(x.upper, order, -1)

    def overlap(low: Array, high: Array) -> Array:
        """Whether an element before each gap may be no greater than one after it."""
        greatest_after = np.maximum.accumulate(high[..., ::-1], -1)[..., ::-1]
        return np.minimum.accumulate(low, -1)[..., :-1] <= greatest_after[..., 1:]

    # Ties between exact elements have a defined order, so one of a pair must be inexact.
    point, lower, upper = lower == upper, lower.astype(np.float64), upper.astype(np.float64)
    crossed = overlap(np.where(point, np.inf, lower), upper) | overlap(lower, np.where(point, -np.inf, upper))
    unsure = np.zeros(x.shape, bool)
    unsure[..., 1:] = crossed
    unsure[..., :-1] |= crossed
    return unsure


def top_k(x: Interval, count: int, dtype: DType) -> list[Interval]:
    """The greatest elements along the last axis, in falling order, and their indices."""
    length = x.shape[-1]
    # The n-th greatest element never falls when an element rises.
    values = x.map(lambda array: np.sort(array)[..., ::-1][..., :count])
    order = _descending(x.value)
    indices = Interval(order[..., :count])
    if not x.is_point():
        unsure = _unsure_places(x, order)[..., :count]
        indices = Interval(
            indices.value, np.where(unsure, 0, indices.value), np.where(unsure, length - 1, indices.value)
        )
    overflows = indices.upper > dtype.max
    indices = indices.map(lambda array: array.astype(dtype.numpy)).undetermined_where(overflows)
    if x.finite:
        return [values, indices]
    unordered = x.maybe_nan().any(-1, keepdims=True)
    return [values.undetermined_where(unordered), indices.undetermined_where(unordered)]


def unique(x: Interval, dtype: DType) -> list[Interval]:
    """A vector's distinct elements in order of appearance, and each element's index among them."""
    if not x.finite and x.maybe_nan().any():
        raise NotEvaluable("whether one NaN equals another is not defined")
    if not x.is_point():
        rising = x[np.argsort(x.value)]
        point = rising.lower == rising.upper
        if ((rising.upper[:-1] >= rising.lower[1:]) & ~(point[:-1] & point[1:])).any():
            raise NotEvaluable("which elements are equal is not determined")
    _, first, inverse = np.unique(x.value, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return [x[first[order]], Interval(np.argsort(order)[inverse].astype(dtype.numpy))]


def nonzero(condition: Interval, dtype: DType) -> Interval:
    """The coordinates of each element that is not zero, one to a row."""
    if not condition.exact:
        low, high = condition.lower, condition.upper
        if ((low <= 0) & (high >= 0) & (low != high)).any():
            raise NotEvaluable("which elements are true is not determined")
    return Interval(np.argwhere(condition.value).astype(dtype.numpy))
