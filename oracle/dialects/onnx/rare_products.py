"""Products that first gather their operands: DeformConv, CausalConvWithState and GroupedMatMul."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from circlecheck.oracle.dialects.onnx import activations
from circlecheck.oracle.dialects.onnx import products as geometry
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.ir import Array, Dims, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, Precision, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import dims, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import products
from circlecheck.oracle.semantics.windows import Axis


def _deform_shape(node: Node) -> Dims:
    batch, outputs, *counts = geometry.conv_shape(node, bias=3)
    groups, kernel = node.options["offset_group"], dims(node, 1)[2:]
    channels = dims(node, 0, len(kernel) + 2)[1]
    require(groups > 0 and (channels or 0) % groups == 0, f"offset_group must divide {channels} channels")
    for index, each in (2, len(kernel)), (4, 1):
        if tensor := optional(node, index):
            shapes.merge(tensor.shape, (batch, shapes.element_count((groups, *kernel, each)), *counts))
    return batch, outputs, *counts


def _coordinates(along: Sequence[Axis]) -> Array:
    """Where each tap of each position would read without offsets, as [taps, axes, positions]."""
    taps = np.indices([axis.kernel for axis in along]).reshape(len(along), -1).T
    positions = np.indices([axis.count for axis in along]).reshape(len(along), -1)
    stride, dilation, before = np.array([(axis.stride, axis.dilation, axis.before) for axis in along]).T
    return (taps * dilation - before)[..., None] + positions * stride[:, None]


def _interpolated(images: Array, at: Array) -> Array:
    """``images`` of [batch, groups, channels, *space], read at [batch, groups, taps, axes, positions].

    They are zero outside. The result is [batch, groups, channels, taps, positions].
    """
    sizes, (batch, groups, taps, _, positions) = images.shape[3:], at.shape
    flat = images.reshape(*images.shape[:3], math.prod(sizes))
    axes = np.moveaxis(at, 3, 0).reshape(len(sizes), batch, groups, 1, taps * positions)
    total = np.zeros((*images.shape[:3], taps * positions))
    for corner in itertools.product((0, 1), repeat=len(sizes)):
        share, index = np.ones(axes.shape[1:]), np.zeros(axes.shape[1:], np.int64)
        for coordinate, side, size in zip(axes, corner, sizes, strict=True):
            near = np.floor(np.nan_to_num(coordinate).clip(-2, size)) + side
            share *= np.where((near >= 0) & (near < size), np.fmax(1 - np.abs(coordinate - near), 0), 0.0)
            index = index * size + near.clip(0, size - 1).astype(np.int64)
        total += share * np.take_along_axis(flat, index, -1)
    return total.reshape(*images.shape[:3], taps, positions)


def _samples(images: Interval, at: Interval, precision: Precision) -> Interval:
    """Linear interpolation. An error in a coordinate costs the steepest slope that its channel could have."""
    rank = at.shape[3]
    peak = images.magnitude().max(tuple(range(3, 3 + rank)), initial=0.0)[..., None, None]
    shift = (at.radius() + 2 * precision.unit * (np.abs(at.value) + 1)).sum(3)[:, :, None]
    sums = Interval.combine(lambda array: _interpolated(array, at.value), images)
    roundings = _interpolated(images.magnitude(), at.value) * (2**rank + 2 * rank) * precision.unit
    result = sums.widened(roundings + 2 * peak * shift + precision.tiny)
    return result.undetermined_where(~np.isfinite(peak * shift))


@onnx_op("DeformConv", shape=_deform_shape)
def deform_conv(
    ctx: Context, x: Interval, w: Interval, offset: Interval, b: Interval | None, mask: Interval | None
) -> Interval:
    along = geometry.window(x.shape[2:], w.shape[2:], {"auto_pad": "NOTSET", **ctx.node.options})
    (batch, channels, *sizes), groups = x.shape, ctx["offset_group"]
    grid = _coordinates(along)
    taps, _, positions = grid.shape
    at = offset.map(lambda array: array.reshape(batch, groups, *grid.shape) + grid)
    images = x.map(lambda array: array.reshape(batch, groups, channels // groups, *sizes))
    samples = _samples(images, at, ctx.precision)
    if mask is not None:
        shares = mask.map(lambda array: array.reshape(batch, groups, 1, taps, positions))
        samples = arithmetic.multiply(samples, shares, ctx.precision)
    # What is left is a convolution along the taps, with one position for each result.
    columns = samples.map(lambda array: array.reshape(batch, channels, taps, positions))
    filters = w.map(lambda array: array.reshape(*w.shape[:2], taps, 1))
    product = products.convolution(
        geometry.channels_last(columns),
        geometry.channels_last(filters),
        [Axis(taps, taps), Axis(positions, 1)],
    )
    sums = products.bounded(product._replace(as_filters=None), b, ctx.precision)
    return geometry.channels_first(sums).map(lambda array: array.reshape(ctx.shape))


def _causal_shapes(node: Node) -> list[Shape]:
    (batch, channels, length), dilation = dims(node, 0, 3), node.options.get("dilation", 1)
    filters = dims(node, 1, 3)
    shapes.merge(filters, (channels, 1, None))
    require(dilation > 0 and filters[2] != 0, "the kernel and the dilation must be positive")
    state = batch, channels, filters[2] and (filters[2] - 1) * dilation
    for index, shape in (2, (channels,)), (3, state):
        if tensor := optional(node, index):
            shapes.merge(tensor.shape, shape)
    return [(batch, channels, length), state]


@onnx_op("CausalConvWithState", shape=_causal_shapes, options={"activation": Choice("none", "silu", "swish")})
def causal_conv(
    ctx: Context, x: Interval, w: Interval, b: Interval | None, past: Interval | None, *, dilation: int = 1
) -> list[Interval]:
    history = past or Interval(np.zeros(ctx.shapes[1]))
    whole = Interval.combine(lambda *parts: np.concatenate(parts, 2), history, x)
    along = [Axis(whole.shape[2], w.shape[2], 1, dilation)]
    product = products.convolution(geometry.channels_last(whole), geometry.channels_last(w), along)
    result = geometry.channels_first(products.bounded(product, b, ctx.precision))
    if ctx["activation"] != "none":
        result = activations.swish(ctx, result, alpha=1.0)
    return [result, whole[:, :, x.shape[2] :]]


def _grouped_shape(node: Node) -> Dims:
    (rows, inner), (groups, *matrix), (picks, count) = dims(node, 0, 2), dims(node, 1, 3), dims(node, 2, 2)
    depth, units = matrix[::-1] if node.options["transB"] else matrix
    shapes.merge_dim(inner, depth, "the inner dimensions")
    if bias := optional(node, 3):
        shapes.merge(bias.shape, (groups, units))
    return shapes.merge_dim(rows, picks, "the rows of the input and of the indices"), count, units


@onnx_op("GroupedMatMul", shape=_grouped_shape, known="group_indices", integers="group_indices")
def grouped_matmul(ctx: Context, x: Interval, w: Interval, indices: Interval, b: Interval | None) -> Interval:
    picks = indices.value
    require(((picks >= 0) & (picks < w.shape[0])).all(), "a group's index is out of range")
    result = np.zeros((3, *ctx.shape))
    for group in np.unique(picks):
        rows, places = np.nonzero(picks == group)
        product = products.matmul(x[rows], geometry.transposed(w[group], ctx["transB"]))
        sums = products.bounded(product, b and b[group], ctx.precision)
        result[:, rows, places] = sums.value, sums.lower, sums.upper
    return Interval(*result, depth=x.shape[1])


declare("onnx.DeformConv", **geometry.CONVOLUTION_TRAITS)
declare("onnx.GroupedMatMul", index_operand="group_indices", flag_options=("transB",))
