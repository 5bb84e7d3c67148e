"""StableHLO's general dot product and convolution."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.dialects.circle import hlo_geometry as geometry
from circlecheck.oracle.dialects.circle.hlo_geometry import Spread
from circlecheck.oracle.dialects.circle.stablehlo_linear import convolution_axes, dot_axes
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.lowerings.stablehlo_movement import permuted, take_padded
from circlecheck.oracle.ir import Node, Tensor


@lowering("STABLEHLO_DOT_GENERAL")
def dot_general(b: Emitter, node: Node, lhs: Tensor, rhs: Tensor) -> str:
    def matrices(x: Tensor, side: str) -> str:
        batching, free, summed = dot_axes(node.options, side, b.rank(x))
        groups = (batching, free, summed) if side == "lhs" else (batching, summed, free)
        value = permuted(b, b.cast(x, b.dtype(node.outputs[0])), sum(groups, ()))
        return b.reshape(value, [math.prod(b.shape(x)[axis] for axis in axes) for axes in groups])

    return b.reshape(b.op("MatMul", matrices(lhs, "lhs"), matrices(rhs, "rhs")), b.shape(node.outputs[0]))


@lowering("STABLEHLO_CONVOLUTION")
def convolution(b: Emitter, node: Node, lhs: Tensor, rhs: Tensor) -> str:
    options, dtype, result = node.options, b.dtype(node.outputs[0]), b.shape(node.outputs[0])
    if not dtype.is_float or len(result) < 3:
        raise NotExportable("Conv takes floats with at least one spatial dimension")
    if 0 in (*result, *b.shape(lhs)):
        return b.const(np.zeros(result), dtype)
    input_axes, kernel_axes, output_axes = convolution_axes(options, len(result))
    shape, taps = (
        [b.shape(lhs)[axis] for axis in input_axes],
        [b.shape(rhs)[axis] for axis in kernel_axes[2:]],
    )
    x, weights = permuted(b, b.cast(lhs, dtype), input_axes), permuted(b, b.cast(rhs, dtype), kernel_axes)
    for axis, flip in enumerate(options["window_reversal"]):
        if flip:
            weights = b.op("Gather", weights, b.ints(range(taps[axis])[::-1]), axis=2 + axis)
    if (groups := options["batch_group_count"]) > 1:
        # Groups of the batch become groups of features.
        split = b.reshape(x, [groups, shape[0] // groups, *shape[1:]])
        shape[:2] = shape[0] // groups, shape[1] * groups
        x = b.reshape(b.transpose(split, [1, 0, *range(2, len(shape) + 1)]), shape)
    windows = geometry.window_axes(options, tuple(shape[2:]), tuple(taps), "lhs_dilation", "rhs_dilation")
    spreads = [Spread(window.before, window.after, window.spacing) for window in windows]
    if any(each.step > 1 or min(each.low, each.high) < 0 for each in spreads):
        sources = list(map(Spread.sources, [Spread(), Spread(), *spreads], shape))
        x, spreads = take_padded(b, x, b.const(0, dtype), shape, sources), [Spread()] * len(taps)
    convolved = b.op(
        "Conv",
        x,
        weights,
        group=groups * options["feature_group_count"],
        strides=[window.stride for window in windows],
        dilations=[window.dilation for window in windows],
        pads=[each.low for each in spreads] + [each.high for each in spreads],
    )
    return permuted(b, convolved, np.argsort(output_axes).tolist())
