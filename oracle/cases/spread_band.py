"""The spread of one tensor, and how an error is measured by it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array, Tensor
from circlecheck.oracle.numerics import Interval

#: The largest error over spread that passes. Calibrated on sound backends; see docs/whole-models.md.
THRESHOLD = 4.0
#: One element may stray so many times as far as all may together: it is the worst of many, and its own
#: spread is known less well.
LONE_ELEMENT = 4.0
#: Probabilities below this are not told apart by their ratio. It is a step of an 8-bit softmax.
RARE = 2.0**-8


class Probabilities(NamedTuple):
    """What is known of a tensor that lies between 0 and 1 in every run. All is in stored units."""

    zero: float
    one: float
    #: The mean and the spread of the sum of the useful elements, which a softmax keeps steady.
    mass: float
    mass_spread: float
    #: For float rows that sum to 1, the worst relative error of the sum by which a softmax divides them.
    divisor_error: float

    def rescaled(self, actual: Array) -> Array:
        """The rows without the common factor that the error of their divisor may explain."""
        if not self.divisor_error:
            return actual
        sums = np.nansum(actual, -1, keepdims=True)
        return np.asarray(actual / np.clip(sums, 1 / (1 + self.divisor_error), 1 + self.divisor_error))

    def damped(self, actual: Array, nearest: Array) -> Array:
        """The distance in log odds, at the slope of ``nearest``: a softmax or a sigmoid errs by factors."""
        rare = RARE * (self.one - self.zero)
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
    #: Where the spread is narrow enough for a result outside it to be wrong.
    useful: Array
    probabilities: Probabilities | None
    #: Whether a result inside it counts as judged, because zeros and reversed values lie outside.
    decisive: bool = True

    def band(self, tensor: Tensor, reach: Array) -> Interval:
        """The values of the tensor's type whose error is at most ``reach``."""
        if tensor.dtype.is_float:
            return Interval(self.value, self.low - reach, self.high + reach)
        whole = Interval.anything((), tensor.dtype)
        band = Interval(self.value, np.ceil(self.low - reach), np.floor(self.high + reach))
        return band.map(lambda array: np.clip(array, whole.lower, whole.upper).astype(whole.value.dtype))

    def lone_reach(self) -> Array:
        """How far each element alone may be off."""
        reach = THRESHOLD * LONE_ELEMENT * self.each
        if self.probabilities:
            return np.asarray(reach + self.probabilities.divisor_error * (self.high + reach))
        return reach

    def errors(self, actual: Array) -> Array:
        """How far each useful element is off. NaN is infinitely far."""
        real = actual.astype(np.float64)
        error = np.abs(real - np.clip(real, self.low, self.high))
        return np.where(self.useful, np.where(np.isnan(error), np.inf, error), 0.0)

    def error_over_spread(self, actual: Array) -> float:
        """The error of all elements together, of the worst alone or of their sum: whichever fails first."""
        real = actual.astype(np.float64)
        errors = self.errors(real)
        ratio = THRESHOLD * float((errors / self.lone_reach()).max(initial=0.0))
        if (known := self.probabilities) and ratio < np.inf:
            real = known.rescaled(real)
            errors = np.fmin(self.errors(real), known.damped(real, np.clip(real, self.low, self.high)))
            mass_error = abs(float(real.sum(where=self.useful)) - known.mass)
            ratio = max(ratio, mass_error / (LONE_ELEMENT * known.mass_spread))
        return max(norm(errors) / self.total, ratio)


def is_real(tensor: Tensor) -> bool:
    """Whether a tensor holds rounded real numbers, as opposed to indices, counts or truth values."""
    dtype = tensor.dtype
    return dtype.is_float or (dtype.is_integer and (tensor.quant is not None or dtype.bits <= 8))


def is_distribution(value: Array) -> bool:
    """Whether floats are the rows of a softmax over their last axis."""
    if not value.size or not value.ndim or value.shape[-1] < 2:
        return False
    return bool(value.min() >= 0 and np.abs(value.sum(-1) - 1).max() < 1e-9)


def norm(array: Any) -> float:
    """The root of the summed squares, without overflow."""
    peak = float(np.abs(array).max(initial=0.0))
    return peak * float(np.linalg.norm(np.ravel(array) / peak)) if 0 < peak < np.inf else peak
