"""Scaled dot-product attention, on tensors of [..., positions, width] whose leading axes broadcast."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision, arithmetic
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.semantics import activations, normalization, products

#: Both operands may be multiplied by a rounded root of the scale, which may itself be a rounded root.
_SCALING_ROUNDINGS = 6


def scores(query: Interval, key: Interval, scale: float, precision: Precision) -> Interval:
    """``scale * query @ key.T``, wherever the scale is applied."""
    scaled = arithmetic.corners(np.multiply, query, arithmetic.constant(scale))
    # The scale is a float32, even for float64 operands.
    scaled = scaled.widened(scaled.magnitude() * (_SCALING_ROUNDINGS * max(precision.unit, FLOAT32.unit)))
    result = products.bounded(
        products.matmul(scaled, key.map(lambda array: array.swapaxes(-1, -2))), None, precision
    )
    result.depth = 0
    return result


def soft_capped(x: Interval, cap: float, precision: Precision) -> Interval:
    """``cap * tanh(x / cap)``."""
    limit = arithmetic.constant(cap)
    bent = activations.tanh(arithmetic.divide(x, limit, precision), precision)
    return arithmetic.multiply(bent, limit, precision)


def masked(x: Interval, allowed: Array) -> Interval:
    """Scores, with -inf for the keys that a query may not see."""
    result = Interval.combine(lambda array: np.where(allowed, array, -np.inf), x)
    # A mask may be added, and an infinity or a NaN then shows through it.
    return result if x.finite else result.undetermined_where(x.maybe_nan() | np.isposinf(x.upper))


def weights(x: Interval, precision: Precision) -> Interval:
    """The softmax of scores. A row that is all -inf gives zeros."""
    if not x.value.size:
        return x
    is_empty = np.isneginf(x.upper).all(-1, keepdims=True)
    # A mask of the lowest float leaves scores whose error is huge, and whose weight is nothing all the same.
    vanishes = x.upper / 2 < x.lower.max(-1, keepdims=True) / 2 + math.log(precision.tiny)
    vanishes &= x.upper < x.lower.max(-1, keepdims=True) - np.abs(x.value) / 2
    kept = x.map(lambda array: np.where(is_empty, 0.0, np.where(vanishes, -np.inf, array)))
    return normalization.softmax(kept, 1.0, precision).map(lambda array: np.where(is_empty, 0.0, array))


def attend(shares: Interval, value: Interval, precision: Precision) -> Interval:
    """The weighted sums of the values. A streaming kernel rescales them as it goes, so terms count twice."""
    product = products.matmul(shares, value)
    return products.bounded(product._replace(terms=2 * product.terms), None, precision)


def split_heads(x: Interval, heads: int) -> Interval:
    """[batch, positions, heads * width] as [batch, heads, positions, width]."""
    batch, positions, hidden = x.shape
    return x.map(lambda array: array.reshape(batch, positions, heads, hidden // heads).swapaxes(1, 2))


def join_heads(x: Interval) -> Interval:
    batch, heads, positions, width = x.shape
    return x.map(lambda array: array.swapaxes(1, 2).reshape(batch, positions, heads * width))


def appended(past: Interval | None, x: Interval) -> Interval:
    """A cache of keys or values, with new positions."""
    return x if past is None else Interval.combine(lambda a, b: np.concatenate([a, b], -2), past, x)


def rotated(
    x: Interval, cosine: Interval, sine: Interval, precision: Precision, interleaved: bool
) -> Interval:
    """The rotary embedding of as many pairs as there are angles; the rest of each head stays."""
    width = 2 * cosine.shape[-1]
    angle_of = np.arange(width) // 2 if interleaved else np.arange(width) % max(width // 2, 1)
    turned = normalization.rotate(
        x[..., :width], sine[..., angle_of], cosine[..., angle_of], precision, interleaved=interleaved
    )
    return Interval.combine(lambda a, b: np.concatenate([a, b], -1), turned, x[..., width:])
