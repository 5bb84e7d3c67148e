"""Bounds on the spread and the bias of many dot products' errors, which see what a worst case cannot.

They hold only for independent, continuous data: an honest sum of equal terms rounds the same way
again and again, and scores as badly as a faulty kernel.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.semantics.products import Product, term_counts

#: One rounding is uniform within half an ULP. Over log-uniform significands its relative variance is this.
_ROUNDING_VARIANCE = FLOAT32.unit**2 / (8 * math.log(2))
#: A sequential sum scores about 1, by where its total lies between powers of two; other orders less.
MAX_SPREAD = 3.0
#: In standard errors of a sequential sum's mean.
MAX_BIAS = 8.0


class ErrorStatistics(NamedTuple):
    """Errors in units of those of a float32 sum taken one term after another."""

    #: Their root mean square.
    spread: float
    #: Their mean, away from zero.
    bias: float
    results: int

    def complaint(self) -> str | None:
        if not self.spread <= MAX_SPREAD:
            return (
                f"the errors of {self.results:,} dot products are {self.spread:.3g} times those of a "
                f"sequential float32 sum; at most {MAX_SPREAD:g} times is accepted"
            )
        limit = MAX_BIAS / math.sqrt(self.results)
        if abs(self.bias) > limit:
            side = "away from" if self.bias > 0 else "towards"
            return (
                f"the errors of {self.results:,} dot products lean {side} zero by {abs(self.bias):.2g} of "
                f"a sequential float32 sum's error; at most {limit:.2g} is accepted"
            )
        return None


def sequential_noise(product: Product, bias: Interval | None) -> tuple[Array, Array]:
    """The exact sums, and the standard deviation of a sequential float32 sum's error about each."""
    x, weights = product.x.value, product.weights.value
    exact, squares, terms = product.apply(x, weights), product.apply(x**2, weights**2), term_counts(product)
    if bias is not None:
        exact, squares, terms = exact + bias.value, squares + bias.value**2, terms + 1
    # The partial sums stray about the straight line from zero to the result, and each is rounded once,
    # as is each product.
    return exact, np.sqrt(_ROUNDING_VARIANCE * (exact**2 * (terms / 3 + 0.5) + squares * (terms / 6 + 1)))


def error_statistics(actual: Array, exact: Array, noise: Array) -> ErrorStatistics:
    errors = (actual.astype(np.float64) - exact) / noise
    with np.errstate(all="ignore"):
        spread, bias = np.sqrt(np.mean(errors**2)), np.mean(errors * np.sign(exact))
    return ErrorStatistics(float(spread), float(bias), errors.size)
