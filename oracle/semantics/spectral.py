"""The modulus of complex numbers, and the Fourier transform."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.numerics import Interval, Precision, arithmetic, budgets

#: A butterfly rounds its twiddle factor twice, a complex product under three times, and a sum.
ROUNDINGS_PER_STAGE = 6


def modulus(x: Interval, precision: Precision) -> Interval:
    """Either ``hypot``, or the root of a sum of squares, which may underflow and overflow."""
    a, b = (arithmetic.with_turns(np.abs, x.map(part), 0.0) for part in (np.real, np.imag))
    size = arithmetic.rounded(arithmetic.corners(np.hypot, a, b), precision, 2, 2 * math.sqrt(precision.tiny))
    too_large = ~(size.upper < math.sqrt(precision.dtype.max))
    return budgets.spend("SQRT", size, size, precision).undetermined_where(too_large)


def real_fft_2d(x: Interval, height: int, width: int, precision: Precision) -> Interval:
    """The transform of the last two axes, cropped or padded with zeros to these sizes."""
    x = x[..., :height, :width]
    padded = np.zeros((*x.shape[:-2], height, width))
    padded[..., : x.shape[-2], : x.shape[-1]] = x.value
    value = np.fft.rfft2(padded)
    # Enough for plain sums along rows and then columns, and for any fast transform's stages.
    relative = precision.sum_error(height + width + ROUNDINGS_PER_STAGE * (height * width).bit_length())
    # Every coefficient has modulus 1, so the error is relative to the sum of the input's magnitudes.
    magnitude = x.magnitude().sum((-2, -1), keepdims=True)
    error = magnitude * relative + x.radius().sum((-2, -1), keepdims=True) + height * width * precision.tiny
    parts = [Interval(part, part - error, part + error) for part in (value.real, value.imag)]
    return arithmetic.complex_from(*parts).undetermined_where(~(magnitude < precision.dtype.max / 4))
