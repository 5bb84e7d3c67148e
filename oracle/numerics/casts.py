"""Conversions between element types."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import DType
from circlecheck.oracle.numerics import arithmetic
from circlecheck.oracle.numerics.interval import Interval
from circlecheck.oracle.numerics.precision import Precision


def cast(x: Interval, source: DType, target: DType, precision: Precision) -> Interval:
    """``x`` in another type. What an integer type cannot hold is undetermined: some wrap, some saturate."""
    if source is target:
        return x
    if source.is_complex or target.is_complex:
        return _complex_cast(x, source, target, precision)
    if target is DType.BOOL:
        return _nonzero(x)
    if target.is_integer:
        return _truncated(x, target)
    result = x if source.is_float else x.map(lambda array: array.astype(np.float64))
    if target is DType.FLOAT64 and source.bits < 64:
        return result
    return arithmetic.rounded_once(result, precision)


def _nonzero(x: Interval) -> Interval:
    if x.exact:
        return Interval(x.value != 0)
    return Interval(x.value != 0, ~((x.lower <= 0) & (x.upper >= 0)), (x.lower != 0) | (x.upper != 0))


def _truncated(x: Interval, target: DType) -> Interval:
    if x.is_float:
        x = x.map(np.trunc)
        # One past the top is a power of two, which float64 holds.
        fits = (x.lower >= float(target.min)) & (x.upper < float(target.max + 1))
    elif x.value.dtype.kind == "b":
        fits = np.asarray(True)
    else:
        fits = (x.lower >= target.min) & (x.upper <= target.max)
    return x.map(lambda array: array.astype(target.numpy)).undetermined_where(~fits)


def _part_type(dtype: DType) -> DType:
    return {DType.COMPLEX64: DType.FLOAT32, DType.COMPLEX128: DType.FLOAT64}.get(dtype, dtype)


def _complex_cast(x: Interval, source: DType, target: DType, precision: Precision) -> Interval:
    real, imaginary = (
        cast(x.map(part), _part_type(source), _part_type(target), precision) for part in (np.real, np.imag)
    )
    if target is DType.BOOL:
        # TF Lite looks at the real part alone, NumPy at both.
        return real.hull(Interval.combine(np.logical_or, real, imaginary))
    if not target.is_complex:
        return real
    return arithmetic.complex_from(real, imaginary)
