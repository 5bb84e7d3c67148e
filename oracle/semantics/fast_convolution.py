"""The further error of convolutions that are computed by Winograd's method or through Fourier transforms.

Both mix all elements of a tile, which may be the whole image, so an output's error follows the largest
or all of its image's elements, and not those under its window.
"""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Precision
from circlecheck.oracle.semantics.spectral import ROUNDINGS_PER_STAGE

#: How much the three transforms along one axis may magnify a term: the largest entry of
#: |A|^T diag(the 1-norms of B's columns) |G|. It is 4 for F(2,3), 29.4 for F(4,3) and 39.6 for F(6,3).
WINOGRAD_GROWTH = 40


def error(x: Array, filters: Array, precision: Precision) -> Array:
    """The largest error under any of the algorithms, as [batch, 1..., outputs]; not finite if it has no bound.

    ``x`` of [batch, *space, channels] and ``filters`` of [outputs, *kernel, channels of one group] hold
    magnitudes.
    """
    algorithms = precision.algorithms
    space, kernel = tuple(range(1, x.ndim - 1)), filters.shape[1:-1]
    # Each is a bound on all that is computed on the way, and the roundings that it may suffer.
    bounds: list[tuple[Array, float]] = []
    if "winograd" in algorithms:
        growth = WINOGRAD_GROWTH ** sum(taps > 1 for taps in kernel)
        # Calibrated: the worst case has a rounding for each channel and some twenty more, and would determine
        # nothing. The errors of several channels partly cancel.
        roundings = 1 + 2 / math.sqrt(filters.shape[-1])
        bounds.append((growth * _over_channels(x.max(space), filters.sum(space)), roundings))
    if "fft" in algorithms:
        # Three transforms, each off by a few roundings a stage of its 2-norm; then the channels are summed.
        stages = sum((size + 2 * taps).bit_length() for size, taps in zip(x.shape[1:-1], kernel, strict=True))
        norms = _over_channels(np.sqrt((x**2).sum(space)), np.sqrt((filters**2).sum(space)))
        bounds.append((norms, 3 * ROUNDINGS_PER_STAGE * stages + filters.shape[-1]))
    # A transform that is not normalized grows by its length.
    limit = precision.dtype.max / (math.prod(x.shape[1:-1]) if "fft" in algorithms else 1)
    errors = [
        np.where(size < limit, size * (roundings * precision.unit), np.nan) for size, roundings in bounds
    ]
    return np.expand_dims(np.max(errors, 0), space)


def _over_channels(x: Array, filters: Array) -> Array:
    """[batch, channels] times [outputs, channels of one group], summed within each group."""
    outputs, width = filters.shape
    groups = x.shape[1] // width
    sums = np.einsum("ngc,goc->ngo", x.reshape(-1, groups, width), filters.reshape(groups, -1, width))
    return sums.reshape(len(x), outputs)
