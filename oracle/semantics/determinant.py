"""The determinant."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.numerics import Interval, Precision


def determinant(x: Interval, precision: Precision) -> Interval:
    """That of each matrix in the last two axes, by cofactors or by elimination with pivoting.

    Either is exact for a matrix whose rows, or columns, are off by a few roundings of their lengths. By
    Hadamard's inequality, that moves it by no more than it moves the product of those lengths.
    """
    size = x.shape[-1]
    value = np.linalg.det(np.nan_to_num(x.value, posinf=0.0, neginf=0.0))
    relative = size * precision.sum_error(size)
    error, peak = np.zeros_like(value), np.ones_like(value)
    for axis in (-1, -2):
        lengths = np.linalg.norm(x.value, axis=axis)
        longest = (lengths + np.linalg.norm(x.radius(), axis=axis)) * (1 + relative)
        error = np.maximum(error, longest.prod(-1) - lengths.prod(-1))
        peak = np.maximum(peak, np.maximum(longest, 1).prod(-1))
    error = error + size * size * precision.tiny * peak
    return Interval(value, value - error, value + error).undetermined_where(~(peak < precision.dtype.max))
