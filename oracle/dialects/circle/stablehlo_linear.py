"""StableHLO's general dot product and convolution."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle import hlo_geometry as geometry
from circlecheck.oracle.dialects.circle.hlo_geometry import Ints, distinct_axes, per_axis, without
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import define, is_quantized
from circlecheck.oracle.ops.rules import REALS, agreed, dims, operand, require
from circlecheck.oracle.semantics import products
from circlecheck.oracle.semantics.products import Product


def _result_dtype(node: Node) -> DType:
    """The operands' type, or a wider one of its kind if the result is declared so."""
    hybrid = operand(node, 0).dtype.is_float and is_quantized(operand(node, 1))
    given, wanted = agreed(node, [0] if hybrid else [0, 1], REALS), node.outputs[0].dtype
    widens = wanted in REALS and wanted.is_float == given.is_float and wanted.bits > given.bits > 0
    return wanted if widens else given


def _evaluated(ctx: Context, product: Product) -> Interval:
    if not product.x.is_float:
        return products.exact(product, None, ctx.dtype)
    # With a wider result, the products may still be rounded in the operands' type.
    source = operand(ctx.node, 0).dtype
    narrow = source.is_float and source is not ctx.dtype
    return products.bounded(
        product, None, ctx.machine.settings.precision_of(source) if narrow else ctx.precision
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

    product = products.matmul(
        as_matrices(lhs, "lhs"), as_matrices(rhs, "rhs").map(lambda array: array.swapaxes(1, 2))
    )
    return _evaluated(ctx, product).map(lambda array: array.reshape(ctx.shape))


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
    along = geometry.window_axes(options, tuple(space), tuple(taps), "lhs_dilation", "rhs_dilation")
    counts = map(geometry.window_count, along, space, taps)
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
def convolution(
    ctx: Context, lhs: Interval, rhs: Interval, *, window_reversal: Ints, batch_group_count: int
) -> Interval:
    input_axes, kernel_axes, output_axes = (
        (first, *space, features)
        for first, features, *space in convolution_axes(ctx.node.options, len(lhs.shape))
    )
    flipped = tuple(1 + axis for axis, flip in enumerate(window_reversal) if flip)
    filters = rhs.map(lambda array: np.flip(array.transpose(kernel_axes), flipped))
    # Groups of the batch become groups of features.
    x = lhs.map(lambda array: np.concatenate(np.split(array.transpose(input_axes), batch_group_count), -1))
    along = geometry.window_axes(
        ctx.node.options, x.shape[1:-1], filters.shape[1:-1], "lhs_dilation", "rhs_dilation"
    )
    result = _evaluated(ctx, products.convolution(x, filters, along))
    return result.map(lambda array: array.transpose(np.argsort(output_axes)))
