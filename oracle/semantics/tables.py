"""The error of a quantized function that a kernel interpolates in a table."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.ir import Array, DType, Quantization
from circlecheck.oracle.numerics import Interval

#: A 16-bit table, in TF Lite as in TOSA, has an entry for every 128th input and interpolates between them.
_SEGMENT = 128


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
    return np.nan_to_num(worst, nan=2.0**16) + 1.5
