"""Quantizing and dequantizing as operators, which compute in floating point."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import DType, Quantization
from circlecheck.oracle.numerics import Interval, Precision, arithmetic
from circlecheck.oracle.semantics.quantization import dequantize


def from_float_slack(dtype: DType, precision: Precision) -> float:
    """The slack with which ``requantize`` bounds floats that are quantized to ``dtype``."""
    # Ties go either way. The zero point may be added in floating point, before the rounding.
    return min(precision.unit * 2.0 ** (dtype.bits + 1), 0.5)


def to_float(stored: Interval, quant: Quantization, precision: Precision, *, operands_held: bool) -> Interval:
    """Dequantize. ``operands_held`` says that ``precision`` holds the integers and the scale exactly."""
    real = dequantize(stored, quant)
    if operands_held and (not quant.zero_point.any() or (np.frexp(quant.scale)[0] == 0.5).all()):
        return arithmetic.rounded_once(real, precision)
    # Vector kernels scale the integer and the zero point apart, so both products' roundings remain.
    scale, zero_point = quant.parameters(stored.shape)
    roundings = 2 if operands_held else 4
    return arithmetic.rounded(real, precision, roundings, 2 * precision.unit * np.abs(zero_point * scale))


def snap_to_grid(x: Interval, low: float, high: float, step: float, precision: Precision) -> Interval:
    """The nearest of the floats from ``low`` to ``high`` that lie ``step`` apart."""
    steps = arithmetic.clamp(x, low, high).map(lambda array: (array - low) / step)
    # Kernels count the steps from the lower end, so every rounding is relative to the whole range.
    error = precision.unit * (high - low)
    reach = 0.5 + 4 * error / step
    counted = Interval(np.rint(steps.value), np.ceil(steps.lower - reach), np.floor(steps.upper + reach))
    return counted.map(lambda array: array * step + low).widened(3 * error)
