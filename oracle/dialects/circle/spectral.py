"""Complex numbers and the Fourier transform."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import COMPLEX, agreed, dims, like_first, require, values
from circlecheck.oracle.semantics import spectral

_PART_OF = {DType.COMPLEX64: DType.FLOAT32, DType.COMPLEX128: DType.FLOAT64}
_COMPLEX_OF = {part: whole for whole, part in _PART_OF.items()}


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
    return spectral.modulus(x, ctx.precision)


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
    height, width = lengths.value.tolist()
    return spectral.real_fft_2d(x, height, width, ctx.precision)
