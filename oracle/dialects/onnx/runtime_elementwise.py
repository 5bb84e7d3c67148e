"""ONNX Runtime's own activations and normalisations, and two operators that ONNX has dropped."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.dialects.onnx import activations, normalization, pointwise
from circlecheck.oracle.dialects.onnx.arithmetic import total
from circlecheck.oracle.dialects.onnx.pointwise import attribute, elementwise
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, like_first, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import moments


def _with_bias(node: Node) -> Shape:
    if len(node.inputs) > 1 and node.inputs[1] is not None:
        pointwise.require_shape(node, 1, dims(node)[-1:])
    return like_first(node)


@elementwise("com.microsoft.Gelu")
@elementwise("com.microsoft.BiasGelu", shape=_with_bias)
def gelu(ctx: Context, x: Interval, bias: Interval | None = None) -> Interval:
    return activations.gelu(ctx, total(ctx, x, bias) if bias else x, approximate="none")


@elementwise("com.microsoft.FastGelu", shape=_with_bias)
def fast_gelu(ctx: Context, x: Interval, bias: Interval | None) -> Interval:
    """Its definition rounds both constants to six decimals, which moves the gate by up to 4e-7."""
    x = total(ctx, x, bias) if bias else x
    return activations.gelu(ctx, x, approximate="tanh").widened(4e-7 * np.fmin(x.magnitude(), 4))


elementwise("com.microsoft.QuickGelu")(activations.swish)
onnx_op("SimplifiedLayerNormalization", shape=normalization.layer_shapes)(normalization.root_mean_square)


def _skip_shapes(node: Node) -> list[Shape]:
    shape = dims(node)
    require(len(shape) in (2, 3), f"needs rank 2 or 3, but has shape {shapes.format_shape(shape)}")
    pointwise.require_broadcast_to(node, 1, shape)
    for index in (2, 3, 4):
        pointwise.require_shape(node, index, shape[-1:])
    statistics = (*shape[:-1], 1)
    return pointwise.wanted_shapes(node, [shape, statistics, statistics, shape])


@onnx_op("com.microsoft.SkipLayerNormalization", shape=_skip_shapes)
def skip_layer(
    ctx: Context,
    x: Interval,
    skip: Interval,
    scale: Interval,
    shift: Interval | None,
    bias: Interval | None,
    *,
    epsilon: float,
) -> list[Interval]:
    summed = total(ctx, *filter(None, (x, skip, bias)))
    results = normalization.layer_in(ctx, summed, scale, shift, -1, epsilon, DType.FLOAT32)
    return [*results, summed][: len(ctx.node.outputs)]


@onnx_op("com.microsoft.SkipSimplifiedLayerNormalization", shape=_skip_shapes)
def skip_root_mean_square(
    ctx: Context, x: Interval, skip: Interval, scale: Interval, bias: Interval | None, *, epsilon: float
) -> list[Interval]:
    """It has an output for a mean that it never takes."""
    summed = total(ctx, *filter(None, (x, skip, bias)))
    result, factor = normalization.root_mean_square_in(ctx, summed, scale, -1, epsilon, DType.FLOAT32)
    return [result, Interval.anything(factor.shape, DType.FLOAT32), factor, summed][: len(ctx.node.outputs)]


@elementwise("Affine")
def affine(ctx: Context, x: Interval, *, alpha: float, beta: float) -> Interval:
    return moments.affine(x, None, attribute(ctx, alpha), attribute(ctx, beta), ctx.precision)


def _image_shape(node: Node) -> Shape:
    shape = dims(node, 0, 4)
    shapes.merge_dim(shape[1], len(node.options["bias"] or ()), "the numbers of channels and biases")
    return shape


@onnx_op("ImageScaler", shape=_image_shape)
def image_scaler(ctx: Context, x: Interval, *, scale: float, bias: tuple[float, ...] | None) -> Interval:
    shift = attribute(ctx, np.reshape(np.array(bias or (), np.float32), (-1, 1, 1)))
    return moments.affine(x, None, attribute(ctx, scale), shift, ctx.precision)


declare("onnx.SimplifiedLayerNormalization", axis_options=("axis",))
declare(
    "com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization",
    helper_group="com.microsoft.SkipLayerNormalization",
)
