"""What becomes of float activations that a kernel quantizes to 8 bits before multiplying them."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.numerics.interval import Interval

#: In steps: the float32 roundings of the scale, its reciprocal, the product and the zero point's addition.
_TIE = 2.0**-13


def quantized_rows(x: Interval, asymmetric: bool) -> Interval:
    """Each row of the last axis, rounded to a grid that just spans it."""
    if not x.finite:
        bad = ~np.isfinite(x.lower + x.upper).all(-1, keepdims=True)
        return quantized_rows(x.map(lambda array: np.where(bad, 0.0, array)), asymmetric).undetermined_where(
            bad
        )

    def step(tops: np.ndarray, bottoms: np.ndarray) -> np.ndarray:
        top, bottom = tops.max(-1, keepdims=True, initial=0.0), bottoms.min(-1, keepdims=True, initial=0.0)
        return np.maximum((top - bottom) / 255 if asymmetric else np.maximum(top, -bottom) / 127, 1e-300)

    own, fine, coarse = step(x.value, x.value), step(x.lower, x.upper), step(x.upper, x.lower)
    least = np.ceil(np.minimum(x.lower / fine, x.lower / coarse) - (0.5 + _TIE))
    most = np.floor(np.maximum(x.upper / fine, x.upper / coarse) + (0.5 + _TIE))
    # Where the step is uncertain, half of the coarsest one is the tighter bound.
    reach = coarse * (0.5 + _TIE)
    return Interval(
        np.rint(x.value / own) * own,
        np.maximum(np.minimum(least * fine, least * coarse), x.lower - reach),
        np.minimum(np.maximum(most * fine, most * coarse), x.upper + reach),
    )
