"""StableHLO's general dot product and convolution."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle import hlo_geometry as geometry
from circlecheck.oracle.dialects.circle.hlo_geometry import Ints, Window, distinct_axes, per_axis, without
from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, integers, sums
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import define, is_quantized
from circlecheck.oracle.ops.rules import REALS, agreed, dims, operand, require


def _result_dtype(node: Node) -> DType:
    """The operands' type, or a wider one of its kind if the result is declared so."""
    hybrid = operand(node, 0).dtype.is_float and is_quantized(operand(node, 1))
    given, wanted = agreed(node, [0] if hybrid else [0, 1], REALS), node.outputs[0].dtype
    widens = wanted in REALS and wanted.is_float == given.is_float and wanted.bits > given.bits > 0
    return wanted if widens else given


def _products(
    ctx: Context, function: Callable[[Array, Array], Array], x: Interval, y: Interval, terms: int
) -> Interval:
    if not x.is_float:
        return integers.exactly(function, ctx.dtype, x, y)
    # With a wider result, the products may still be rounded in the operands' type.
    source = operand(ctx.node, 0).dtype
    narrow = source.is_float and source is not ctx.dtype
    return sums.bilinear(
        function, x, y, None, terms, ctx.machine.settings.precision_of(source) if narrow else ctx.precision
    )


def dot_axes(options: Mapping[str, Any], side: str, rank: int) -> tuple[Ints, Ints, Ints]:
    """One operand's batching, free and contracting axes."""
    batching, contracting = options[f"{side}_batching_dimensions"], options[f"{side}_contracting_dimensions"]
    distinct_axes(batching + contracting, rank, f"the batching and contracting dimensions of {side}")
    return batching, without(range(rank), batching + contracting), contracting


def _dot_shape(node: Node) -> Shape:
    left, right = (
        [tuple(shape[axis] for axis in axes) for axes in dot_axes(node.options, side, len(shape))]
        for side, shape in (("lhs", dims(node, 0)), ("rhs", dims(node, 1)))
    )
    shapes.merge(left[2], right[2])
    return (*(shapes.merge(left[0], right[0]) or ()), *left[1], *right[1])


@define(
    "STABLEHLO_DOT_GENERAL",
    "lhs rhs",
    dtype=_result_dtype,
    shape=_dot_shape,
    table="StablehloDotGeneralOptions",
    options={
        "lhs_batching_dimensions": (),
        "rhs_batching_dimensions": (),
        "lhs_contracting_dimensions": (),
        "rhs_contracting_dimensions": (),
        "precision_config": (),
    },
)
def dot_general(ctx: Context, lhs: Interval, rhs: Interval) -> Interval:
    def as_matrices(x: Interval, side: str) -> Interval:
        groups = dot_axes(ctx.node.options, side, len(x.shape))
        shape = [math.prod(x.shape[axis] for axis in axes) for axes in groups]
        return x.map(lambda array: array.transpose(sum(groups, ())).reshape(shape))

    lhs, rhs = as_matrices(lhs, "lhs"), as_matrices(rhs, "rhs")
    return _products(ctx, lambda a, b: (a @ b.transpose(0, 2, 1)).reshape(ctx.shape), lhs, rhs, lhs.shape[2])


def convolution_axes(options: Mapping[str, Any], rank: int) -> list[Ints]:
    """The axes of the input, the kernel and the output, each as ONNX orders them: NCHW, OIHW, NCHW."""
    leading = {
        "input": ("batch", "feature"),
        "kernel": ("output_feature", "input_feature"),
        "output": ("batch", "feature"),
    }
    return [
        distinct_axes(
            (
                *(options[f"{part}_{name}_dimension"] for name in names),
                *per_axis(options, f"{part}_spatial_dimensions", rank - 2),
            ),
            rank,
            f"the {part} dimensions",
        )
        for part, names in leading.items()
    ]


def _convolution_shape(node: Node) -> Shape:
    options = node.options
    rank = len(options["input_spatial_dimensions"]) + 2
    input_axes, kernel_axes, output_axes = convolution_axes(options, rank)
    batch, features, *space = (dims(node, 0, rank)[axis] for axis in input_axes)
    filters, depth, *taps = (dims(node, 1, rank)[axis] for axis in kernel_axes)
    by_feature, by_batch = options["feature_group_count"], options["batch_group_count"]
    require(min(by_feature, by_batch) == 1, "of the two group counts, one must be 1 and the other positive")
    shapes.merge_dim(features, depth and depth * by_feature, "the input's features and those of all groups")
    require(
        (filters or 0) % (by_feature * by_batch) == 0 and (batch or 0) % by_batch == 0,
        "the group count must divide the output features, and the batch if it groups that",
    )
    per_axis(options, "window_reversal", rank - 2, 0)
    windows = geometry.windows_of(
        options, [1 if size is None else size for size in taps], "lhs_dilation", "rhs_dilation"
    )
    counts = [
        window.count(None if size is None else dim)
        for window, size, dim in zip(windows, taps, space, strict=True)
    ]
    result = dict(zip(output_axes, (batch and batch // by_batch, filters, *counts), strict=True))
    return tuple(result[axis] for axis in range(rank))


@define(
    "STABLEHLO_CONVOLUTION",
    "lhs rhs",
    dtype=_result_dtype,
    shape=_convolution_shape,
    table="StablehloConvolutionOptions",
    options={
        "window_strides": (),
        "padding": (),
        "lhs_dilation": (),
        "rhs_dilation": (),
        "window_reversal": (),
        "input_batch_dimension": 0,
        "input_feature_dimension": 0,
        "input_spatial_dimensions": (),
        "kernel_input_feature_dimension": 0,
        "kernel_output_feature_dimension": 0,
        "kernel_spatial_dimensions": (),
        "output_batch_dimension": 0,
        "output_feature_dimension": 0,
        "output_spatial_dimensions": (),
        "feature_group_count": 1,
        "batch_group_count": 1,
        "precision_config": (),
    },
)
def convolution(ctx: Context, lhs: Interval, rhs: Interval) -> Interval:
    options, rank = ctx.node.options, len(lhs.shape)
    input_axes, kernel_axes, output_axes = convolution_axes(options, rank)
    filters, depth, *sizes = (rhs.shape[axis] for axis in kernel_axes)
    windows: list[Window] = geometry.windows_of(options, sizes, "lhs_dilation", "rhs_dilation")
    flipped = tuple(2 + axis for axis, flip in enumerate(ctx["window_reversal"]) if flip)
    by_feature, by_batch = ctx["feature_group_count"], ctx["batch_group_count"]
    batch, _, *counts = (ctx.shape[axis] for axis in output_axes)
    groups, taps = by_feature * by_batch, math.prod(sizes)

    def convolve(x: Array, kernel: Array) -> Array:
        patches = geometry.slide(x.transpose(*input_axes[2:], *input_axes[:2]), 0, windows)
        patches = patches.reshape(math.prod(counts), taps, by_batch, batch, by_feature, depth)
        rows = patches.transpose(2, 4, 3, 0, 5, 1).reshape(groups, batch * math.prod(counts), depth * taps)
        weights = np.flip(kernel.transpose(kernel_axes), flipped).reshape(
            groups, filters // groups, depth * taps
        )
        result = (weights @ rows.transpose(0, 2, 1)).reshape(filters, batch, *counts)
        return result.swapaxes(0, 1).transpose(np.argsort(output_axes))

    return _products(ctx, convolve, lhs, rhs, depth * taps)
