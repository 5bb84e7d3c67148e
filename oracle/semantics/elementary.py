"""Mathematical functions of one operand. Those without a ``dtype`` are for floats only."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval, Precision, arithmetic, budgets, integers

#: Up to here an angle may be reduced with one rounded pi, which costs 2^-11 at most, WGSL's limit.
#: Beyond it a kernel needs pi in two parts, and so 12 more bits.
_SIMPLE_REDUCTION = 4096.0


def absolute(x: Interval, dtype: DType) -> Interval:
    return arithmetic.with_turns(np.abs, x, 0.0) if x.is_float else integers.exactly(np.abs, dtype, x)


def negative(x: Interval, dtype: DType) -> Interval:
    return arithmetic.negate(x) if x.is_float else integers.exactly(np.negative, dtype, x)


def sign(x: Interval) -> Interval:
    """-1, 0 or 1, of floats or of integers."""
    result = x.map(np.sign)
    # The sign of NaN is 0 in TF Lite and NaN in TensorFlow.
    return result if x.finite else result.undetermined_where(x.maybe_nan())


def square(x: Interval, dtype: DType, precision: Precision) -> Interval:
    return arithmetic.square(x, precision) if x.is_float else integers.exactly(np.square, dtype, x)


def rsqrt_curve(x: Array) -> Array:
    return 1 / np.sqrt(x)


def rsqrt(x: Interval, precision: Precision, *, unsigned_zero: bool = False) -> Interval:
    """``1 / sqrt(x)``. With ``unsigned_zero``, as for quantized values, a zero is always positive."""
    result = budgets.elementary("RSQRT", rsqrt_curve, x, precision)
    if x.given or unsigned_zero:
        return result
    # A computed zero may have either sign, and so may the infinity that it gives.
    return result.undetermined_where(x.lower == 0)


def sqrt(x: Interval, precision: Precision) -> Interval:
    return budgets.elementary("SQRT", np.sqrt, x, precision)


def cbrt(x: Interval, precision: Precision) -> Interval:
    return budgets.elementary("CBRT", np.cbrt, x, precision)


def exp(x: Interval, precision: Precision) -> Interval:
    return budgets.elementary("EXP", np.exp, x, precision)


def log(x: Interval, precision: Precision) -> Interval:
    return budgets.elementary("LOG", np.log, x, precision)


def sin(x: Interval, precision: Precision) -> Interval:
    return _wave("SIN", np.sin, x, precision)


def cos(x: Interval, precision: Precision) -> Interval:
    return _wave("COS", np.cos, x, precision)


def _wave(budget: str, function: Callable[[Array], Array], x: Interval, precision: Precision) -> Interval:
    image = Interval(function(x.value))
    if not x.exact:
        # Neither the slope nor the curvature exceeds 1.
        radius = x.radius()
        slope = np.sqrt(1 - image.value**2 + 2.0**-50)
        image = image.widened(radius * np.minimum(slope + radius, 1))
        if not x.finite:
            image = image.undetermined_where((x.lower < x.upper) & np.isinf(x.magnitude()))
    size = x.magnitude()
    reduced = Interval(np.minimum(size, _SIMPLE_REDUCTION + size / _SIMPLE_REDUCTION))
    return budgets.spend(budget, image, reduced, precision)
