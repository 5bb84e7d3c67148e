"""Between stored integers and real numbers, and how far a sound kernel may stray on the way back.

*Slack* is the number of quantization steps that a result may lie beyond the nearest one.
"""

from __future__ import annotations

from typing import Any, NamedTuple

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
_TILE = 8192


class GrowingSlack(NamedTuple):
    """So many steps, and a share of the result's own size."""

    steps: float
    share: float


def dequantize(stored: Interval, quant: Quantization) -> Interval:
    """The real numbers that stored integers stand for."""
    scale, zero_point = quant.parameters(stored.shape)
    real = stored.map(lambda array: np.subtract(array, zero_point, dtype=np.float64) * scale)
    real._finite = True
    return real


def requantize(real: Interval, quant: Quantization, dtype: DType, slack: Any) -> Interval:
    """Accept the stored values within ``0.5 + slack`` steps of the real interval, saturated."""
    scale, zero_point = quant.parameters(real.shape)
    is_large = real.value.size > _TILE and quant.per_tensor and np.ndim(slack) <= 1
    stored = (_stored_in_tiles if is_large else _stored)(real, scale, zero_point, dtype, slack)
    result = Interval(*stored) if np.count_nonzero(stored[1] != stored[2]) else Interval(stored[1])
    if not real.finite:
        result = result.undetermined_where(real.maybe_nan())
    return result if quant.per_tensor and scale else result.undetermined_where(np.equal(scale, 0))


def _stored_in_tiles(real: Interval, scale: float, zero_point: int, dtype: DType, slack: Any) -> Array:
    """``_stored`` on a few rows at a time, so that its many passes stay in the processor's cache."""
    width = real.shape[-1] if np.size(slack) > 1 else 1
    rows, count = real.map(lambda array: array.reshape(-1, width)), max(1, _TILE // width)
    starts = range(0, rows.shape[0], count)
    tiles = [_stored(rows[start : start + count], scale, zero_point, dtype, slack) for start in starts]
    return np.concatenate(tiles, 1).reshape(3, *real.shape)


def _stored(real: Interval, scale: Any, zero_point: Any, dtype: DType, slack: Any) -> Array:
    """The nearest, the lowest and the highest stored values, stacked."""
    # One array for all three halves the calls into NumPy, which cost more than the work on small tensors.
    steps = np.empty((3, *real.shape))
    steps[0], steps[1], steps[2] = real.value, real.lower, real.upper
    steps /= scale
    # Beyond this every type saturates; float64 cannot hold the top of int64. fmax drops NaN.
    np.minimum(np.fmax(steps, -(2.0**62), out=steps), 2.0**62, out=steps)
    reach = np.abs(steps[1:])
    reach *= _MULTIPLIER_ERROR
    reach += 0.5 + slack
    steps[1] -= reach[0]
    steps[2] += reach[1]
    for part, rounding in (steps[:1], np.rint), (steps[1:2], np.ceil), (steps[2:], np.floor):
        rounding(part, out=part)
    steps += zero_point
    np.minimum(np.fmax(steps, dtype.min, out=steps), min(dtype.max, 2**62), out=steps)
    return steps.astype(dtype.numpy)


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
