"""The fast form of sums of 8-bit products: exact float32 products, and one pass from there to the stored result.

A property test holds it to the plain form, which is ``products.bounded`` between ``dequantize`` and ``requantize``.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, DType, Quantization
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.fusing import fused
from circlecheck.oracle.numerics.precision import QUANTIZED
from circlecheck.oracle.semantics import quantization
from circlecheck.oracle.semantics.products import Product


def requantized(
    product: Product, bias: Any, unit: Array, clamp: tuple[float, float], quant: Quantization, dtype: DType
) -> Interval | None:
    """``product`` holds centred integers as float32, and exact weights. A product or a bias of 1 is worth ``unit``.

    ``None`` unless every sum of magnitudes is below 2**24, up to which float32 adds exactly in any order.
    """
    x, weights = product.x, product.weights.value
    sizes = product.apply(np.abs(x.value), np.abs(weights))
    radii = np.float32(0) if x.exact else product.apply(x.radius(), np.abs(weights))
    if max(sizes.max(initial=0), radii.max(initial=0)) >= 2**24:
        return None
    sums, relative = product.apply(x.value, weights), QUANTIZED.sum_error(product.terms)
    slack = quantization.rescaling_slack(unit / quant.scale.item())
    grid = quantization.grid(quant, sums.shape, dtype)
    stored = _stored_sums(sums, sizes, radii, np.float64(bias), unit, relative, *clamp, 0.5 + slack, *grid)
    return quantization.interval_of(*stored)


@fused
def _stored_sums(
    sums: Array,
    sizes: Array,
    radii: Any,
    bias: Any,
    unit: Array,
    relative: float,
    low: float,
    high: float,
    *rounding: Any,
) -> tuple[Array, ...]:
    sums, sizes, radii = (each.astype(np.float64) for each in (sums, sizes, radii))
    value = (sums + bias) * unit
    error = ((sizes + np.abs(bias)) * relative + radii * (1 + relative)) * unit
    value, lower, upper = (
        np.minimum(np.maximum(x, low), high) for x in (value, value - error, value + error)
    )
    return quantization.stored_steps(value, lower, upper, *rounding)
