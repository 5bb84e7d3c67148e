"""The operands of a recurrent cell, and its arithmetic in floats."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision, arithmetic, budgets, dynamic_range, sums
from circlecheck.oracle.semantics.activations import activate

#: Added to the variance in a gate's layer normalization.
NORM_EPSILON = 1e-8


class Weights(NamedTuple):
    """A matrix of [outputs, inputs], or the diagonal of one, as real numbers."""

    real: Interval
    #: The coarsest scale, if the weights are stored as integers.
    scale: float | None = None


class Gate(NamedTuple):
    """The operands of one gate of an LSTM."""

    #: One for each input sequence; ``None`` for one that this gate does not read.
    inputs: Sequence[Weights | None]
    recurrent: Weights
    bias: Interval | None = None
    peephole: Weights | None = None
    #: The coefficients of a layer normalization, which comes before the bias.
    norm: Weights | None = None
    #: The scale at which an integer cell holds the sum that it normalizes.
    scale: float | None = None


@dataclass
class Cell:
    """Float arithmetic."""

    precision: Precision
    activation: str = "TANH"
    #: The limits of an LSTM's cell state and of its projection; 0 is none.
    cell_clip: float = 0.0
    projection_clip: float = 0.0
    #: The 8-bit grid to which activations are rounded on the fly for each matrix of integers.
    grid: Literal["symmetric", "asymmetric"] | None = None
    #: Sees each state on its way to the next time step, so that a sampling interpreter can pick a point in it.
    carry: Callable[[Interval], Interval] = lambda state: state

    def product(self, x: Interval, weights: Weights, bias: Interval | None, terms: int) -> Interval:
        """``x`` times the weights.

        ``terms`` counts the whole sum that this is a part of, so that ``total`` is right in any order.
        """
        if self.grid and weights.scale is not None and weights.real.value.ndim == 2:
            symmetric, asymmetric = dynamic_range.quantized_rows(x, max(x.shape[-1], 1))
            x = symmetric if self.grid == "symmetric" else asymmetric
        return sums.bilinear(_rows, x, weights.real, bias, terms + 2, self.precision)

    def total(self, parts: Sequence[Interval], scale: float | None = None) -> Interval:
        """The sum of results of ``product``, which an integer cell holds at ``scale``."""
        return arithmetic.overflowing(Interval.combine(lambda *arrays: sum(arrays), *parts), self.precision)

    def logistic(self, x: Interval) -> Interval:
        return budgets.elementary("LOGISTIC", logistic, x, self.precision)

    def activate(self, x: Interval) -> Interval:
        return self.tanh(x) if self.activation == "TANH" else activate(x, self.activation, self.precision)

    def emit(self, memory: Interval) -> Interval:
        """An LSTM's cell state on its way to the output gate."""
        return self.activate(memory)

    def tanh(self, x: Interval) -> Interval:
        # Recurrent kernels may share one exponential routine between both functions, which cancels near 0.
        return activate(x, "TANH", self.precision).widened(4 * self.precision.unit)

    def multiply(self, x: Interval, y: Interval) -> Interval:
        return arithmetic.rounded(arithmetic.corners(np.multiply, x, y), self.precision)

    def complement(self, gate: Interval) -> Interval:
        """One minus a gate, which may also be computed as the logistic function of the negated argument."""
        exact = Interval(1 - gate.value, 1 - gate.upper, 1 - gate.lower)
        return budgets.spend("LOGISTIC", exact, exact, self.precision)

    def normalize(self, x: Interval, gate: Gate) -> Interval:
        """A gate's layer normalization, with its coefficients and its bias."""
        assert gate.norm is not None and gate.bias is not None
        count, precision = max(x.shape[-1], 1), self.precision

        def mean(values: Interval) -> Interval:
            return sums.total(lambda array: array.sum(-1, keepdims=True) / count, values, count, precision)

        centred = arithmetic.subtract(x, mean(x), precision)
        variance = self._variance(mean(arithmetic.square(centred, precision)), x, gate)
        inverse = budgets.elementary(
            "RSQRT", lambda array: np.maximum(array, 0.0) ** -0.5, variance, precision
        )
        return arithmetic.add(self._scaled(self.multiply(centred, inverse), gate.norm), gate.bias, precision)

    def _variance(self, variance: Interval, x: Interval, gate: Gate) -> Interval:
        return variance.map(lambda array: array + NORM_EPSILON)

    def _scaled(self, normal: Interval, coefficients: Weights) -> Interval:
        return self.multiply(normal, coefficients.real)

    def remember(self, kept: Interval, added: Interval) -> Interval:
        """An LSTM's new cell state."""
        return clipped(arithmetic.add(kept, added, self.precision), self.cell_clip)

    def project(self, hidden: Interval, weights: Weights | None, bias: Interval | None) -> Interval:
        """An LSTM's new output state."""
        if weights is None:
            return hidden
        return clipped(self.product(hidden, weights, bias, hidden.shape[-1]), self.projection_clip)


def logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _rows(x: Array, weights: Array) -> Array:
    return x @ weights.T if weights.ndim == 2 else x * weights


def clipped(x: Interval, limit: float, shortfall: float = 0.0) -> Interval:
    """Clip at a positive limit, which an integer kernel truncates by up to ``shortfall``."""
    if not 0 < limit < math.inf:
        return x
    result = arithmetic.clamp(x, -limit, limit)
    if not shortfall:
        return result
    inner = max(limit - shortfall, 0.0)
    return result.hull(arithmetic.clamp(x, -inner, inner))
