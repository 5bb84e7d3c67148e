"""Operators that put windows back into an image."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from circlecheck.oracle.dialects.onnx.products import window
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Dim, Dims, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import divided, vector
from circlecheck.oracle.ops.rules import dims, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import creation, indexing, scattering
from circlecheck.oracle.semantics.windows import Axis, Window


def _axes(node: Node, sizes: Sequence[Dim], kernel: Sequence[Dim]) -> list[Axis]:
    options = {"auto_pad": "NOTSET", "dilations": None, **node.options}
    return window([size or 0 for size in sizes], [1 if taps is None else taps for taps in kernel], options)


def _least_image(node: Node) -> Dims:
    """The smallest shape that pools to that of the first operand."""
    kernel = node.options["kernel_shape"]
    require(kernel, "kernel_shape is empty")
    old = dims(node, 0, len(kernel) + 2)
    shapes.merge(old, dims(node, 1, len(old)))
    along = _axes(node, old[2:], kernel)
    sizes = [(each.size - 1) * each.stride + each.span - each.before - each.after for each in along]
    return *old[:2], *(count and size for count, size in zip(old[2:], sizes, strict=True))


def _unpooled(node: Node) -> Shape:
    least = _least_image(node)
    return tuple(vector(node, 2, len(least), least=0)) if optional(node, 2) else least


def _written(ctx: Context, x: Interval, indices: Interval, shape: Sequence[int]) -> Interval:
    """Zeros, with each value at its flat index. Overlapping windows name an element several times."""
    places, doubtful = indexing.trusted(indices.map(np.ravel), math.prod(shape), ctx.undefined)
    if doubtful is not None:
        return Interval.anything(shape, ctx.dtype)
    touched, first, ids = np.unique(places, return_index=True, return_inverse=True)

    def write(values: Array) -> Array:
        image = np.zeros(shape)
        image.flat[touched] = values
        return image

    return scattering.any_of(x.map(np.ravel), ids, first).map(write)


@onnx_op("MaxUnpool", shape=_unpooled, structural="output_shape", integers="I")
def max_unpool(ctx: Context, x: Interval, indices: Interval, shape: Interval | None) -> Interval:
    result = _written(ctx, x, indices, ctx.shape)
    least = [size or 0 for size in _least_image(ctx.concrete)]
    room = [(0, size - inner) for size, inner in zip(ctx.shape, least, strict=True)]
    is_larger = min(after for _, after in room) >= 0 and tuple(least) != ctx.shape
    if not is_larger or indices.upper.max(initial=0) >= math.prod(least):
        return result
    # Whether indices count in the stated shape, or in the least one, which is then padded, is disputed.
    return result.hull(creation.padded(_written(ctx, x, indices, least), room, Interval(0.0)))


def _image_shape(node: Node) -> Shape:
    batch, columns, blocks = dims(node, 0, 3)
    sizes = vector(node, 1, least=1)
    block = vector(node, 2, len(sizes), least=1)
    require(sizes, "image_shape is empty")
    along = _axes(node, sizes, block)
    if None not in (*sizes, *block):
        shapes.merge_dim(
            blocks, math.prod(axis.count for axis in along), "the blocks given and those that fit"
        )
    return batch, divided(columns, shapes.element_count(block), "dimension 1"), *sizes


@onnx_op("Col2Im", shape=_image_shape, structural="image_shape block_shape")
def col2im(ctx: Context, x: Interval, image_shape: Interval, block_shape: Interval) -> Interval:
    if ctx.dtype.is_complex or not ctx.dtype.is_numeric:
        raise NotEvaluable(f"no reference for sums of {ctx.dtype}")
    batch, channels, *sizes = ctx.shape
    taps, pixels = Window(_axes(ctx.node, sizes, block_shape.value.tolist())), math.prod(sizes)
    # The padding is one more pixel.
    targets = taps.patches(np.arange(pixels).reshape(sizes), pixels).reshape(-1, taps.taps).T.ravel()
    rows = x.map(lambda array: array.reshape(batch * channels, targets.size).T)[targets < pixels]
    summed = indexing.segment_sum(rows, targets[targets < pixels], pixels, ctx.dtype, ctx.precision)
    return summed.map(lambda array: array.T.reshape(ctx.shape))


declare("onnx.MaxUnpool onnx.Col2Im", batch_axis=0)
declare("onnx.MaxUnpool", index_operand="I", shape_operand="output_shape")
