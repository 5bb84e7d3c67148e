"""Turns the sampled runs of one tensor into its spread, and measures an error by it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, Tensor
from circlecheck.oracle.numerics import Interval, Precision

#: The largest error over spread that passes. Calibrated on sound backends; see docs/whole-models.md.
THRESHOLD = 4.0
#: One element may stray so many times as far as all may together: it is the worst of many, and its own
#: spread is known less well.
LONE_ELEMENT = 4.0
#: The least spread of a rounded integer, and of an index or a truth value, which may not be off at all.
_HALF_STEP, _NO_STEP = 0.5, 2.0**-10


@dataclass(frozen=True)
class Spread:
    """How far sound runs of one tensor lie apart. Arrays are float64, in the tensor's stored units."""

    value: Array
    #: The lesser and the greater of the reference value and the runs' mean. Errors are counted from these.
    low: Array
    high: Array
    #: The standard deviation of each element over the runs.
    deviation: Array
    #: The same, but no less than that of similar elements or than one rounding.
    each: Array
    #: The root of the summed variances, with one rounding.
    total: float
    #: Where no run was open.
    known: Array
    #: Where the spread is narrow enough to judge by.
    useful: Array

    def band(self, tensor: Tensor, reach: Array) -> Interval:
        """The values of the tensor's type whose error is at most ``reach``."""
        if tensor.dtype.is_float:
            return Interval(self.value, self.low - reach, self.high + reach)
        whole = Interval.anything((), tensor.dtype)
        band = Interval(self.value, np.ceil(self.low - reach), np.floor(self.high + reach))
        return band.map(lambda array: np.clip(array, whole.lower, whole.upper).astype(whole.value.dtype))

    def errors(self, actual: Array) -> Array:
        """How far each useful element is off. NaN is infinitely far."""
        real = actual.astype(np.float64)
        error = np.abs(real - np.clip(real, self.low, self.high))
        return np.where(self.useful, np.where(np.isnan(error), np.inf, error), 0.0)

    def error_over_spread(self, actual: Array) -> float:
        """The error of all elements together or of the worst alone, whichever is nearer to failing."""
        errors = self.errors(actual)
        return max(norm(errors) / self.total, float((errors / self.each).max(initial=0.0)) / LONE_ELEMENT)


def is_real(tensor: Tensor) -> bool:
    """Whether a tensor holds rounded real numbers, as opposed to indices, counts or truth values."""
    dtype = tensor.dtype
    return dtype.is_float or (dtype.is_integer and (tensor.quant is not None or dtype.bits <= 8))


def norm(array: Any) -> float:
    """The root of the summed squares, without overflow."""
    peak = float(np.abs(array).max(initial=0.0))
    return peak * float(np.linalg.norm(np.ravel(array) / peak)) if 0 < peak < np.inf else peak


def spread_of(tensor: Tensor, runs: Sequence[Interval], precision: Precision) -> Spread:
    """The spread of runs of one shape, of which the first is the reference."""
    points = np.stack([run.value for run in runs]).astype(np.float64)
    value = np.array(points[0])
    # Beyond 2**53 float64 no longer tells integers apart.
    known = (np.abs(points) < (np.inf if tensor.dtype.is_float else 2.0**53)).all(0)
    for run in runs:
        known = known & (run.lower == run.upper)
    if not is_real(tensor):
        known = known & (points == value).all(0)
    moves = np.where(known, points - value, 0.0)
    mean, deviation = value + moves.mean(0), np.asarray(moves.std(0, ddof=1))
    zero = tensor.quant.parameters(value.shape)[1] if tensor.quant and tensor.dtype.is_integer else 0
    size = np.where(known, np.abs(value - zero), 0.0)
    least: Any = _HALF_STEP if is_real(tensor) else _NO_STEP
    if tensor.dtype.is_float:
        least = precision.unit * size + precision.tiny
    stuck = np.asarray(2 * np.count_nonzero(moves, 0) < len(runs))
    each = np.asarray(np.maximum(_shared(deviation, size, stuck), least))
    total = float(np.hypot(norm(deviation), norm(least)))
    useful = known & (THRESHOLD * norm(deviation) <= norm(size))
    low, high = np.asarray(np.minimum(value, mean)), np.asarray(np.maximum(value, mean))
    return Spread(value, low, high, deviation, each, total, np.asarray(known), np.asarray(useful))


def _shared(deviation: Array, size: Array, stuck: Array) -> Array:
    """Raise each deviation to that of the elements of its size, since a few samples may lie close by chance.

    An element that is stuck at a clamp may still come off it, by as much as the others move.
    """
    octave = np.frexp(size.ravel())[1] + 1100
    mean = np.bincount(octave, deviation.ravel()) / np.maximum(np.bincount(octave), 1)
    shared = np.maximum(deviation, mean[octave].reshape(size.shape))
    if stuck.all():
        return shared
    return np.where(stuck, np.maximum(shared, np.median(deviation[~stuck])), shared)
