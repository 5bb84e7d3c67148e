"""Between stored integers and real numbers, and how far a sound kernel may stray on the way back.

*Slack* is the number of quantization steps that a result may lie beyond the nearest one.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array, DType, Quantization
from circlecheck.oracle.numerics import Interval, fixed_point
from circlecheck.oracle.numerics.fusing import fused
from circlecheck.oracle.numerics.precision import QUANTIZED

#: In steps. A multiplier of only 16 bits stays within it over the whole of an 8-bit range.
MARGIN = 2.0**-6
#: The relative error of a 16-bit kernel's multiplier, cut to 15 bits to fit beside a 48-bit accumulator.
SHORT_MULTIPLIER = 2.0**-15
#: A multiplier is made of up to three float32 scales, and may be applied in float32.
_MULTIPLIER_ERROR = 4.001 * QUANTIZED.unit


class GrowingSlack(NamedTuple):
    """So many steps, and a share of the result's own size."""

    steps: float
    share: float


def dequantize(stored: Interval, quant: Quantization) -> Interval:
    """The real numbers that stored integers stand for."""
    scale, zero_point = quant.parameters(stored.shape)
    real = stored.map(lambda array: _real(array, zero_point, scale))
    real._finite = True
    return real


def requantize(real: Interval, quant: Quantization, dtype: DType, slack: Any) -> Interval:
    """Accept the stored values within ``0.5 + slack`` steps of the real interval, saturated."""
    scale, *rest = grid(quant, real.shape, dtype)
    result = interval_of(*stored_steps(real.value, real.lower, real.upper, 0.5 + slack, scale, *rest))
    if not real.finite:
        result = result.undetermined_where(real.maybe_nan())
    return result if quant.per_tensor and scale else result.undetermined_where(np.equal(scale, 0))


def grid(quant: Quantization, shape: tuple[int, ...], dtype: DType) -> tuple[Any, ...]:
    """The last operands of ``stored_steps``. float64 cannot hold the top of int64."""
    return *quant.parameters(shape), float(dtype.min), float(min(dtype.max, 2**62)), np.dtype(dtype.numpy)


def interval_of(nearest: Array, lowest: Array, highest: Array) -> Interval:
    return Interval(nearest, lowest, highest) if np.count_nonzero(lowest != highest) else Interval(lowest)


@fused
def stored_steps(
    value: Array,
    lower: Array,
    upper: Array,
    reach: Any,
    scale: Any,
    zero_point: Any,
    least: float,
    most: float,
    dtype: np.dtype[Any],
) -> tuple[Array, ...]:
    """The nearest, the lowest and the highest stored values."""
    # Beyond this every type saturates. fmax drops NaN.
    lower, upper = (np.minimum(np.fmax(end / scale, -(2.0**62)), 2.0**62) for end in (lower, upper))
    steps = (
        np.rint(value / scale),
        np.ceil(lower - (np.abs(lower) * _MULTIPLIER_ERROR + reach)),
        np.floor(upper + (np.abs(upper) * _MULTIPLIER_ERROR + reach)),
    )
    return tuple(np.minimum(np.fmax(each + zero_point, least), most).astype(dtype) for each in steps)


@fused
def _real(stored: Array, zero_point: Any, scale: Any) -> Array:
    return (stored.astype(np.float64) - zero_point) * scale


def centred(stored: Interval, quant: Quantization | None, dtype: type[np.floating] = np.float64) -> Interval:
    """Stored integers less their zero point, as floats."""
    zero_point = quant.parameters(stored.shape)[1] if quant else 0
    return stored.map(lambda array: np.subtract(array, zero_point, dtype=dtype))


def rescaling_slack(multiplier: Any) -> Any:
    """The slack of an exact integer that is scaled by ``multiplier`` with one or two roundings."""
    return MARGIN + fixed_point.double_rounding_slack(multiplier)


def product_slack(real: Interval, accumulator_scale: Any, scale: float, bits: int) -> Any:
    """The slack of sums of products, accumulated exactly and stored in ``bits`` bits at ``scale``."""
    slack = rescaling_slack(accumulator_scale / scale)
    return slack + real.magnitude() * (SHORT_MULTIPLIER / scale) if bits > 8 else slack


def sum_slack(addend_scale: float, scale: float, bits: int) -> float:
    """The slack of two addends, the coarser at ``addend_scale``, stored in ``bits`` bits at ``scale``."""
    # Each addend is rescaled apart, so its error follows its own scale: 20-bit multipliers over an
    # 8-bit range, or float32 roundings over a 16-bit one. Both exceed what the left shift leaves.
    return MARGIN + addend_scale / scale * (2.0**-11 if bits <= 8 else 2.0**-6)
