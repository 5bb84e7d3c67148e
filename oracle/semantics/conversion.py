"""Quantizing and dequantizing as operators, which compute in floating point."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, DType, Quantization
from circlecheck.oracle.numerics import Interval, Precision, arithmetic
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.semantics.quantization import dequantize


def from_float_slack(dtype: DType, precision: Precision) -> float:
    """The slack with which ``requantize`` bounds floats that are quantized to ``dtype``."""
    # Ties go either way. The zero point may be added in floating point, before the rounding.
    return min(precision.unit * 2.0 ** (dtype.bits + 1), 0.5)


def to_float(stored: Interval, quant: Quantization, precision: Precision, *, operands_held: bool) -> Interval:
    """Dequantize, by the definition or from the range that the type covers.

    ``operands_held`` says that ``precision`` holds the integers and the scale exactly.
    """
    real = dequantize(stored, quant)
    scale, zero_point = quant.parameters(stored.shape)
    # Vector kernels scale the integer and the zero point apart, so both products' roundings remain.
    error = 2 * precision.unit * np.abs(zero_point * scale)
    if stored.value.dtype.itemsize <= 2:
        error = np.maximum(error, _range_error(stored, scale, zero_point))
    return arithmetic.rounded(real, precision, 2 if operands_held else 4, error)


def _range_error(stored: Interval, scale: Any, zero_point: Any) -> Array:
    """The error of ``low + (stored - least) * (high - low) / steps`` in float32, which holds 16-bit ranges.

    ``low`` is rounded once. What is added to it takes the roundings of ``high``, of the difference, of a
    reciprocal and of two products.
    """
    least = float(DType.of(stored.value.dtype).min)
    return (
        FLOAT32.unit
        * np.abs(scale)
        * (np.abs(least - zero_point) + 5 * (stored.upper.astype(np.float64) - least))
    )


def snap_to_grid(x: Interval, low: float, high: float, step: float, precision: Precision) -> Interval:
    """The nearest of the floats from ``low`` to ``high`` that lie ``step`` apart."""
    steps = arithmetic.clamp(x, low, high).map(lambda array: (array - low) / step)
    # Kernels count the steps from the lower end, so every rounding is relative to the whole range.
    error = precision.unit * (high - low)
    reach = 0.5 + 4 * error / step
    counted = Interval(np.rint(steps.value), np.ceil(steps.lower - reach), np.floor(steps.upper + reach))
    return counted.map(lambda array: array * step + low).widened(3 * error)
