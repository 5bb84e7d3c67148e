"""Convolutions and their transposes, in two and three dimensions."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle.dialects.circle import bit_exact, windows
from circlecheck.oracle.dialects.circle.options import ACTIVATION, PADDING
from circlecheck.oracle.dialects.circle.weighted import input_type, output_channels, weighted
from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Dim, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import Op, ShapeRule, define
from circlecheck.oracle.ops.rules import dims, require, values
from circlecheck.oracle.semantics import products
from circlecheck.oracle.semantics.products import Product

_STRIDED = {"padding": PADDING, "stride_w": 1, "stride_h": 1, "activation": ACTIVATION}
_DILATED = {**_STRIDED, "dilation_w_factor": 1, "dilation_h_factor": 1}
_SPATIAL = {**_DILATED, "stride_d": 1, "dilation_d_factor": 1}
#: Float32, the schema's zero, means that the type is not stated.
_BIAS_TYPE = {"quantized_bias_type": DType.FLOAT32}


def _quotient(whole: Dim, part: Dim, what: str) -> Dim:
    if whole is None or part is None:
        return None
    if whole % part if part else whole:
        raise RuleViolation(f"{what}, but {whole} is not a multiple of {part}")
    return whole // part if part else 1


def _conv_shape(node: Node) -> Shape:
    x, weights = dims(node, 0, 4), dims(node, 1, 4)
    groups = _quotient(x[3], weights[3], "the input's channels must be whole groups of the filter's")
    require(groups != 0, "the input has no channels, but the filter has")
    _quotient(weights[0], groups, "each group must have as many filters")
    return x[0], *windows.output_sizes(node.options, x[1:3], weights[1:3]), output_channels(node, weights[0])


def _depthwise_shape(node: Node) -> Shape:
    x, weights = dims(node, 0, 4), dims(node, 1, 4)
    require(weights[0] in (1, None), "the filter's first dimension must be 1")
    _quotient(weights[3], x[3], "each input channel must have as many filters")
    return x[0], *windows.output_sizes(node.options, x[1:3], weights[1:3]), output_channels(node, weights[3])


def _conv_3d_shape(node: Node) -> Shape:
    x, weights = dims(node, 0, 5), dims(node, 1, 5)
    shapes.merge_dim(x[4], weights[3], "the input's and the filter's channels")
    return x[0], *windows.output_sizes(node.options, x[1:4], weights[:3]), output_channels(node, weights[4])


def _transposed_shape(node: Node) -> Shape:
    rank = 4 if node.op == "TRANSPOSE_CONV" else 5
    x, weights = dims(node, 2, rank), dims(node, 1, rank)
    channels, kernel = (weights[0], weights[1:3]) if rank == 4 else (weights[3], weights[:3])
    shapes.merge_dim(x[-1], weights[-1], "the input's and the filter's channels")
    shapes.merge_dim(dims(node, 0, 1)[0], rank, "the length of output_shape and the input's rank")
    wanted = values(node, 0) or [None] * rank
    require(all(size is None or size >= 0 for size in wanted), "output_shape must not be negative")
    forward = windows.output_sizes(node.options, tuple(wanted[1:-1]), kernel)
    if rank == 5:
        # TRANSPOSE_CONV has no such check: it crops or extends its result to any size.
        for size, needed in zip(x[1:-1], forward, strict=True):
            shapes.merge_dim(size, needed, "the input's sizes and those that output_shape convolves to")
    return (
        shapes.merge_dim(x[0], wanted[0], "the batches of the input and of output_shape"),
        *wanted[1:-1],
        shapes.merge_dim(
            output_channels(node, channels), wanted[-1], "the filter's and the output's channels"
        ),
    )


def _forward(name: str, shape: ShapeRule, table: str, options: dict[str, object], **record: Any) -> Op:
    return define(
        name, "input filter bias?", dtype=input_type, shape=shape, table=table, options=options, **record
    )


def _transposed(name: str, table: str, options: dict[str, object], **record: Any) -> Op:
    return define(
        name,
        "output_shape filter input bias?",
        dtype=input_type,
        shape=_transposed_shape,
        table=table,
        options=options,
        structural="output_shape",
        integers="output_shape",
        lead="input",
        **record,
    )


@weighted(
    _forward("CONV_2D", _conv_shape, "Conv2DOptions", _DILATED | _BIAS_TYPE, bit_exact=bit_exact.WEIGHTED),
    channel_axis=0,
)
def conv_2d(ctx: Context, x: Interval, weights: Interval) -> Product:
    return products.convolution(
        x, weights, windows.axes(ctx.node.options, x.shape[1:-1], weights.shape[1:-1])
    )


# The shapes say what the multiplier is; kernels have ignored the option since TensorFlow 2.1.
@weighted(
    _forward(
        "DEPTHWISE_CONV_2D",
        _depthwise_shape,
        "DepthwiseConv2DOptions",
        _DILATED | {"depth_multiplier": 1},
        bit_exact=bit_exact.WEIGHTED,
    ),
    channel_axis=3,
)
def depthwise_conv_2d(ctx: Context, x: Interval, weights: Interval) -> Product:
    along = windows.axes(ctx.node.options, x.shape[1:-1], weights.shape[1:-1])
    return products.depthwise_convolution(x, weights, along)


@weighted(_forward("CONV_3D", _conv_3d_shape, "Conv3DOptions", _SPATIAL), channel_axis=4)
def conv_3d(ctx: Context, x: Interval, weights: Interval) -> Product:
    return conv_2d(ctx, x, weights.map(lambda array: array.transpose(4, 0, 1, 2, 3)))


@weighted(
    _transposed(
        "TRANSPOSE_CONV", "TransposeConvOptions", _STRIDED | _BIAS_TYPE, bit_exact=bit_exact.WEIGHTED
    ),
    channel_axis=0,
)
def transpose_conv(ctx: Context, x: Interval, weights: Interval) -> Product:
    wanted = ctx.operands[0]
    assert wanted is not None
    along = windows.axes(ctx.node.options, wanted.value[1:-1].tolist(), weights.shape[1:-1])
    return products.transposed_convolution(x, weights, along)


@weighted(_transposed("CONV_3D_TRANSPOSE", "Conv3DOptions", _SPATIAL), channel_axis=3)
def conv_3d_transpose(ctx: Context, x: Interval, weights: Interval) -> Product:
    return transpose_conv(ctx, x, weights.map(lambda array: array.transpose(3, 0, 1, 2, 4)))
