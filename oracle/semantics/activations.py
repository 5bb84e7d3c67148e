"""Activation functions. A *curve* is such a function on plain arrays, with no bound."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision, arithmetic, budgets
from circlecheck.oracle.numerics.error_function import erfc

CLAMPS = {
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}


def activate(x: Interval, activation: str, precision: Precision) -> Interval:
    if activation == "NONE":
        return x
    if activation in CLAMPS:
        clamped = arithmetic.clamp(x, *CLAMPS[activation])
        clamped.depth = 0
        return clamped
    if activation == "TANH" and x.is_float:
        return tanh(x, precision)
    raise NotEvaluable(f"the fused activation {activation} has no agreed definition here")


def elu_curve(x: Array) -> Array:
    return np.where(x > 0, x, np.expm1(x))


def gelu_erf_curve(x: Array) -> Array:
    return x * (erfc(x * -math.sqrt(0.5)) / 2)


def gelu_tanh_curve(x: Array) -> Array:
    return x * logistic_curve(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))


def hard_swish_curve(x: Array) -> Array:
    return x * (np.minimum(np.maximum(x + 3, 0), 6) / 6)


def logistic_curve(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def leaky_relu(x: Interval, slope: Interval, precision: Precision) -> Interval:
    """``x`` where it is not negative, and ``slope * x`` where it is."""
    scaled = arithmetic.multiply(x, slope, precision)
    result = arithmetic.select(x.upper >= 0, x.lower < 0, x.value >= 0, x, scaled)
    if x.finite and slope.finite:
        return result
    # Whether the side not taken is multiplied too is the kernel's choice.
    zero_slope = (slope.lower <= 0) & (slope.upper >= 0)
    return result.undetermined_where(
        x.unknown() | ~np.isfinite(slope.magnitude()) | (np.isinf(x.magnitude()) & zero_slope)
    )


def elu(x: Interval, precision: Precision) -> Interval:
    return budgets.elementary("ELU", elu_curve, x, precision)


def logistic(x: Interval, precision: Precision) -> Interval:
    return budgets.elementary("LOGISTIC", logistic_curve, x, precision)


def tanh(x: Interval, precision: Precision) -> Interval:
    return budgets.elementary("TANH", np.tanh, x, precision)


def gelu(x: Interval, precision: Precision, *, through_tanh: bool) -> Interval:
    if through_tanh:
        return _gated("GELU", gelu_tanh_curve, x, precision, lowest_at=-0.7524614220710163)
    return _gated("GELU", gelu_erf_curve, x, precision, lowest_at=-0.7517915246935645)


def hard_swish(x: Interval, precision: Precision) -> Interval:
    # It is flat below -3, so the ends of an interval there bound it too.
    return _gated("HARD_SWISH", hard_swish_curve, x, precision, lowest_at=-1.5)


def _gated(
    budget: str, curve: Callable[[Array], Array], x: Interval, precision: Precision, lowest_at: float
) -> Interval:
    """``x`` times a gate that goes from 0 to 1. At -inf that is NaN as written, and 0 in the limit."""
    result = budgets.elementary(budget, curve, x, precision, lowest_at)
    return result if x.finite else result.undetermined_where(np.isneginf(x.lower))
