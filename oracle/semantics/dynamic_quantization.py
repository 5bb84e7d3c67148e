"""Quantizes a tensor to uint8 over its own range, which is widened to include zero."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision, arithmetic

_STEPS = 255


class Quantized(NamedTuple):
    stored: Interval
    scale: Interval
    zero_point: Interval


def to_uint8(x: Interval, precision: Precision, summed: int = 1) -> Quantized:
    """Ties go either way: the scale itself is rounded.

    :param summed: how many elements the caller adds up, with all their ties going one way at worst.
    """
    top = x.map(lambda array: array.max(initial=0.0))
    depth = arithmetic.negate(x.map(lambda array: array.min(initial=0.0)))
    span = Interval.combine(np.add, top, depth)
    if span.upper == 0:
        return Quantized(
            Interval(np.zeros(x.shape, np.uint8)), arithmetic.constant(1.0), Interval(np.uint8(0))
        )
    # A difference, and a division or a product with a rounded reciprocal.
    scale = arithmetic.rounded(span.map(lambda array: array / _STEPS), precision, 3)
    is_unclear = not (scale.lower > precision.tiny and span.upper < precision.dtype.max)

    def steps(real: Interval, margin: float = 0.0) -> Interval:
        # The zero point may be added before the rounding.
        quotient = arithmetic.divide(real, scale, precision).widened(2 * _STEPS * precision.unit + margin)
        return Interval(
            np.rint(quotient.value), np.ceil(quotient.lower - 0.5), np.floor(quotient.upper + 0.5)
        )

    zero_point = steps(depth).map(_saturated)
    margin = precision.tie_margin() * min(1.0, 3 / math.sqrt(max(summed, 1)))
    stored = Interval.combine(lambda a, b: _saturated(a + b), steps(x, margin), zero_point)
    return Quantized(*(_tidied(each).undetermined_where(is_unclear) for each in (stored, scale, zero_point)))


def _saturated(steps: Array) -> Array:
    # fmax and fmin drop NaN.
    return np.asarray(np.fmin(np.fmax(steps, 0), _STEPS)).astype(np.uint8)


def _tidied(x: Interval) -> Interval:
    return Interval(x.value) if x.is_point() else x
