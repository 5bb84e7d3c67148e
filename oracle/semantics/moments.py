"""Means and variances, for normalisations that give them out or may compute them in several ways."""

from __future__ import annotations

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision, arithmetic, sums
from circlecheck.oracle.semantics import arithmetic as elementwise
from circlecheck.oracle.semantics import reductions
from circlecheck.oracle.semantics.normalization import inverse_root


class Moments(NamedTuple):
    """Both keep the reduced axes, with size 1."""

    mean: Interval
    variance: Interval


def mean(x: Interval, axes: tuple[int, ...], precision: Precision) -> Interval:
    terms = reductions.count(x, axes)
    return sums.mean(lambda array: np.add.reduce(array, axes, keepdims=True), x, terms, precision)


def moments(x: Interval, axes: tuple[int, ...], precision: Precision, *, may_cancel: bool) -> Moments:
    """The mean and the population variance, by two passes or by Welford's updates.

    With ``may_cancel`` the variance may also be the mean square less the squared mean.
    """
    terms = reductions.count(x, axes)

    def average(array: Array) -> Array:
        return np.add.reduce(array, axes, keepdims=True) / terms

    centre = mean(x, axes, precision)
    variance = average(np.square(x.value - centre.value))
    # A standard deviation moves by no more than the root mean square of its operand's changes.
    moved: Any = 0.0 if x.exact else np.sqrt(average(np.square(x.radius())))
    least, most = np.square(np.maximum(np.sqrt(variance) - moved, 0)), np.square(np.sqrt(variance) + moved)
    power = average(np.square(x.magnitude()))
    relative = precision.sum_error(terms) + 4 * precision.unit
    # An error in the mean adds only its square. Welford's error grows with the root of the mean square.
    error = relative * np.sqrt(most * power) + relative**2 * power
    if may_cancel:
        error = np.maximum(error, relative * (power + 2 * centre.magnitude() * np.sqrt(power)))
    error = error + (terms + 2) * precision.tiny
    lower = least - error if may_cancel else np.maximum(least - error, 0)
    # No sum of squares, centred or not, exceeds that of the elements.
    overflows = ~(power * terms * (1 + relative) < precision.dtype.max)
    return Moments(centre, Interval(variance, lower, most + error).undetermined_where(overflows))


def inverse_deviation(variance: Interval, epsilon: float, precision: Precision) -> Interval:
    """``1 / sqrt(variance + epsilon)``."""
    guard = arithmetic.rounded_once(arithmetic.constant(epsilon), precision)
    return inverse_root(arithmetic.add(variance, guard, precision), precision)


def centred(x: Interval, centre: Interval, precision: Precision) -> Interval:
    """``x - centre``. A kernel may scale the two apart and subtract last, which rounds each a few times."""
    apart = np.nan_to_num(4 * precision.unit * centre.magnitude(), posinf=0.0)
    return arithmetic.subtract(x, centre.widened(apart), precision)


def mean_square(x: Interval, axes: tuple[int, ...], precision: Precision) -> Interval:
    return arithmetic.within(mean(arithmetic.square(x, precision), axes, precision), 0.0, math.inf)


def affine(
    x: Interval, centre: Interval | None, factor: Interval, shift: Interval, precision: Precision
) -> Interval:
    """``(x - centre) * factor + shift`` in any form, even folded into the weights that gave ``x``."""
    dtype = precision.dtype
    x = _marked(x, constant=False)
    if centre is not None:
        x = elementwise.subtract(x, _marked(centre, constant=True), dtype, precision)
    x = elementwise.multiply(x, _marked(factor, constant=True), dtype, precision)
    return elementwise.add(x, _marked(shift, constant=True), dtype, precision)


def _marked(x: Interval, *, constant: bool) -> Interval:
    """A kernel folds its own parameters, whether or not the graph holds them as constants."""
    marked = copy.copy(x)
    marked.constant = constant
    return marked
