"""Whether actual values lie in their intervals, and which intervals say enough to count."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import Array, DType, Tensor
from circlecheck.oracle.numerics.fusing import fused
from circlecheck.oracle.numerics.interval import Interval
from circlecheck.oracle.numerics.precision import PRECISIONS

#: An interval is useless when wider than this share of its tensor's largest value...
USELESS_SHARE = 0.01
#: ...or than this many quantization steps.
USELESS_STEPS = 8
#: For 16 bits, where table methods need up to 10 steps a side. It is 0.1% of the range; 8 steps of int8 are 3%.
USELESS_STEPS_WIDE = 64


def useful_steps(dtype: DType) -> int:
    """The widest interval of a quantized result that still counts."""
    return USELESS_STEPS if dtype.bits <= 8 else USELESS_STEPS_WIDE


def settled(interval: Interval, dtype: DType) -> Interval:
    """The interval of a result once stored: what certainly exceeds the type is infinite."""
    if not dtype.is_float or interval.finite:
        return interval
    lower = np.where(interval.lower > dtype.max, np.inf, interval.lower)
    return Interval(interval.value, lower, np.where(interval.upper < -dtype.max, -np.inf, interval.upper))


def _parts(interval: Interval) -> Interval:
    return interval.map(lambda array: np.stack([array.real, array.imag], -1))


def accepted(interval: Interval, actual: Array, dtype: DType) -> Array:
    """Where ``actual``, of the interval's shape, is acceptable."""
    if dtype.is_complex:
        parts = accepted(_parts(interval), np.stack([actual.real, actual.imag], -1), DType.FLOAT64)
        return np.asarray(parts.all(-1))
    if not dtype.is_numeric:
        return np.asarray((actual == interval.value) | (interval.lower != interval.upper))
    if dtype.is_float:
        actual = actual.astype(np.float64)
        interval = settled(interval, dtype)
    inside = (actual >= interval.lower) & (actual <= interval.upper)
    return np.asarray(inside if interval.finite else inside | (np.isnan(actual) & interval.maybe_nan()))


def determined(interval: Interval, tensor: Tensor, working: DType | None = None) -> Array:
    """Where the interval is narrow enough for a result inside it to count as judged."""
    dtype = tensor.dtype
    if interval.exact or interval.value.size == 0:
        return np.ones(interval.shape, bool)
    if dtype is DType.BOOL or not dtype.is_numeric:
        return np.asarray(interval.lower == interval.upper)
    if dtype.is_integer:
        if tensor.quant is not None:
            return np.asarray(_is_narrow(interval.lower, interval.upper, useful_steps(dtype)))
        known = ~interval.unknown()
        scale = np.abs(interval.value.astype(np.float64)).max(where=known, initial=0.0)
        return np.asarray(known & _is_narrow(interval.lower, interval.upper, USELESS_SHARE * scale))
    precision = PRECISIONS[working if working and dtype is DType.FLOAT32 else dtype]
    # One bfloat16 rounding is already 0.4%.
    share = max(USELESS_SHARE, 20 * precision.unit)
    floor = 64 * PRECISIONS[dtype].tiny if dtype is not DType.FLOAT16 else 4 * precision.tiny
    if dtype.is_complex:
        size = np.abs(interval.value)
        return np.asarray(np.abs(interval.upper - interval.lower) <= share * size.max() + floor)
    if interval.finite:
        scale = max(interval.value.max(), -interval.value.min())
        return np.asarray(_is_narrow(interval.lower, interval.upper, share * scale + floor))
    interval = settled(interval, dtype)
    width = interval.upper - interval.lower
    scale = np.abs(interval.value).max(where=np.isfinite(width), initial=0.0)
    return np.asarray(
        (width <= share * scale + floor) | (interval.lower == interval.upper) | np.isnan(interval.lower)
    )


def stored_value(interval: Interval, dtype: DType) -> Array:
    """The reference value in the tensor's own type."""
    with np.errstate(all="ignore"):
        return interval.value.astype(dtype.numpy, copy=False)


def stored_bounds(interval: Interval, dtype: DType) -> tuple[Array, Array]:
    """Bounds in the tensor's own type that accept exactly the same values of it."""
    if not dtype.is_float:
        with np.errstate(all="ignore"):
            return interval.lower.astype(dtype.numpy), interval.upper.astype(dtype.numpy)
    interval = settled(interval, dtype)
    with np.errstate(all="ignore"):
        lower, upper = interval.lower.astype(dtype.numpy), interval.upper.astype(dtype.numpy)
        infinity = np.asarray(np.inf, dtype.numpy)
        lower = np.where(lower.astype(np.float64) < interval.lower, np.nextafter(lower, infinity), lower)
        upper = np.where(upper.astype(np.float64) > interval.upper, np.nextafter(upper, -infinity), upper)
    return lower, upper


def budget_used(interval: Interval, actual: Array) -> float:
    """The largest error as a share of what its element allows: 1 is at the edge."""
    if interval.exact or not interval.is_float:
        return 0.0
    return float(_shares(actual, interval.value, interval.lower, interval.upper).max(initial=0.0))


@fused
def _shares(actual: Array, value: Array, lower: Array, upper: Array) -> Array:
    error = actual.astype(np.float64) - value
    share = error / (np.where(error > 0, upper, lower) - value)
    return np.where(np.isfinite(share), share, 0.0)


@fused
def _is_narrow(lower: Array, upper: Array, widest: float) -> Array:
    return upper.astype(np.float64) - lower <= widest
