"""One-dimensional Fourier transforms, and the windows and filter banks that go with them.

A *signal* has its samples along the last axis but one. The last axis holds the real part, and may hold the
imaginary part too.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision, arithmetic
from circlecheck.oracle.semantics import elementary
from circlecheck.oracle.semantics.spectral import ROUNDINGS_PER_STAGE


def fourier(
    signal: Interval, length: int, precision: Precision, *, inverse: bool, onesided: bool
) -> Interval:
    """The transform of a signal that is cropped, or padded with zeros, to ``length`` samples.

    ``onesided`` gives half of a real signal's spectrum or, with ``inverse``, a real signal from that half.
    """
    to_real = inverse and onesided
    signal = signal[..., : length // 2 + 1 if to_real else length, :]
    samples = signal.value @ np.array([1, 1j])[: signal.shape[-1]]
    if to_real:
        value = np.fft.irfft(samples, length)[..., None]
    else:
        spectrum = np.fft.ifft(samples, length) if inverse else np.fft.fft(samples, length)
        value = np.stack([spectrum.real, spectrum.imag], -1)[
            ..., : length // 2 + 1 if onesided else length, :
        ]
    # Enough for a plain sum, and for the three fast transforms, of up to four times the length, in Bluestein's.
    relative = precision.sum_error(length + 3 * ROUNDINGS_PER_STAGE * (4 * length).bit_length())
    # Every coefficient has modulus 1, so the error is relative to the sum of the samples' magnitudes.
    magnitude = signal.magnitude().sum((-2, -1), keepdims=True)
    error = magnitude * relative + signal.radius().sum((-2, -1), keepdims=True)
    if inverse:
        error = error * (2 if onesided else 1) / length
    error = error + length * precision.tiny
    overflows = ~(magnitude * length < precision.dtype.max / 4)
    return Interval(value, value - error, value + error).undetermined_where(overflows)


def cosine_window(size: int, period: int, coefficients: Sequence[float], precision: Precision) -> Interval:
    """The sum over ``k`` of ``coefficients[k] * cos(2 pi k n / period)``, for each ``n`` below ``size``."""
    total = arithmetic.constant(np.zeros(size))
    for harmonic, coefficient in enumerate(coefficients):
        angles = arithmetic.constant(2 * math.pi * harmonic * np.arange(size) / period)
        # Pi, the division by the period, and two products.
        wave = elementary.cos(arithmetic.rounded(angles, precision, 8), precision)
        weight = arithmetic.rounded(arithmetic.constant(coefficient), precision)
        total = arithmetic.add(total, arithmetic.multiply(wave, weight, precision), precision)
    return total


def triangles(bins: int, corners: Array) -> Array:
    """A column for each three ``corners`` in a row: 1 at the middle one, and falling to 0 at the others."""
    at = np.arange(bins)[:, None]
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    width = np.where(at < peak, peak - left, right - peak)
    return np.maximum(1 - np.abs(at - peak) / np.maximum(width, 1), 0)
