"""Convolutions and matrix products."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx import groups
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.ir import Dim, Dims, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import dims, operand, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import products
from circlecheck.oracle.semantics.windows import Axis

AUTO_PAD = Choice("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def window(sizes: Sequence[int], kernel: Sequence[int], options: Mapping[str, Any]) -> list[Axis]:
    """The window that ``auto_pad``, ``pads``, ``strides`` and ``dilations`` describe."""
    rank, auto_pad = len(sizes), options["auto_pad"]
    strides = options["strides"] or (1,) * rank
    dilations = options["dilations"] or (1,) * rank
    pads = options["pads"] or (0,) * 2 * rank
    require(len(strides) == len(dilations) == rank, f"needs {rank} strides and dilations")
    require(min(*kernel, *strides, *dilations) > 0, "the kernel, strides and dilations must be positive")
    require(len(pads) == 2 * rank and min(pads) >= 0, f"needs {2 * rank} pads, none of them negative")
    require(auto_pad == "NOTSET" or not any(pads), f"cannot have both pads and auto_pad {auto_pad}")
    along = list(map(Axis, sizes, kernel, strides, dilations, pads[:rank], pads[rank:]))
    if not auto_pad.startswith("SAME"):
        return along
    odd_before = auto_pad == "SAME_LOWER"
    return [axis.padded_to(-(-axis.size // axis.stride), odd_before=odd_before) for axis in along]


def _conv_shape(node: Node) -> Shape:
    filters = dims(node, 1)
    require(len(filters) >= 3, f"W must have rank 3 or more, but has shape {shapes.format_shape(filters)}")
    (batch, channels, *sizes), (outputs, width, *kernel) = dims(node, 0, len(filters)), filters
    group = node.options["group"]
    require(group > 0 and (outputs or 0) % group == 0, f"group {group} does not divide {outputs} filters")
    require(width != 0, "W has no channels")
    shapes.merge_dim(channels, width and width * group, "the channels of X and those of W's groups")
    if optional(node, 2):
        outputs = shapes.merge_dim(outputs, dims(node, 2, 1)[0], "the filters and the biases")
    if stated := node.options["kernel_shape"]:
        kernel = list(shapes.merge(tuple(kernel), tuple(stated)) or ())
    along = window([size or 0 for size in sizes], [1 if k is None else k for k in kernel], node.options)
    counts: list[Dim] = []
    for size, taps, axis in zip(sizes, kernel, along, strict=True):
        is_known = size is not None and taps is not None
        require(not is_known or axis.count > 0, f"a window of {axis.span} does not fit a size of {size}")
        counts.append(axis.count if is_known else None)
    return batch, outputs, *counts


@onnx_op(
    "Conv", shape=_conv_shape, options={"auto_pad": AUTO_PAD}, quantized="real", slack=groups.product_slack
)
def conv(ctx: Context, x: Interval, w: Interval, b: Interval | None) -> Interval:
    along = window(x.shape[2:], w.shape[2:], ctx.node.options)
    product = products.convolution(_channels_last(x), _channels_last(w), along)
    sums = products.bounded(product, b, groups.precision(ctx))
    return sums.map(lambda array: np.moveaxis(array, -1, 1))


def _channels_last(x: Interval) -> Interval:
    return x.map(lambda array: np.moveaxis(array, 1, -1))


def _matmul_shape(node: Node) -> Shape:
    a, b = dims(node, 0), dims(node, 1)
    require(a and b, "its operands must not be scalars")
    shapes.merge_dim(a[-1], b[-2] if len(b) > 1 else b[0], "the inner dimensions")
    columns: Dims = b[-1:] if len(b) > 1 else ()
    return *shapes.broadcast(a[:-2], b[:-2]), *a[-2:-1], *columns


@onnx_op("MatMul", shape=_matmul_shape, quantized="real", slack=groups.product_slack)
def matmul(ctx: Context, a: Interval, b: Interval) -> Interval:
    product = products.matmul(a, b)
    if a.is_float:
        return products.bounded(product, None, groups.precision(ctx))
    return products.exact(product, None, ctx.dtype)


def _restated_kernel(node: Node) -> dict[str, Any]:
    shape = operand(node, 1).shape
    if node.options["kernel_shape"] and shape and shapes.is_static(shape):
        return {"kernel_shape": shape[2:]}
    return {}


declare("onnx.Conv onnx.MatMul", mainstream=True)
declare("onnx.Conv", batch_axis=0, redundant_options=("kernel_shape",), refit_options=_restated_kernel)
