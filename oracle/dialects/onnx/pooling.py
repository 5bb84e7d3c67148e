"""Pools over windows, and over whole images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx import groups
from circlecheck.oracle.dialects.onnx.products import AUTO_PAD, window
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.dialects.onnx.structure import agreed_shape, result_types, wanted_shapes
from circlecheck.oracle.ir import Array, Dim, DType, Node, Shape
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import ranked
from circlecheck.oracle.ops.record import DEFAULT_SLACK
from circlecheck.oracle.ops.rules import dims, operand, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import pooling, reductions
from circlecheck.oracle.semantics.quantization import MARGIN
from circlecheck.oracle.semantics.windows import Axis, Window

#: From this opset on, ``ceil_mode`` drops a window that starts beyond the input.
_DROPS_WINDOW = 22
_OPTIONS = {"auto_pad": AUTO_PAD}


def _axes(node: Node, sizes: Sequence[int]) -> list[Axis]:
    return window(sizes, node.options["kernel_shape"], {"dilations": None, **node.options})


def _count(node: Node, axis: Axis) -> Dim:
    """How many windows an axis has; ``None`` where the text and the runtimes disagree."""
    room = axis.before + axis.size + axis.after - axis.span
    if not node.options.get("ceil_mode"):
        return axis.count if room >= 0 else None
    count = -(-room // axis.stride) + 1
    if (count - 1) * axis.stride >= axis.before + axis.size:
        if (node.version or _DROPS_WINDOW) < _DROPS_WINDOW:
            return None
        count -= 1
    # For VALID, the text's formula does not round up, and ONNX's shape inference does.
    is_disputed = node.options["auto_pad"] == "VALID" and count != axis.count
    return None if count <= 0 or is_disputed else count


def _pooled(node: Node) -> Shape:
    require(node.options["kernel_shape"], "kernel_shape is empty")
    batch, channels, *sizes = dims(node, 0, len(node.options["kernel_shape"]) + 2)
    along = _axes(node, [size or 0 for size in sizes])
    return (
        batch,
        channels,
        *(_count(node, axis) if size else None for size, axis in zip(sizes, along, strict=True)),
    )


def _window(ctx: Context, x: Interval) -> Window:
    """The window, with as much more padding as ``ceil_mode`` needs."""
    counts = agreed_shape(ctx, "how many windows fit is disputed")[2:]
    along = []
    for axis, count in zip(_axes(ctx.node, x.shape[2:]), counts, strict=True):
        along.append(axis._replace(after=(count - 1) * axis.stride + axis.span - axis.size - axis.before))
    return Window(along)


def _channels_last(x: Interval) -> Interval:
    return x.map(lambda array: np.moveaxis(array, 1, -1))


def _channels_first(x: Interval) -> Interval:
    return x.map(lambda array: np.moveaxis(array, -1, 1))


@onnx_op(
    "MaxPool",
    dtype=result_types(None, DType.INT64),
    shape=lambda node: wanted_shapes(node, [_pooled(node)] * 2),
    options=_OPTIONS,
)
def max_pool(ctx: Context, x: Interval, *, storage_order: int = 0) -> list[Interval]:
    taps, image = _window(ctx, x), _channels_last(x)
    results = [pooling.window_max(image, taps)]
    if len(ctx.node.outputs) > 1:
        batch, channels, *sizes = x.shape
        pixels = np.arange(math.prod(sizes)).reshape(sizes, order="F" if storage_order else "C")
        planes = np.arange(batch * channels).reshape(batch, *[1] * len(sizes), channels)
        results.append(pooling.window_arg_max(image, taps, planes * pixels.size + pixels[..., None]))
    return [_channels_first(result.undetermined_where(taps.coverage() == 0)) for result in results]


def _taps_within_pads(ctx: Context, x: Interval, taps: Window) -> Array:
    """How many taps of each window fall on the input or on its stated padding."""
    along = []
    for stated, used in zip(_axes(ctx.node, x.shape[2:]), taps.along, strict=True):
        padded = stated.before + stated.size + stated.after
        along.append(stated._replace(size=padded, before=0, after=used.after - stated.after))
    return Window(along).coverage()


def _mean_slack(ctx: Context) -> float:
    """At one scale, a mean is one division: a slack of a quarter would let a 2 x 2 pool truncate."""
    x, result = operand(ctx.node, 0).quant, ctx.node.outputs[0].quant
    return MARGIN if x and result and np.array_equal(x.scale, result.scale) else DEFAULT_SLACK


@onnx_op("AveragePool", since=7, shape=_pooled, options=_OPTIONS, quantized="real", slack=_mean_slack)
def average_pool(ctx: Context, x: Interval, *, count_include_pad: int) -> Interval:
    taps, image, precision = _window(ctx, x), _channels_last(x), groups.precision(ctx)
    if not count_include_pad:
        inside = taps.coverage()
        mean = pooling.window_mean(image, taps, precision, np.maximum(inside, 1))
        return _channels_first(mean.undetermined_where(inside == 0))
    padded = _taps_within_pads(ctx, x, taps)
    mean = pooling.window_mean(image, taps, precision, np.maximum(padded, 1))
    if np.count_nonzero(padded != taps.taps):
        # Whether the part of a window that hangs over the padding counts is disputed.
        mean = mean.hull(pooling.window_mean(image, taps, precision, taps.taps))
    return _channels_first(mean)


@onnx_op("LpPool", since=2, shape=_pooled, options=_OPTIONS)
def lp_pool(ctx: Context, x: Interval, *, p: int) -> Interval:
    require(p > 0, f"p must be positive, not {p}")
    taps = _window(ctx, x)
    total = pooling.window_sum(pooling.powers(_channels_last(x), p, ctx.precision), taps, ctx.precision)
    return _channels_first(pooling.root(total, p, ctx.precision))


def _one_pixel(node: Node) -> Shape:
    old = ranked(node, 0, 2)
    return *old[:2], *[1] * len(old[2:])


def _spatial(x: Interval) -> tuple[int, ...]:
    require(x.shape[2:] and 0 not in x.shape[2:], "the image has no pixels")
    return tuple(range(2, len(x.shape)))


@onnx_op("GlobalAveragePool", shape=_one_pixel, quantized="real", slack=_mean_slack)
def global_average_pool(ctx: Context, x: Interval) -> Interval:
    return reductions.mean(x, _spatial(x), True, ctx.dtype, groups.precision(ctx), ctx.undefined)


@onnx_op("GlobalMaxPool", shape=_one_pixel)
def global_max_pool(ctx: Context, x: Interval) -> Interval:
    return reductions.extreme(np.maximum, x, _spatial(x), True, ctx.dtype)


@onnx_op("GlobalLpPool", since=2, shape=_one_pixel)
def global_lp_pool(ctx: Context, x: Interval, *, p: int) -> Interval:
    require(p > 0, f"p must be positive, not {p}")
    total = reductions.total(pooling.powers(x, p, ctx.precision), _spatial(x), True, ctx.dtype, ctx.precision)
    return pooling.root(total, p, ctx.precision)


def _usual_window(node: Node) -> dict[str, Any]:
    """Exporters spell these out at their defaults."""
    plain = {"strides": 1, "dilations": 1, "pads": 0}
    return {name: (each,) * len(node.options[name]) for name, each in plain.items() if node.options.get(name)}


declare(
    "onnx.MaxPool onnx.AveragePool onnx.LpPool",
    helper_group="onnx.MaxPool",
    batch_axis=0,
    flag_options=("ceil_mode", "count_include_pad", "storage_order", "p"),
    usual_options=_usual_window,
)
declare("onnx.GlobalMaxPool onnx.GlobalAveragePool onnx.GlobalLpPool", batch_axis=0, flag_options=("p",))
declare("onnx.MaxPool onnx.AveragePool onnx.GlobalAveragePool", mainstream=True)
declare("onnx.MaxPool onnx.AveragePool onnx.GlobalMaxPool onnx.GlobalAveragePool", keeps_range=True)
