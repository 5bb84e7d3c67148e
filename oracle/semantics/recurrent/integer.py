"""The arithmetic of an LSTM with quantized activations, 16-bit gates and a 16-bit cell state."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.ir import DType, Quantization
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.semantics.quantization import (
    SHORT_MULTIPLIER,
    dequantize,
    requantize,
    rescaling_slack,
)
from circlecheck.oracle.semantics.recurrent.cells import NORM_EPSILON, Cell, Gate, Weights, clipped, logistic

#: Gates are Q3.12 before their activation and Q0.15 after it.
_GATE_STEP, _UNIT_STEP = 2.0**-12, 2.0**-15
#: In Q0.15 steps. Kernels compute both functions in 16-bit fixed point or from an interpolated table.
_LOGISTIC_STEPS, _TANH_STEPS = 8, 16


class Storage(NamedTuple):
    """How a value is held as integers."""

    quant: Quantization
    dtype: DType

    @property
    def step(self) -> float:
        return float(self.quant.scale.max())

    def store(self, real: Interval, step: float) -> Interval:
        """The integers for a value that is rescaled from a grid of ``step``."""
        return requantize(real, self.quant, self.dtype, rescaling_slack(step / self.quant.scale.max()))

    def round(self, real: Interval, step: float) -> Interval:
        """What ``store`` gives, as real numbers."""
        return dequantize(self.store(real, step), self.quant)


@dataclass(kw_only=True)
class IntegerCell(Cell):
    """The real-valued cell, widened by what each 16-bit rounding and saturation may do."""

    memory: Storage
    #: The output state before any projection, and after it.
    hidden: Storage
    output: Storage

    def total(self, parts: Sequence[Interval], scale: float | None = None) -> Interval:
        step = _GATE_STEP if scale is None else scale

        def saturating(x: Interval) -> Interval:
            # Kernels saturate each part, or each partial sum, or not at all.
            return Interval(x.value, np.minimum(x.lower, 32767 * step), np.maximum(x.upper, -32768 * step))

        # Each part is rescaled with two roundings, and a multiplier that may have only 15 bits.
        rescaled = [
            saturating(part.widened(0.75 * step + part.magnitude() * SHORT_MULTIPLIER)) for part in parts
        ]
        return functools.reduce(lambda x, y: saturating(Interval.combine(np.add, x, y)), rescaled)

    def logistic(self, x: Interval) -> Interval:
        return arithmetic.monotone(logistic, x).widened(_LOGISTIC_STEPS * _UNIT_STEP)

    def tanh(self, x: Interval) -> Interval:
        return arithmetic.monotone(np.tanh, x).widened(_TANH_STEPS * _UNIT_STEP)

    def complement(self, gate: Interval) -> Interval:
        return Interval(1 - gate.value, 1 - gate.upper - _UNIT_STEP, 1 - gate.lower)

    def normalize(self, x: Interval, gate: Gate) -> Interval:
        return self.total([super().normalize(x, gate)])

    def _variance(self, variance: Interval, x: Interval, gate: Gate) -> Interval:
        # The mean, the reciprocal of the count and the variance itself are all truncated.
        assert gate.scale is not None
        step, size = gate.scale, x.magnitude().max(-1, keepdims=True, initial=0.0)
        error = step**2 + size**2 * x.shape[-1] * 2.0**-20 + size * step * 2.0**-9 + NORM_EPSILON
        return variance.widened(error).undetermined_where(variance.lower < error + step**2)

    def _scaled(self, normal: Interval, coefficients: Weights) -> Interval:
        # The normalized value has 10 fractional bits, and the product those of its coefficient.
        assert coefficients.scale is not None
        return super()._scaled(normal.widened(2.0**-9), coefficients).widened(0.5 * coefficients.scale)

    def remember(self, kept: Interval, added: Interval) -> Interval:
        step, dtype, zero = self.memory.step, self.memory.dtype, self.memory.quant.zero_point.item()
        # Both products are rounded to the state's grid.
        memory = clipped(Interval.combine(np.add, kept, added).widened(step), self.cell_clip, step)
        return arithmetic.clamp(memory, (dtype.min - zero) * step, (dtype.max - zero) * step)

    def project(self, hidden: Interval, weights: Weights | None, bias: Interval | None) -> Interval:
        rounded = self.hidden.round(hidden, _UNIT_STEP**2)
        if weights is None:
            return rounded
        quant = self.hidden.quant
        if quant.zero_point.any():
            # TF Lite negates this zero point, which moves only where the values saturate.
            mirrored = Storage(Quantization(quant.scale, -quant.zero_point), self.hidden.dtype)
            rounded = rounded.hull(mirrored.round(hidden, _UNIT_STEP**2))
        assert weights.scale is not None
        projected = self.product(rounded, weights, bias, hidden.shape[-1])
        projected = clipped(projected, self.projection_clip, 0.5 * self.output.step)
        return self.output.round(projected, self.hidden.step * weights.scale)
