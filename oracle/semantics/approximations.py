"""The errors, in output steps, of the methods by which integer kernels approximate a function.

Such a method is sound only where it is accurate. Its error grows without limit near a pole, over a long row
or at a fine output scale, and a kernel that still uses it there is at fault: see ``capped``.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, DType, Quantization
from circlecheck.oracle.numerics import Interval, acceptance

#: A 16-bit table, in TF Lite as in TOSA, has an entry for every 128th input and interpolates between them.
_SEGMENT = 128


def capped(slack: Any, dtype: DType) -> Any:
    """A method's slack, but never so much that a result of ``dtype`` would be undetermined."""
    return np.fmin(slack, most_slack(dtype))


def most_slack(dtype: DType) -> float:
    """The greatest slack that leaves an interval of no more than the useful width."""
    return acceptance.useful_steps(dtype) / 2 - 0.5


def lane_multiplier_error(steps: Array, multiplier: Any) -> Array:
    """The error on so many input steps of a multiplier with 8 fractional bits, as 16-bit lanes hold it."""
    return steps * np.abs(np.rint(256 * multiplier) / 256 - multiplier)


def interpolation_error(
    function: Callable[[Array], Array],
    stored: Interval,
    source: Quantization,
    result: Quantization,
    dtype: DType,
) -> Array:
    """How many output steps a table of ``function`` may be off at each of the 16-bit inputs ``stored``."""
    scale, zero_point = source.parameters(stored.shape)
    step, offset = result.parameters(stored.shape)

    def entry(at: Array) -> Array:
        steps = function((at - zero_point) * scale) / step + offset
        return np.clip(steps, dtype.min, dtype.max)

    def error(at: Array) -> Array:
        start = at - at % _SEGMENT
        left, middle, right, next_middle, last = (entry(start + k * _SEGMENT / 2) for k in range(5))
        chord = left + (right - left) * (at - start) / _SEGMENT
        # An entry may be moved to share out the error at the middle of its segment.
        moved = np.maximum(abs((left + right) / 2 - middle), abs((right + last) / 2 - next_middle))
        # TF Lite spreads 512 segments over 65,535 steps, which shifts its entries by up to one input.
        return abs(chord - entry(at)) + moved + abs(right - left) / _SEGMENT

    points = (stored.value,) if stored.exact else (stored.value, stored.lower, stored.upper)
    worst = np.max([error(point.astype(np.float64)) for point in points], axis=0)
    # An entry, its correction and its scale are each rounded.
    return np.nan_to_num(worst, nan=np.inf) + 1.5
