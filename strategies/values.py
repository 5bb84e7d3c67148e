"""Tensor data: a drawn regime, filled in by NumPy."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, DType, Quantization, Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.precision import PRECISIONS
from circlecheck.strategies.source import Source, Weights


@dataclass(frozen=True, slots=True)
class Domain:
    """The real values that an operand should take.

    Unless ``strict``, a wild draft may still put zeros, infinities, NaN and huge numbers in a float.
    """

    low: float = -math.inf
    high: float = math.inf
    nonzero: bool = False
    strict: bool = False

    def holds(self, x: Interval) -> bool:
        if x.value.size == 0:
            return True
        if not (x.lower.min() >= self.low and x.upper.max() <= self.high):
            return False
        return not self.nonzero or not ((x.lower <= 0) & (x.upper >= 0)).any()


ANY = Domain()
FINITE = Domain(-1e4, 1e4, strict=True)
MODERATE = Domain(-8.0, 8.0, strict=True)
POSITIVE = Domain(0.0, nonzero=True)
NON_NEGATIVE = Domain(0.0)
NONZERO = Domain(nonzero=True)

_FLOAT_REGIMES = Weights({"small": 12, "normal": 55, "scaled": 14, "halves": 12, "equal": 3, "wide": 4})
_WILD_FLOAT_REGIMES = Weights(
    {"small": 10, "normal": 20, "wide": 15, "huge": 15, "special": 33, "one special": 7}
)
_INTEGER_REGIMES = Weights({"small": 45, "medium": 30, "large": 12, "whole": 6, "limits": 4, "equal": 3})
_QUANTIZED_REGIMES = Weights({"near zero": 15, "whole": 55, "bell": 20, "limits": 4, "equal": 6})
_SCALES = Weights({"usual": 60, "power of two": 15, "any": 20, "one": 5})


def fill(
    source: Source,
    dtype: DType,
    shape: tuple[int, ...],
    domain: Domain = ANY,
    quant: Quantization | None = None,
    *,
    wild: bool = False,
) -> Array:
    """Stored values. ``wild`` lets floats be huge or special."""
    if dtype.is_float:
        wild = wild and not domain.strict
        regime = source.weighted(_WILD_FLOAT_REGIMES if wild else _FLOAT_REGIMES)
        array = _floats(source.rng(), regime, dtype, shape, domain)
    elif dtype.is_complex:
        part = DType.FLOAT32 if dtype is DType.COMPLEX64 else DType.FLOAT64
        array = fill(source, part, shape, domain) + 1j * fill(source, part, shape, domain)
    elif dtype is DType.BOOL:
        array = source.rng().random(shape) < source.choice((0.5, 0.5, 0.1, 0.9))
    elif quant is not None:
        array = _quantized(source.rng(), source.weighted(_QUANTIZED_REGIMES), dtype, shape, domain, quant)
    else:
        array = _integers(source.rng(), source.weighted(_INTEGER_REGIMES), dtype, shape, domain)
    return np.asarray(array).astype(dtype.numpy)


def _floats(
    rng: np.random.Generator, regime: str, dtype: DType, shape: tuple[int, ...], domain: Domain
) -> Any:
    narrow = dtype is DType.FLOAT16
    array: Any
    if regime == "small":
        array = np.floor(rng.random(shape) * 9) - 4
    elif regime == "halves":
        array = np.floor(rng.random(shape) * 27) / 2 - 6.5
    elif regime == "equal":
        array = np.full(shape, rng.standard_normal() * 3)
    elif regime == "wide":
        array = rng.standard_normal(shape) * 10 ** rng.uniform(*((-2, 2) if narrow else (-6, 5)), shape)
    elif regime == "huge":
        array = rng.standard_normal(shape) * 10 ** (
            3 if narrow else rng.uniform(1.5, 12 + 22 * (rng.random() < 0.4))
        )
    elif regime == "scaled":
        array = rng.standard_normal(shape) * 10 ** rng.uniform(-2, 1.5)
    else:
        array = rng.standard_normal(shape)
    if domain is not ANY:
        array = _into(array, domain)
    if "special" in regime:
        tiny = PRECISIONS[dtype].tiny
        specials = np.array(
            [0.0, -0.0, np.inf, -np.inf, -np.inf, np.nan, dtype.max, dtype.min, tiny, tiny / 4, 1, -1]
        )
        picked = specials[rng.integers(len(specials), size=2)]
        if regime == "one special":
            return np.full(shape, picked[0])
        array = np.where(rng.random(shape) < 0.3, picked[rng.integers(2, size=shape)], array)
    return array


def _into(array: Any, domain: Domain) -> Any:
    """Fold values into a domain, leaving those inside it alone."""
    low, high = domain.low, domain.high
    if math.isfinite(high - low):
        array = np.where(
            (array < low) | (array > high), low + np.abs(array) % ((high - low) or 1e-300), array
        )
    elif math.isfinite(low):
        array = low + np.abs(array - low)
    elif math.isfinite(high):
        array = high - np.abs(array - high)
    return np.where(array == 0, min(high, 1.0) or max(low, -1.0), array) if domain.nonzero else array


def _between(rng: np.random.Generator, dtype: DType, low: int, high: int, shape: tuple[int, ...]) -> Any:
    return rng.integers(low, high, shape, np.uint64 if dtype is DType.UINT64 else np.int64, endpoint=True)


def _integers(
    rng: np.random.Generator, regime: str, dtype: DType, shape: tuple[int, ...], domain: Domain
) -> Any:
    low = dtype.min if domain.low < dtype.min else math.ceil(domain.low)
    high = dtype.max if domain.high > dtype.max else math.floor(domain.high)
    reach = {"small": 4, "medium": 100 if dtype.bits > 8 else 11, "equal": 9}.get(regime, 2**64)
    if regime == "large":
        # Past what float32, int32 and float64 hold exactly, with room left to add.
        reach = 2 ** min(dtype.bits - 3, (26, 35, 56)[rng.integers(3)])
    centre = min(max(0, low), high)
    low, high = max(low, centre - reach), min(high, centre + reach)
    array = _between(rng, dtype, low, high, () if regime == "equal" else shape)
    if regime == "limits":
        array = np.where(rng.random(shape) < 0.5, np.array(low, array.dtype), np.array(high, array.dtype))
    if domain.nonzero:
        array = np.where(array == 0, 1 if high > 0 else -1, array)
    return np.broadcast_to(array, shape)


def _quantized(
    rng: np.random.Generator,
    regime: str,
    dtype: DType,
    shape: tuple[int, ...],
    domain: Domain,
    quant: Quantization,
) -> Any:
    scale, zero = float(quant.scale.max()), int(quant.zero_point.flat[0])
    high = math.floor(max(min(dtype.max, zero + domain.high / scale), dtype.min))
    low = min(math.ceil(max(dtype.min, zero + domain.low / scale)), high)
    array: Any
    if regime == "near zero":
        array = np.clip(np.floor(rng.random(shape) * 7) + (zero - 3), low, high)
    elif regime == "bell":
        array = np.clip(np.rint(rng.standard_normal(shape) * ((high - low) / 8) + zero), low, high)
    elif regime == "limits":
        array = np.where(rng.random(shape) < (0.0, 0.5, 1.0)[rng.integers(3)], low, high)
    else:
        array = np.broadcast_to(_between(rng, dtype, low, high, () if regime == "equal" else shape), shape)
    return np.where(array == zero, zero + 1 if zero < high else zero - 1, array) if domain.nonzero else array


def quantization(source: Source, dtype: DType, domain: Domain = ANY) -> Quantization:
    """Per-tensor parameters, with scales from 1e-4 to above 1. Sixteen-bit types are symmetric."""
    regime = source.weighted(_SCALES)
    finer = 256 if dtype.bits > 8 else 1
    if regime == "usual":
        scale = 10 ** (-2.2 + 1.4 * source.fraction()) / finer
    elif regime == "power of two":
        scale = 2.0 ** -source.integer(1, 9) / finer
    else:
        scale = 1.0 if regime == "one" else 10 ** (-4 + 4.7 * source.fraction())
    if dtype.bits > 8:
        return Quantization(scale, 0)
    if domain.low >= 0:
        return Quantization(scale, dtype.min + source.choice((0, 0, 0, 7)))
    middle = (dtype.min + dtype.max + 1) // 2
    return Quantization(scale, source.integer(dtype.min, dtype.max) if source.chance(0.7) else middle)


def resembling(source: Source, tensor: Tensor) -> Quantization | None:
    """A tensor's parameters, or just one of the two. Kernels skip the rescaling if they seem equal."""
    quant, dtype = tensor.quant, tensor.dtype
    if quant is None or not quant.per_tensor:
        return None
    change = source.choice(("none", "zero point", "zero point", "scale"))
    if change == "scale":
        return Quantization(quant.scale * source.choice((2.0, 0.5, 1.01, 3.0)), quant.zero_point)
    if change == "zero point" and dtype.bits == 8:
        return Quantization(quant.scale, source.integer(dtype.min, dtype.max))
    return quant


def covering(source: Source, dtype: DType, low: float, high: float) -> Quantization:
    """Parameters as calibration would choose them for a range, sometimes too narrow or too wide."""
    stretch = source.choice((1.0, 1.0, 1.0, 1.0, 0.6, 2.5)) * (1 + source.fraction() / 8)
    low, high = min(low, 0.0) * stretch, max(high, 0.0) * stretch
    if not 1e-9 < high - low < 1e12:
        return quantization(source, dtype)
    if dtype.bits > 8:
        return Quantization(max(-low, high) / dtype.max, 0)
    scale = (high - low) / (dtype.max - dtype.min)
    return Quantization(scale, round(dtype.min - low / scale))
