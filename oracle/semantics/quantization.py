"""Between stored integers and real numbers, and how far a sound kernel may stray on the way back.

*Slack* is the number of quantization steps that a result may lie beyond the nearest one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, DType, Quantization
from circlecheck.oracle.numerics import Interval, fixed_point
from circlecheck.oracle.numerics.precision import QUANTIZED

#: In steps. A multiplier of only 16 bits stays within it over the whole of an 8-bit range.
MARGIN = 2.0**-6
#: The relative error of a 16-bit kernel's multiplier, cut to 15 bits to fit beside a 48-bit accumulator.
SHORT_MULTIPLIER = 2.0**-15
#: A multiplier is made of up to three float32 scales, and may be applied in float32.
_MULTIPLIER_ERROR = 4.001 * QUANTIZED.unit


def dequantize(stored: Interval, quant: Quantization) -> Interval:
    """The real numbers that stored integers stand for."""
    scale, zero_point = quant.parameters(stored.shape)
    real = stored.map(lambda array: np.subtract(array, zero_point, dtype=np.float64) * scale)
    real._finite = True
    return real


def requantize(real: Interval, quant: Quantization, dtype: DType, slack: Any) -> Interval:
    """Accept the stored values within ``0.5 + slack`` steps of the real interval, saturated."""
    scale, zero_point = quant.parameters(real.shape)
    # One array for all three halves the calls into NumPy, which cost more than the work on small tensors.
    steps = np.empty((3, *real.shape))
    steps[0], steps[1], steps[2] = real.value, real.lower, real.upper
    steps /= scale
    # Beyond this every type saturates; float64 cannot hold the top of int64. fmax and fmin drop NaN.
    np.fmin(np.fmax(steps, -(2.0**62), out=steps), 2.0**62, out=steps)
    reach = np.abs(steps[1:])
    reach *= _MULTIPLIER_ERROR
    reach += 0.5 + slack
    steps[0] = np.rint(steps[0])
    steps[1] = np.ceil(steps[1] - reach[0])
    steps[2] = np.floor(steps[2] + reach[1])
    steps += zero_point
    stored: Array = np.fmin(np.fmax(steps, dtype.min, out=steps), min(dtype.max, 2**62)).astype(dtype.numpy)
    result = Interval(*stored) if np.count_nonzero(stored[1] != stored[2]) else Interval(stored[1])
    if not real.finite:
        result = result.undetermined_where(real.maybe_nan())
    return result if quant.per_tensor and scale else result.undetermined_where(np.equal(scale, 0))


def centred(stored: Interval, quant: Quantization | None) -> Interval:
    """Stored integers less their zero point, as floats."""
    zero_point = quant.parameters(stored.shape)[1] if quant else 0
    return stored.map(lambda array: array.astype(np.float64) - zero_point)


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
