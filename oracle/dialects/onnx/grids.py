"""Sampling on a grid of positions, which run from -1 to 1 across an image."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, sums
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import ranked, vector
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import dims, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import creation, resampling

#: The positions of the points along one axis, in pixels, and their drift.
_Positions = tuple[Array, Array]
#: PyTorch's, to which the text refers.
_CUBIC = resampling.cubic(-0.75)
_PADDING = Choice("zeros", "border", "reflection")


def _sampled(node: Node) -> Shape:
    x = ranked(node, 0, 3)
    grid = dims(node, 1, len(x))
    shapes.merge_dim(grid[-1], len(x) - 2, "the number of coordinates and that of the spatial axes")
    require(0 not in x[2:], "the image has no pixels")
    return shapes.merge_dim(x[0], grid[0], "the batches of X and grid"), x[1], *grid[1:-1]


def _positions(coordinate: Interval, size: int, align_corners: int) -> _Positions:
    half = (size - 1 if align_corners else size) / 2
    positions = coordinate.value * half + (size - 1) / 2
    # Four roundings to undo the normalisation, and as many to reflect.
    drift = 8 * FLOAT32.unit * (np.abs(coordinate.value) + 1) * size / 2
    never_rounds = (coordinate.value * 256 % 1 == 0) & (np.abs(positions) + size < 2**12)
    return positions, np.where(never_rounds, 0.0, drift) + coordinate.radius() * half


def _padded(pixels: Array, size: int, padding_mode: str, align_corners: int) -> Array:
    """The pixel that stands for each one outside; ``size`` for a zero."""
    if padding_mode == "zeros":
        return np.where((pixels >= 0) & (pixels < size), pixels, size)
    if padding_mode == "border":
        return pixels.clip(0, size - 1)
    period = max(1, 2 * size - 2) if align_corners else 2 * size
    folded = pixels % period
    return np.where(folded < size, folded, period - folded - (0 if align_corners else 1))


def _nearest(ctx: Context, image: Interval, along: list[_Positions], pads: list[Any]) -> Interval:
    choices, is_wild = [], np.zeros((), bool)
    for (positions, drift), pad, size in zip(along, pads, image.shape[1:], strict=False):
        if ctx["padding_mode"] == "reflection":
            # A tie goes to the even pixel, before or after the position is reflected.
            drift = np.where((positions < 0) | (positions > size - 2), drift + 2.0**-20, drift)
        is_wild = is_wild | ~(drift < 0.25)
        ends = (
            np.where(is_wild, 0, np.rint(positions + side * drift)).astype(np.int64) for side in (0, -1, 1)
        )
        choices.append({pixels.tobytes(): pad(pixels) for pixels in ends}.values())
    images = np.arange(image.shape[0])[:, None]
    picks = (image[(images, *choice)] for choice in itertools.product(*choices))
    return functools.reduce(Interval.hull, picks).undetermined_where(is_wild[..., None])


def _interpolated(ctx: Context, image: Interval, along: list[_Positions], pads: list[Any]) -> Interval:
    kernel = _CUBIC if ctx["mode"].endswith("cubic") else resampling.LINEAR

    def sample(places: list[_Positions]) -> Interval:
        taps = [
            resampling.taps_at(*place, kernel).mapped(pad) for place, pad in zip(places, pads, strict=True)
        ]
        return resampling.at_points(image, taps, ctx.precision)

    result = sample(along)
    if kernel is not _CUBIC or ctx["padding_mode"] != "border":
        return result
    # Whether a position beyond the border is moved onto it, or only the pixels around it are, is disputed.
    margin, moved = 0.0 if ctx["align_corners"] else 0.5, []
    for (positions, drift), size in zip(along, image.shape[1:], strict=False):
        is_beyond = (positions < -margin) | (positions > size - 2 + margin)
        moved.append((np.where(is_beyond, positions.clip(0, size - 2), positions), drift))
    return result.hull(sample(moved))


def _sampler(since: int, *modes: str) -> Any:
    options = {"mode": Choice(*modes), "padding_mode": _PADDING}
    return onnx_op("GridSample", since=since, shape=_sampled, options=options)


@_sampler(16, "bilinear", "nearest", "bicubic")
@_sampler(20, "linear", "nearest", "cubic")
def grid_sample(
    ctx: Context, x: Interval, grid: Interval, *, mode: str, padding_mode: str, align_corners: int
) -> Interval:
    if not (x.is_float or ctx.dtype.is_integer):
        raise NotEvaluable(f"no reference for sampling {ctx.dtype}")
    batch, _, *sizes = x.shape
    points = grid.map(lambda array: array.reshape(batch, math.prod(grid.shape[1:-1]), len(sizes))[..., ::-1])
    along = [_positions(points[..., axis], size, align_corners) for axis, size in enumerate(sizes)]
    pads = [
        functools.partial(_padded, size=size, padding_mode=padding_mode, align_corners=align_corners)
        for size in sizes
    ]
    # Each axis gets one more pixel, of zero.
    image = x.map(lambda array: np.moveaxis(array, 1, -1))
    image = creation.padded(image, [(0, 0), *[(0, 1)] * len(sizes), (0, 0)], Interval(0))
    if mode == "nearest":
        result = _nearest(ctx, image, along, pads)
    elif x.is_float:
        result = _interpolated(ctx, image, along, pads)
    else:
        real = arithmetic.rounded_once(image.map(lambda array: array.astype(np.float64)), FLOAT32)
        result = resampling.whole(_interpolated(ctx, real, along, pads), ctx.dtype)
    return result.map(lambda array: np.moveaxis(array, -1, 1).reshape(ctx.shape))


def _grid_shape(node: Node) -> Shape:
    size = vector(node, 1, least=0)
    require(len(size) in (4, 5), f"size must have 4 or 5 entries, but has {len(size)}")
    rank = len(size) - 2
    batch, *_ = shapes.merge(dims(node, 0, 3), (size[0], rank, rank + 1)) or ()
    return batch, *size[2:], rank


@onnx_op("AffineGrid", shape=_grid_shape, structural="size")
def affine_grid(ctx: Context, theta: Interval, size: Interval, *, align_corners: int) -> Interval:
    sizes = ctx.shape[1:-1]
    lines = [_line(ctx, count, align_corners) for count in sizes]

    def homogeneous(*axes: Array) -> Array:
        return np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(sizes)], -1)

    def apply(points: Array, matrices: Array) -> Array:
        return np.einsum("...j,nij->n...i", points, matrices)

    points = Interval.combine(homogeneous, *lines)
    return sums.bilinear(apply, points, theta, None, len(sizes) + 1, ctx.precision)


def _line(ctx: Context, count: int, align_corners: int) -> Interval:
    """The centres of the pixels along one axis."""
    if count == 1 and align_corners:
        # The only pixel is both corners. ONNX puts it at -1, and PyTorch at 0.
        return Interval([-1.0], [-1.0], [0.0])
    centres = np.linspace(-1, 1, count) if align_corners else (2 * np.arange(count) + 1) / count - 1
    # ONNX's own definition steps through a Range, whose roundings may add up.
    return Interval(centres).widened(4 * ctx.precision.unit + count * FLOAT32.unit)


declare("onnx.GridSample onnx.AffineGrid", flag_options=("align_corners",))
declare("onnx.GridSample", batch_axis=0, jumps_if=lambda node: node.options["mode"] == "nearest")
