"""Bounds for the softmax over the last axis, computed in the stable way: the row's maximum is subtracted."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import arithmetic, budgets
from circlecheck.oracle.numerics.interval import Interval
from circlecheck.oracle.numerics.precision import Precision

#: Covers the cancellation in float64 when one term is taken out of a row's sum.
_CANCELLATION = 2.0**-50


def softmax(x: Interval, beta: float, precision: Precision) -> Interval:
    shifted, _, error, unclear = _exponents(x, beta, precision)
    terms, least, most = np.exp(shifted), np.exp(shifted - error), np.exp(shifted + error)
    # A share is least when its own term is least and all the others are greatest.
    lower = least / (least + (_sum(most) * (1 + _CANCELLATION) - most))
    upper = most / (most + np.maximum(_sum(least) * (1 - _CANCELLATION) - least, 0))
    # The sum, a reciprocal or a division, and a flush a little above the smallest normal.
    relative = precision.sum_error(x.shape[-1]) + 5 * precision.unit
    lower = np.fmax(lower * (1 - relative) - 4 * precision.tiny, 0)
    upper = np.fmin(upper, 1) * (1 + relative) + 4 * precision.tiny
    return Interval(terms / _sum(terms), lower, upper).undetermined_where(unclear)


def log_softmax(x: Interval, precision: Precision) -> Interval:
    shifted, radius, error, unclear = _exponents(x, 1.0, precision)
    total = Interval(*(_sum(np.exp(shifted + sign * error)) for sign in (0, -1, 1)))
    total = total.widened(total.upper * precision.sum_error(x.shape[-1]))
    logarithm = budgets.elementary("LOG", np.log, total, precision)
    difference = Interval(shifted).widened(radius)
    difference = arithmetic.rounded(difference, precision)
    return arithmetic.subtract(difference, logarithm, precision).undetermined_where(unclear)


def _sum(array: Array) -> Array:
    return np.add.reduce(array, -1, keepdims=True)


def _exponents(x: Interval, beta: float, precision: Precision) -> tuple[Array, Any, Array, Any]:
    """``beta * (x - max)``, the operand's uncertainty in it, that and all else that acts on a term like
    an error in its exponent, and the rows for which there is no agreed result."""
    scaled = x.value * beta
    shifted = scaled - scaled.max(-1, keepdims=True)
    radius: Any = 0.0 if x.exact else x.radius() * (abs(beta) * (1 + 16 * precision.unit))
    budget = budgets.BUDGETS["EXP"]
    # Two roundings are the subtraction's and the product's. Beta may be rounded and applied first instead.
    units = 2 * budget.ulps - (2 * budget.ulps_per_argument + 2) * shifted
    error = radius + precision.unit * (units if beta == 1 else units + 2 * np.abs(scaled))
    unclear: Any = False
    if beta != 1:
        spread = x.value - x.value.max(-1, keepdims=True)
        limit = precision.dtype.max
        unclear = np.isfinite(x.value) & ((np.abs(scaled) > limit) | (spread < -limit))
        unclear = (unclear | (spread * beta > math.log(limit / x.shape[-1]))).any(-1, keepdims=True)
    if not (x.finite and math.isfinite(beta)):
        # -inf masks an element out. Any other special value, or a row with nothing left, gives NaN or not
        # according to how the maximum is found.
        masked = np.isneginf(x.upper) & (beta > 0)
        radius, error = np.where(masked, 0.0, radius), np.where(masked, 0.0, error)
        unclear = unclear | (~np.isfinite(error) | np.isnan(shifted)).any(-1, keepdims=True)
    return shifted, radius, error, unclear
