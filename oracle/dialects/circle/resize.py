"""Resizing of an image's height and width."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import Op, define, is_quantized
from circlecheck.oracle.ops.rules import BOOLS, REALS, dims, require, same, values

#: TF Lite's integer kernels hold the ratio of the sizes with this many steps to a pixel.
_FIXED_POINT = 1024


class Scaling(NamedTuple):
    """How the output's pixels lie on the input's along one axis."""

    old: int
    new: int
    align_corners: bool
    half_pixel_centers: bool

    @property
    def ratio(self) -> tuple[int, int]:
        """Input pixels to an output pixel, as a numerator and a denominator."""
        return (self.old - 1, self.new - 1) if self.align_corners and self.new > 1 else (self.old, self.new)


def _shape(node: Node) -> Shape:
    x = dims(node, 0, 4)
    shapes.merge_dim(dims(node, 1, 1)[0], 2, "the length of size and the number of spatial axes")
    size = values(node, 1) or [None, None]
    require(all(each is None or each > 0 for each in size), "size must be positive")
    require(0 not in x[1:3], "the input must have at least one pixel")
    if node.op == "RESIZE_BILINEAR" and node.options["align_corners"]:
        require(not node.options["half_pixel_centers"], "align_corners excludes half_pixel_centers")
    return x[0], *size, x[3]


def _resize(name: str, table: str, **record: Any) -> Op:
    options = {"align_corners": False, "half_pixel_centers": False}
    return define(
        name,
        "input size",
        shape=_shape,
        table=table,
        options=options,
        structural="size",
        integers="size",
        **record,
    )


def _scalings(ctx: Context, x: Interval, size: Interval) -> list[Scaling]:
    return [
        Scaling(old, new, ctx["align_corners"], ctx["half_pixel_centers"])
        for old, new in zip(x.shape[1:3], size.value.tolist(), strict=True)
    ]


@functools.lru_cache(1024)
def nearest_pixels(scaling: Scaling) -> tuple[Array, ...]:
    """The input pixel of each output pixel; then other choices, where float32 falls short of a border."""
    numerator, denominator = scaling.ratio
    halves = 2 * np.arange(scaling.new) + scaling.half_pixel_centers
    choices = [(halves * numerator + scaling.align_corners * denominator) // (2 * denominator)]
    centres = (halves / 2).astype(np.float32)
    for position in (
        centres * np.float32(numerator / denominator),
        centres / np.float32(denominator / numerator if numerator else np.inf),
    ):
        choices.append(np.floor(position.astype(np.float64) + scaling.align_corners / 2).astype(np.int64))
    exact, *others = (np.minimum(choice, scaling.old - 1) for choice in choices)
    return exact, *(other for other in others if np.count_nonzero(other != exact))


@_resize(
    "RESIZE_NEAREST_NEIGHBOR",
    "ResizeNearestNeighborOptions",
    dtype=same(0, allow=REALS | BOOLS),
    quantized="moves",
)
def resize_nearest_neighbor(ctx: Context, x: Interval, size: Interval) -> Interval:
    for axis, scaling in enumerate(_scalings(ctx, x, size), 1):
        picks = [x.map(functools.partial(np.take, indices=p, axis=axis)) for p in nearest_pixels(scaling)]
        x = functools.reduce(Interval.hull, picks)
    return x


class _Blend(NamedTuple):
    """Each output pixel as a mix of two input pixels."""

    first: Array
    second: Array
    share: Array

    @classmethod
    def at(cls, positions: Array, size: int) -> _Blend:
        inside = positions.clip(0, size - 1)
        first = inside.astype(np.int64)
        return cls(first, np.minimum(first + 1, size - 1), inside - first)


class _Sampling(NamedTuple):
    exact: _Blend
    #: With a fixed-point ratio, if that differs.
    coarse: _Blend | None
    #: The error of a position that was computed in float32, in pixels.
    drift: Array
    #: The three input pixels that such a position may touch.
    near: Array


@functools.lru_cache(1024)
def _sampling(scaling: Scaling) -> _Sampling:
    numerator, denominator = scaling.ratio
    index, half = np.arange(scaling.new), scaling.half_pixel_centers
    positions = (index + half / 2) * numerator / denominator - half / 2
    step = (_FIXED_POINT * numerator + denominator // 2) // denominator
    coarse = (index * step + half * (step // 2 - _FIXED_POINT // 2)) / _FIXED_POINT
    # The ratio or its reciprocal, the product and the offset each round once.
    drift = 4 * FLOAT32.unit * (positions + 1)
    near = np.stack([np.floor(positions - drift), np.rint(positions), np.floor(positions + drift) + 1])
    return _Sampling(
        _Blend.at(positions, scaling.old),
        _Blend.at(coarse, scaling.old) if np.count_nonzero(coarse != positions) else None,
        drift,
        near.clip(0, scaling.old - 1).astype(np.int64),
    )


def _blended(x: Interval, rows: _Blend, columns: _Blend) -> Interval:
    down, across = rows.share[:, None, None], columns.share[:, None]

    def blend(array: Array) -> Array:
        array = array.take(rows.first, 1) * (1 - down) + array.take(rows.second, 1) * down
        return array.take(columns.first, 2) * (1 - across) + array.take(columns.second, 2) * across

    return x.map(blend)


@_resize("RESIZE_BILINEAR", "ResizeBilinearOptions", dtype=same(0, allow=REALS))
def resize_bilinear(ctx: Context, x: Interval, size: Interval) -> Interval:
    if not (x.is_float and ctx.dtype.is_float):
        raise NotEvaluable("quantization parameters are missing from some of its tensors")
    rows, columns = map(_sampling, _scalings(ctx, x, size))
    result = _blended(x, rows.exact, columns.exact)
    if is_quantized(ctx.node.outputs[0]) and (rows.coarse or columns.coarse):
        result = result.hull(_blended(x, rows.coarse or rows.exact, columns.coarse or columns.exact))
    high = x.upper.take(rows.near, 1).max(1).take(columns.near, 2).max(2)
    low = x.lower.take(rows.near, 1).min(1).take(columns.near, 2).min(2)
    largest = np.maximum(high, -low)
    # Two blends of the form a + (b - a) * t, in which b - a may be twice the largest neighbour.
    error = largest * (10 * ctx.precision.unit) + 4 * ctx.precision.tiny
    error = error + (high - low) * (rows.drift[:, None] + columns.drift)[..., None]
    # Kernels differ on an infinity whose weight is zero, and b - a may overflow.
    return result.widened(error).undetermined_where(~(largest < ctx.precision.dtype.max / 2))
