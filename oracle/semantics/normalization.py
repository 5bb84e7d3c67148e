"""Scales each element by a statistic of its neighbours, along the last axis unless axes are given."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision, arithmetic, budgets, sums
from circlecheck.oracle.numerics import softmax as softmax_bounds

#: How many roundings of its own size an LRN window may inherit from a running sum over the channels.
_INHERITED_ROUNDINGS = 256


def _row_sum(array: Array) -> Array:
    return np.add.reduce(array, -1, keepdims=True)


def inverse_root(x: Interval, precision: Precision) -> Interval:
    """``1 / sqrt(x)`` as a factor. Dividing by the root instead costs a division's roundings too."""
    root = budgets.elementary("SQRT", np.sqrt, x, precision)
    return arithmetic.divide(arithmetic.constant(1.0), root, precision)


def softmax(x: Interval, beta: float, precision: Precision) -> Interval:
    """The softmax of ``beta * x``."""
    return softmax_bounds.softmax(x, beta, precision) if x.value.size else x


def log_softmax(x: Interval, precision: Precision) -> Interval:
    return softmax_bounds.log_softmax(x, precision) if x.value.size else x


def l2_normalize(
    x: Interval, epsilon: float, precision: Precision, *, epsilon_optional: bool = False
) -> Interval:
    """``x / max(norm, epsilon)``. With ``epsilon_optional``, a smaller norm may be used as it is."""
    total = sums.total(_row_sum, arithmetic.square(x, precision), x.shape[-1], precision)
    factor = inverse_root(arithmetic.clamp(total, epsilon**2), precision)
    result = arithmetic.multiply(x, factor, precision)
    if epsilon_optional:
        small = (total.upper > 0) & (total.lower < epsilon**2)
        if small.any():
            own = arithmetic.multiply(x, inverse_root(total, precision), precision)
            return result.hull(Interval.combine(lambda a, b: np.where(small, a, b), own, result))
    return result


def local_response(
    x: Interval,
    radius: int,
    bias: float,
    alpha: float,
    beta: float,
    precision: Precision,
    *,
    even: bool = False,
) -> Interval:
    """``x / (bias + alpha * s) ** beta``, where ``s`` sums the squares within ``radius`` of each element.

    A window of ``even`` size lacks the first of those.
    """
    behind = radius - 1 if even else radius
    radius = max(0, min(radius, x.shape[-1] - 1))

    def window_sum(array: Array) -> Array:
        result = array.copy()
        for offset in range(1, radius + 1):
            if offset <= behind:
                result[..., offset:] += array[..., :-offset]
            result[..., :-offset] += array[..., offset:]
        return result

    squares = arithmetic.square(x, precision)
    total = sums.total(window_sum, squares, 2 * radius + 1, precision)
    # ONNX stores alpha times the window's size, and divides again.
    weight = arithmetic.rounded(arithmetic.constant(alpha), precision, 2)
    base = arithmetic.add(arithmetic.multiply(total, weight, precision), arithmetic.constant(bias), precision)
    size = base.magnitude()
    inherited = np.fmin((2 * radius + 1) * size + 2 * size.cumsum(-1), _INHERITED_ROUNDINGS * size)
    base = base.widened(inherited * precision.unit)
    exponent = Interval(np.nan_to_num(beta * np.log(size), posinf=0.0, neginf=0.0))
    factor = budgets.spend("POW", arithmetic.monotone(lambda t: t**-beta, base), exponent, precision)
    result = arithmetic.multiply(x, arithmetic.rounded(factor, precision, 5), precision)
    return result.undetermined_where(base.lower <= 0)


def _mean(x: Interval, axes: tuple[int, ...], precision: Precision) -> Interval:
    terms = math.prod(x.shape[axis] for axis in axes)
    return sums.mean(lambda array: np.add.reduce(array, axes, keepdims=True), x, terms, precision)


def _standardized(x: Interval, axes: tuple[int, ...], epsilon: float, precision: Precision) -> Interval:
    """``x / sqrt(mean(x * x) + epsilon)``."""
    squares = arithmetic.square(x, precision)
    power = _mean(squares, axes, precision)
    padded = arithmetic.add(power, arithmetic.constant(epsilon), precision)
    return arithmetic.multiply(x, inverse_root(padded, precision), precision)


def by_root_mean_square(
    x: Interval, axes: tuple[int, ...], scale: Interval, epsilon: float, precision: Precision
) -> Interval:
    """``scale * x / sqrt(mean(x * x) + epsilon)``."""
    return arithmetic.multiply(_standardized(x, axes, epsilon, precision), scale, precision)


def by_moments(
    x: Interval, axes: tuple[int, ...], scale: Interval, shift: Interval, epsilon: float, precision: Precision
) -> Interval:
    """``scale * (x - mean) / sqrt(variance + epsilon) + shift``, as in instance and layer normalisation."""
    centred = arithmetic.subtract(x, _mean(x, axes, precision), precision)
    scaled = by_root_mean_square(centred, axes, scale, epsilon, precision)
    # Kernels fold the mean into the shift, which rounds it once more.
    return arithmetic.add(scaled, arithmetic.rounded(shift, precision), precision)


def rotary_partners(width: int, interleaved: bool) -> tuple[Array, Array]:
    """For each position, the one that it is rotated with, and the sign of that one's term."""
    positions = np.arange(width)
    partners = positions ^ 1 if interleaved else (positions + width // 2) % max(width, 1)
    return partners, np.where(positions < partners, -1.0, 1.0)


def rotate(
    x: Interval, sine: Interval, cosine: Interval, precision: Precision, *, interleaved: bool
) -> Interval:
    """The rotary embedding. It pairs neighbours if ``interleaved``, and else the two halves of the last axis."""
    partners, signs = rotary_partners(x.shape[-1], interleaved)
    signed = arithmetic.corners(np.multiply, sine, arithmetic.constant(signs))
    straight = arithmetic.multiply(x, cosine, precision)
    return arithmetic.add(straight, arithmetic.multiply(x[..., partners], signed, precision), precision)
