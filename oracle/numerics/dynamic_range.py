"""What a kernel with integer weights may make of float activations: 8 bits, scaled row by row."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics.interval import Interval

#: The float32 roundings in a row's range, its scale, the reciprocal and the product with it.
_SCALE_ERROR = 6 * 2.0**-24
#: Adding the zero point before rounding to an integer costs a rounding at 255, in steps.
_TIE_WIDTH = 2.0**-15


def quantized_rows(x: Interval, length: int) -> list[Interval]:
    """``x`` with each run of ``length`` elements rounded to a symmetric and to an asymmetric 8-bit grid.

    Zero is a point of both grids, so a zero point changes no value and only the step matters.
    """
    rows = x.map(lambda array: array.reshape(-1, length))
    top = rows.map(lambda array: array.max(1, keepdims=True, initial=0.0))
    low = rows.map(lambda array: array.min(1, keepdims=True, initial=0.0))
    depth = Interval(-low.value, -low.upper, -low.lower)
    symmetric = Interval.combine(lambda a, b: np.maximum(a, b) / 127, top, depth)
    asymmetric = Interval.combine(lambda a, b: (a + b) / 255, top, depth)
    return [
        _snapped(rows, step).map(lambda array: array.reshape(x.shape)) for step in (symmetric, asymmetric)
    ]


def _snapped(x: Interval, step: Interval) -> Interval:
    least, most = step.lower * (1 - _SCALE_ERROR), step.upper * (1 + _SCALE_ERROR)

    def lowest(bound: Array) -> Array:
        count = np.ceil(np.minimum(bound / least, bound / most) - (0.5 + _TIE_WIDTH))
        # Whatever the step, rounding moves a value by half of it at most; this also serves a step of zero.
        return np.fmax(np.minimum(count * least, count * most), bound - most * (0.5 + _TIE_WIDTH))

    lower, upper = lowest(x.lower), -lowest(-x.upper)
    snapped = Interval((lower + upper) / 2, lower, upper)
    # Below this, the reciprocal of a step overflows float32.
    vanishing = (most > 0) & (most < 2.0**-120)
    if np.count_nonzero(vanishing):
        snapped = snapped.widened(np.where(vanishing, 256 * most, 0.0))
    return snapped.undetermined_where(~(most * 255 < 2.0**127))
