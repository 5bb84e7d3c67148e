"""Integer rescaling as TF Lite's kernels do it, bit for bit, and what its roundings cost."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from circlecheck.oracle.ir import Array

Rounding = Literal["single", "double"]


def split_multiplier(real: Any) -> tuple[Array, Array]:
    """A multiplier as ``fraction * 2**(shift - 31)``, with the fraction in [2**30, 2**31)."""
    mantissa, shift = np.frexp(np.asarray(real, np.float64))
    fraction = np.floor(mantissa * 2.0**31 + 0.5).astype(np.int64)
    carried = fraction >> 31
    fraction, shift = fraction >> carried, shift + carried
    vanishes = shift < -31
    return np.where(vanishes, 0, fraction), np.where(vanishes, 0, shift)


def shift_half_up(x: Array, bits: Any) -> Array:
    """Divide by ``2**bits``, with ties towards positive infinity."""
    return (x + (np.int64(1) << bits >> 1)) >> bits


def shift_half_away(x: Array, bits: Any) -> Array:
    """Divide by ``2**bits``, with ties away from zero."""
    return np.sign(x) * shift_half_up(np.abs(x), bits)


def rescale(x: Array, multiplier: Any, rounding: Rounding) -> Array:
    """A 32-bit accumulator, held as int64, times a multiplier below 2**30.

    Single rounding rounds the 64-bit product once. Double rounding keeps its rounded upper half,
    and rounds again when it shifts that right.
    """
    fraction, shift = split_multiplier(multiplier)
    if rounding == "single":
        return shift_half_up(x * fraction, 31 - shift)
    return shift_half_away(shift_half_up(x * fraction, 31 - np.maximum(shift, 0)), np.maximum(-shift, 0))


def rescale_wide(x: Array, multiplier: Any) -> Array:
    """A 48-bit accumulator times a multiplier below 2**7. Both roundings cut the multiplier to 15 bits."""
    fraction, shift = split_multiplier(multiplier)
    return shift_half_up(x * np.minimum(shift_half_up(fraction, 16), 0x7FFF), 15 - shift)


def double_rounding_slack(multiplier: Any) -> Any:
    """The steps that the first of two roundings adds: half a unit of what is then shifted right.

    That is a quarter at most, and nothing from a multiplier of one half up, where no shift follows.
    """
    shift = np.frexp(multiplier)[1]
    return np.ldexp(0.5, np.minimum(shift, 0)) * (shift < 0)
