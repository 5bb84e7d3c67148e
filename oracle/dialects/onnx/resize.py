"""Resize, and Upsample before it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.dialects.onnx.resize_geometry import (
    CROP,
    Placement,
    Stretch,
    coordinate_mode,
    placement,
    stretches,
)
from circlecheck.oracle.dialects.onnx.structure import agreed_shape
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node, Shape
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import UnknownRank, dims
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import resampling

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda position: np.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_OPTIONS = {
    # Early exporters wrote "bilinear".
    "mode": Choice("nearest", "linear", "cubic", "bilinear"),
    "nearest_mode": Choice(*_ROUNDINGS),
    "keep_aspect_ratio_policy": Choice("stretch", "not_larger", "not_smaller"),
    "coordinate_transformation_mode": Choice(
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        CROP,
    ),
}


def _resized(node: Node) -> Shape:
    old = dims(node)
    try:
        return tuple(stretch.new for stretch in stretches(node, old))
    except UnknownRank:
        return (None,) * len(old)


@onnx_op("Upsample", since=7, shape=_resized, structural="scales", options=_OPTIONS)
@onnx_op("Resize", shape=_resized, structural="roi scales sizes", options=_OPTIONS, quantized="real")
def resize(ctx: Context, x: Interval, *_: Interval | None, mode: str) -> Interval:
    shape = agreed_shape(ctx, "its size depends on a rounding, or on whether a crop is scaled")
    if 0 in shape:
        return Interval(np.zeros(shape, x.value.dtype))
    along = stretches(ctx.concrete, x.shape)
    if mode == "nearest" or x.is_float:
        return _either_reading(ctx, x, along)
    if not ctx.dtype.is_integer:
        raise NotEvaluable(f"no reference for interpolating {ctx.dtype}")
    real = arithmetic.rounded_once(x.map(lambda array: array.astype(np.float64)), FLOAT32)
    return resampling.whole(_either_reading(ctx, real, along), ctx.dtype)


def _either_reading(ctx: Context, x: Interval, along: Sequence[Stretch]) -> Interval:
    """Where a scale does not give a whole length, the text and ONNX's own tests allow several readings."""
    mode = coordinate_mode(ctx.node)
    stated = [(each, placement(mode, each)) for each in along]
    fractional = [(each, placement(mode, each, fractional=True)) for each in along]
    copied = [_as_copy(each) if each.old == each.new and mode != CROP else (each, at) for each, at in stated]
    readings = dict.fromkeys(map(tuple, (stated, fractional, copied)))
    return functools.reduce(Interval.hull, [_resampled(ctx, x, reading) for reading in readings])


def _as_copy(stretch: Stretch) -> tuple[Stretch, Placement]:
    """An axis that keeps its length may be left as it is."""
    return stretch._replace(scale=Fraction(1)), Placement(1, 1)


def _resampled(ctx: Context, x: Interval, reading: Sequence[tuple[Stretch, Placement]]) -> Interval:
    step = _nearest if ctx["mode"] == "nearest" else _interpolated
    is_tame = x.finite or step is _nearest
    for axis, (stretch, place) in enumerate(reading):
        positions = place.exact(stretch.new or 0)
        is_copy = stretch.scale == 1 and np.array_equal(positions, np.arange(stretch.old))
        # Even along such an axis, a kernel may multiply an infinite neighbour by zero.
        if not (is_copy and is_tame):
            x = step(ctx, x, axis, stretch, place)
    return _extrapolated(ctx, x, reading) if coordinate_mode(ctx.node) == CROP else x


def _nearest(ctx: Context, x: Interval, axis: int, stretch: Stretch, place: Placement) -> Interval:
    count = stretch.new or 0
    rules = [(ctx.node.options.get("nearest_mode", "floor"), place)]
    if "nearest_mode" not in ctx.node.options:
        # No rule is named before opset 11. These agree when the scale is a whole number.
        rules.append(("round_prefer_floor", place._replace(shift=0.5, offset=-0.5)))
        if stretch.scale < 1:
            rules.append(("ceil", place))
    choices = {}
    for rounding, at in rules:
        readings = [at.exact(count), *at.in_float32(count)]
        if coordinate_mode(ctx.node) == "half_pixel_symmetric" and stretch.scale * 1024 % 1:
            # Even a centring of 0 is worked out from the rounded scale.
            readings += [at.exact(count) + side * stretch.old * at.drift(count) for side in (-1, 1)]
        for positions in readings:
            pixels = (
                _ROUNDINGS[rounding](positions.astype(np.float64)).clip(0, stretch.old - 1).astype(np.intp)
            )
            choices[pixels.tobytes()] = pixels
    picks = [x.map(functools.partial(np.take, indices=pixels, axis=axis)) for pixels in choices.values()]
    return functools.reduce(Interval.hull, picks)


def _interpolated(ctx: Context, x: Interval, axis: int, stretch: Stretch, place: Placement) -> Interval:
    options, count = ctx.node.options, stretch.new or 0
    positions, kernel = place.exact(count), resampling.LINEAR
    width = max(1.0, float(1 / stretch.scale)) if options.get("antialias") else 1.0
    if options["mode"] == "cubic":
        kernel = resampling.cubic(options.get("cubic_coeff_a", -0.75))
    elif width == 1:
        # The same weights, but on the pixels that kernels read.
        positions = positions.clip(0, stretch.old - 1)
    within = stretch.old if options.get("exclude_outside") else None
    taps = resampling.taps_at(positions, place.drift(count), kernel, stretch=width, within=within)
    taps = taps.mapped(lambda pixels: pixels.clip(0, stretch.old - 1))
    return resampling.along_axis(x, axis, taps, ctx.precision)


def _extrapolated(ctx: Context, x: Interval, reading: Sequence[tuple[Stretch, Placement]]) -> Interval:
    """Put the extrapolation value where a crop reaches beyond the first or the last pixel."""
    outside: Any = False
    surely: Any = False
    possibly: Any = False
    for axis, (stretch, place) in enumerate(reading):
        count = x.shape[axis]
        positions = np.array([place.exact(count), *place.in_float32(count)])
        beyond = ((positions < 0) | (positions > stretch.old - 1))[(..., *[None] * (len(reading) - axis - 1))]
        outside, surely, possibly = outside | beyond[0], surely | beyond.all(0), possibly | beyond.any(0)
    return arithmetic.select(possibly, ~surely, outside, _filler(ctx, x), x)


def _filler(ctx: Context, x: Interval) -> Interval:
    value = arithmetic.constant(ctx["extrapolation_value"])
    if x.is_float:
        return arithmetic.rounded_once(value, ctx.precision)
    if not (ctx.dtype.is_integer or ctx.dtype is DType.BOOL):
        raise NotEvaluable(f"no reference for extrapolating {ctx.dtype}")
    return resampling.whole(value, ctx.dtype)


declare(
    "onnx.Resize onnx.Upsample", kernel_group="onnx.Resize", flag_options=("antialias", "exclude_outside")
)
declare("onnx.Resize", mainstream=True)
