"""Turns the sampled runs of one tensor into its spread, and measures an error by it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array, Tensor
from circlecheck.oracle.numerics import Interval, Precision
from circlecheck.oracle.ops.record import is_quantized

#: The largest error over spread that passes. Calibrated on sound backends; see docs/whole-models.md.
THRESHOLD = 4.0
#: One element may stray so many times as far as all may together: it is the worst of many, and its own
#: spread is known less well.
LONE_ELEMENT = 4.0
#: The least spread of a rounded integer, and of an index or a truth value, which may not be off at all.
_HALF_STEP, _NO_STEP = 0.5, 2.0**-10

#: Probabilities below this are not told apart by their ratio. It is a step of an 8-bit softmax.
_RARE = 2.0**-8


class Probabilities(NamedTuple):
    """What is known of a tensor that lies between 0 and 1 in every run. All is in stored units."""

    zero: float
    one: float
    #: The mean and the spread of the sum of the useful elements, which a softmax keeps steady.
    mass: float
    mass_spread: float

    def damped(self, actual: Array, nearest: Array) -> Array:
        """The distance in log odds, at the slope of ``nearest``: a softmax or a sigmoid errs by factors."""
        rare = _RARE * (self.one - self.zero)
        low, high, inside = self.zero - rare, self.one + rare, np.clip(actual, self.zero, self.one)
        odds = np.log((inside - low) / (high - inside) * (high - nearest) / (nearest - low))
        return np.abs(odds) * (nearest - low) * (high - nearest) / (high - low) + np.abs(actual - inside)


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
    probabilities: Probabilities | None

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
        """The error of all elements together, of the worst alone or of their sum: whichever fails first."""
        real, errors = actual.astype(np.float64), self.errors(actual)
        alone = float((errors / self.each).max(initial=0.0))
        if (known := self.probabilities) and alone < np.inf:
            errors = np.fmin(errors, known.damped(real, np.clip(real, self.low, self.high)))
            alone = max(alone, abs(float(real.sum(where=self.useful)) - known.mass) / known.mass_spread)
        return max(norm(errors) / self.total, alone / LONE_ELEMENT)


def is_real(tensor: Tensor) -> bool:
    """Whether a tensor holds rounded real numbers, as opposed to indices, counts or truth values."""
    dtype = tensor.dtype
    return dtype.is_float or (dtype.is_integer and (tensor.quant is not None or dtype.bits <= 8))


def norm(array: Any) -> float:
    """The root of the summed squares, without overflow."""
    peak = float(np.abs(array).max(initial=0.0))
    return peak * float(np.linalg.norm(np.ravel(array) / peak)) if 0 < peak < np.inf else peak


def spread_of(tensor: Tensor, runs: Sequence[Interval], precision: Precision, step: Any = 0.0) -> Spread:
    """The spread of runs of one shape, of which the first is the reference.

    :param step: how far each element of a float tensor moves with one step of a quantized source.
    """
    points = np.stack([run.value for run in runs]).astype(np.float64)
    value, known = np.array(points[0]), _known(tensor, runs, points)
    moves = np.where(known, points - value, 0.0)
    mean, deviation = value + moves.mean(0), np.asarray(moves.std(0, ddof=1))
    scale, zero = tensor.quant.parameters(value.shape) if is_quantized(tensor) and tensor.quant else (1.0, 0)
    size = np.where(known, np.abs(value - zero), 0.0)
    least: Any = _HALF_STEP if is_real(tensor) else _NO_STEP
    step = np.where(known, _HALF_STEP * step, 0.0)
    if tensor.dtype.is_float:
        least = precision.unit * size + precision.tiny
    total = norm([norm(deviation), norm(least), step.max(initial=0.0)])
    each = np.maximum(_by_octave(np.maximum(deviation, step), size), least)
    # An element that is stuck at a clamp may still come off it, by as much as the others move.
    stuck = np.asarray(2 * np.count_nonzero(np.abs(moves) > step / 2, 0) < len(runs))
    release = float(np.median(deviation[~stuck] if not stuck.all() else deviation.max(initial=0.0)))
    probabilities = _probabilities(tensor, points, known, scale, zero)
    if probabilities:
        release = min(release, 2 * _RARE / scale)
        # The wider an element scatters for its distance from 0 or 1, the longer the tail on its other side.
        room = np.minimum(mean - probabilities.zero, probabilities.one - mean)
        each = each * (1 + np.fmin(deviation / np.abs(room), 1))
    each = np.asarray(np.where(stuck, np.maximum(each, release), each))
    low, high = np.asarray(np.minimum(value, mean)), np.asarray(np.maximum(value, mean))
    spread = Spread(value, low, high, deviation, each, total, known, known, probabilities)
    # A spread that would let zeros pass says nothing. Probabilities may scatter more widely, as long as
    # zeros and shuffled scores still fail.
    narrow = THRESHOLD * norm(deviation) <= norm(size)
    if probabilities and not narrow and 2 * norm(deviation) <= norm(size):
        garbage = np.full(value.shape, zero), np.flip(value), np.roll(value, 1)
        narrow = all(spread.error_over_spread(array) > THRESHOLD for array in garbage)
    return spread if narrow else replace(spread, useful=np.zeros(value.shape, bool))


def _known(tensor: Tensor, runs: Sequence[Interval], points: Array) -> Array:
    # Beyond 2**53 float64 no longer tells integers apart.
    known = (np.abs(points) < (np.inf if tensor.dtype.is_float else 2.0**53)).all(0)
    for run in runs:
        known = known & (run.lower == run.upper)
    return np.asarray(known if is_real(tensor) else known & (points == points[0]).all(0))


def _probabilities(
    tensor: Tensor, points: Array, known: Array, scale: Any, zero: Any
) -> Probabilities | None:
    if not (tensor.dtype.is_float or is_quantized(tensor)) or np.ndim(scale) or not scale > 0:
        return None
    shares = np.where(known, (points - zero) * scale, 0.0)
    if not (np.abs(shares - 0.5) <= 0.5 + _RARE / 2).all():
        return None
    sums = np.where(known, points, 0.0).reshape(len(points), -1).sum(1)
    spread = float(sums.std(ddof=1)) + max(2 * _RARE / scale, _HALF_STEP * is_quantized(tensor))
    return Probabilities(zero, zero + 1 / scale, float(sums.mean()), spread)


def _by_octave(deviation: Array, size: Array) -> Array:
    """Raise each deviation to that of the elements of its size, since a few samples may lie close by chance."""
    octave = np.where(size > 0, np.frexp(size)[1] + 1100, 0).ravel()
    variance = np.bincount(octave, deviation.ravel() ** 2) / np.maximum(np.bincount(octave), 1)
    return np.asarray(np.maximum(deviation, np.sqrt(variance[octave]).reshape(size.shape)))
