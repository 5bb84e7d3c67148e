"""Bounds the summed magnitudes of many products in float32, which is twice as fast as float64.

No term is negative, so nothing cancels: each rounding costs a share of the result, and a factor makes up for all.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import fusing

#: Sums of products, linear in both operands and with no negative coefficient.
Products = Callable[[Array, Array], Array]

#: With factors between this and its reciprocal, no product underflows and no sum overflows.
_LARGEST_FACTOR = 2.0**56
#: Up to here the bound is at most 0.1% above the sum.
_MOST_TERMS = 2**13


def summed(products: Products, x: Array, weights: Array, terms: int, share: float = 1.0) -> Array:
    """No less than ``products(share * abs(x), abs(weights))``, where no sum has more than ``terms`` products."""
    if max(x.size, weights.size) >= fusing.LARGE and terms <= _MOST_TERMS:
        (x_sizes, x_fits), (weight_sizes, weights_fit) = _sizes(x), _sizes(weights)
        if x_fits.all() and weights_fit.all():
            # A term meets a rounding for each factor, for their product, and for each addition.
            outward = 1 / (1 - (terms + 4) * 2.0**-24)
            return np.multiply(products(x_sizes, weight_sizes), share * outward, dtype=np.float64)
    return products(np.abs(x) * share, np.abs(weights))


@fusing.fused
def _sizes(array: Array) -> tuple[Array, Array]:
    size = np.abs(array)
    return size.astype(np.float32), (size <= _LARGEST_FACTOR) & ((size >= 1 / _LARGEST_FACTOR) | (size == 0))
