"""Weights and biases as deployed models have them.

A kind's variant names weights of another type than usual: ``w8``, ``w4`` and ``w16``.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle.weighted import accumulator_scale
from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.strategies import shapes, values
from circlecheck.strategies.draft import Draft, Reject, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.scales import SMALL

#: The products that one deployed layer may take.
_MAX_PRODUCTS = 20_000_000
_TYPES = {"w8": DType.INT8, "w4": DType.INT4, "w2": DType.INT2, "w16": DType.INT16}


def units(d: Draft, terms: int, positions: int) -> int:
    """A number of output channels that keeps the weights and the result within the draft's scale."""
    terms, positions = max(terms, 1), max(positions, 1)
    usual = max(1, min(65, SMALL.weights // terms, 2000 // positions))
    most = min(shapes.LONGEST, d.scale.weights // terms, _MAX_PRODUCTS // (terms * positions))
    return d.fit(d.width(usual, positions, most), "size", "channels")


def weights(d: Draft, kind: Kind, shape: Static, axis: int, *, per_channel: float = 0.65) -> Tensor:
    """Mostly a constant. Integer weights are symmetric, with scales along ``axis`` or one for all."""
    dtype = _TYPES.get(kind.variant)
    if dtype is None and not kind.quantized:
        return d.operand(kind, shape, constant=1.0 if d.fit(False, "constant_weights") else 0.88)
    if math.prod(shape) > 4 * d.ceiling.weights:
        raise Reject
    dtype = dtype or (DType.UINT8 if kind.dtype is DType.UINT8 else DType.INT8)
    quant = values.quantization(d.source, dtype)
    data = values.fill(d.source, dtype, shape, quant=quant if dtype is DType.UINT8 else Quantization(1.0))
    if dtype is not DType.UINT8:
        scale: Any = quant.scale
        if shape[axis] > 1 and d.source.chance(per_channel):
            scale = scale * 4 ** d.source.rng().uniform(-1, 1, shape[axis])
        quant = Quantization(scale, 0, axis % len(shape) if scale.size > 1 else 0)
        # The specification leaves the most negative value out, which lets kernels pair products in 16 bits.
        data = np.maximum(data, -dtype.max) if dtype.bits >= 8 else data
    variable = not kind.variant and d.source.chance(0.04) and not d.fit(False, "constant_weights")
    return d.input(data, dtype, quant) if variable else d.constant(data, dtype, quant)


def bias(
    d: Draft, x: Tensor, filters: Tensor, channels: int, *, omit: float = 0.2, narrow: float = 0.3
) -> Tensor | None:
    """A quantized one has the scale of the accumulator, and about the size of a few products."""
    if d.source.chance(omit):
        return None
    if x.quant is None or filters.quant is None:
        return d.operand(
            Kind(x.dtype), (channels,), constant=1.0 if d.fit(False, "constant_weights") else 0.92
        )
    wide = x.dtype.bits > 8 and not d.source.chance(narrow)
    size = 2.0 ** (x.dtype.bits + filters.dtype.bits - 3) * d.source.choice((0.0, 1.0, 1.0, 0.01, 0.1, 8.0))
    data = (d.source.rng().standard_normal(channels) * size).clip(-(2**30), 2**30)
    quant = Quantization(x.quant.scale * filters.quant.scale)
    return d.constant(data, DType.INT64 if wide else DType.INT32, quant)


def bias_type(d: Draft, x: Tensor, addend: Tensor | None) -> dict[str, DType]:
    """The option by which a 16-bit operator may state its accumulator's type."""
    if x.dtype is not DType.INT16 or not d.source.chance(0.5):
        return {}
    return {"quantized_bias_type": addend.dtype if addend else d.source.choice((DType.INT64, DType.INT32))}


def plausible(d: Draft, result: Tensor) -> Tensor:
    """Mostly turn down a result whose step is far finer than the accumulator's, which no calibration gives."""
    scale = accumulator_scale(d.nodes[-1])
    if (
        result.quant
        and scale is not None
        and scale.max() > 64 * result.quant.scale
        and not d.source.chance(0.15)
    ):
        raise Reject
    return result
