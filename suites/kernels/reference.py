"""LRN from its definition in float64, and the error of a result in ULP. Shares nothing with the kernel."""

import numpy as np


def lrn_reference(x, size=5, alpha=1e-4, beta=0.75, k=1.0, across_channels=True):
    x = x.astype(np.float64)
    axes = (1,) if across_channels else (2, 3)
    with np.errstate(all="ignore"):
        total = x * x
        for axis in axes:
            total = _window_sum(total, axis, size)
        return x * (k + alpha / size ** len(axes) * total) ** -beta


def _window_sum(terms, axis, size):
    terms = np.moveaxis(terms, axis, 0)
    total = terms.copy()
    for distance in range(1, min(size // 2 + 1, len(terms))):
        total[:-distance] += terms[distance:]
        if distance <= (size - 1) // 2:
            total[distance:] += terms[:-distance]
    return np.moveaxis(total, 0, axis)


def ulp_error(actual, exact):
    """The largest error, in float32 spacings at the exact value. A wrong NaN or infinity counts as inf."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(np.float32)
        spacing = np.ldexp(1.0, np.clip(np.frexp(exact)[1] - 24, -149, 104))
        error = np.abs(actual - exact) / np.where(exact == 0, 2.0**-149, spacing)
    agree = ~np.isfinite(rounded) & ((actual == rounded) | (np.isnan(actual) & np.isnan(rounded)))
    return float(np.where(agree, 0, np.where(np.isnan(error), np.inf, error)).max(initial=0))
