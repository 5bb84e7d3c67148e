"""Sums of products of any number of operands, contracted in any order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision


def bounded(
    apply: Callable[..., Array], operands: Sequence[Interval], terms: int, precision: Precision
) -> Interval:
    """``apply`` is linear in each operand, with no negative coefficient, and sums ``terms`` products.

    As for a matrix product, whatever an infinity or a NaN reaches is undetermined.
    """
    is_finite = [np.isfinite(each.magnitude()) for each in operands]
    reached: Any = False
    if not all(each.finite for each in operands):
        reached = apply(*(each.astype(np.float64) for each in is_finite)) < terms
        operands = [_zero_unless(mask, each) for mask, each in zip(is_finite, operands, strict=True)]
    magnitudes = [np.abs(each.value) + each.radius() for each in operands]
    size = apply(*magnitudes)
    # Each contraction of two operands may round its products and its result.
    relative = precision.sum_error(terms + len(operands)) + 2 * len(operands) * precision.unit
    error = size * relative
    if not all(each.exact for each in operands):
        error = error + np.abs(size - apply(*(np.abs(each.value) for each in operands)))
    # No partial result exceeds this, and one that is flushed grows by no more.
    peak = apply(*(np.maximum(each, 1) for each in magnitudes))
    flushed = len(operands) * precision.tiny * (peak if len(operands) > 2 else terms)
    result = Interval(apply(*(each.value for each in operands))).widened(error + flushed)
    return result.undetermined_where(reached | ~(peak * (1 + relative) < precision.dtype.max))


def _zero_unless(mask: Array, x: Interval) -> Interval:
    return x.map(lambda array: np.where(mask, array, 0.0))
