"""Complex numbers and the Fourier transform."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, budgets
from circlecheck.oracle.numerics.arithmetic import complex_from
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import COMPLEX, agreed, dims, like_first, require, values

_PART_OF = {DType.COMPLEX64: DType.FLOAT32, DType.COMPLEX128: DType.FLOAT64}
_COMPLEX_OF = {part: whole for whole, part in _PART_OF.items()}
#: A butterfly rounds its twiddle factor twice, a complex product under three times, and a sum.
_ROUNDINGS_PER_STAGE = 6


def _part_dtype(node: Node) -> DType:
    return _PART_OF.get(agreed(node, [0], COMPLEX), DType.DYNAMIC)


@define("REAL", "input", dtype=_part_dtype, shape=like_first)
def real(ctx: Context, x: Interval) -> Interval:
    return x.map(np.real)


@define("IMAG", "input", dtype=_part_dtype, shape=like_first)
def imag(ctx: Context, x: Interval) -> Interval:
    return x.map(np.imag)


@define("COMPLEX_ABS", "input", dtype=_part_dtype, shape=like_first)
def complex_abs(ctx: Context, x: Interval) -> Interval:
    """Either ``hypot``, or the root of a sum of squares, which may underflow and overflow."""
    precision = ctx.precision
    a, b = (arithmetic.with_turns(np.abs, x.map(part), 0.0) for part in (np.real, np.imag))
    size = arithmetic.rounded(arithmetic.corners(np.hypot, a, b), precision, 2, 2 * math.sqrt(precision.tiny))
    too_large = ~(size.upper < math.sqrt(precision.dtype.max))
    return budgets.spend("SQRT", size, size, precision).undetermined_where(too_large)


def _spectrum_shape(node: Node) -> Shape:
    shapes.merge_dim(dims(node, 1, rank=1)[0], 2, "the length of fft_length and 2")
    shape, lengths = dims(node), values(node, 1)
    require(len(shape) >= 2, f"input must have rank 2 or more, but has shape {shapes.format_shape(shape)}")
    if lengths is None:
        return (*shape[:-2], None, None)
    require(min(lengths) > 0, f"fft_length must be positive, but is {lengths}")
    return (*shape[:-2], lengths[0], lengths[1] // 2 + 1)


@define(
    "RFFT2D",
    "input fft_length",
    dtype=lambda node: _COMPLEX_OF.get(agreed(node, [0], _COMPLEX_OF), DType.DYNAMIC),
    shape=_spectrum_shape,
    table="Rfft2dOptions",
    structural="fft_length",
    integers="fft_length",
)
def rfft2d(ctx: Context, x: Interval, lengths: Interval) -> Interval:
    """Every coefficient has modulus 1, so the error is relative to the sum of the input's magnitudes."""
    height, width = lengths.value.tolist()
    x = x[..., :height, :width]
    padded = np.zeros((*x.shape[:-2], height, width))
    padded[..., : x.shape[-2], : x.shape[-1]] = x.value
    value = np.fft.rfft2(padded)
    # Enough for plain sums along rows and then columns, and for any fast transform's stages.
    terms = height + width + _ROUNDINGS_PER_STAGE * (height * width).bit_length()
    relative = ctx.precision.sum_error(terms)
    magnitude = x.magnitude().sum((-2, -1), keepdims=True)
    error = (
        magnitude * relative + x.radius().sum((-2, -1), keepdims=True) + height * width * ctx.precision.tiny
    )
    parts = [Interval(part, part - error, part + error) for part in (value.real, value.imag)]
    return complex_from(*parts).undetermined_where(~(magnitude < ctx.precision.dtype.max / 4))
