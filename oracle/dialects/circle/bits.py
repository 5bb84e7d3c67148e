"""Operators on the bits of a value."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import INTEGERS, broadcast_all, dims, operand, require, same
from circlecheck.oracle.semantics.bits import bitwise, reinterpret


@define(
    "BITWISE_XOR",
    "x y",
    dtype=same(allow=INTEGERS),
    shape=broadcast_all,
    table="BitwiseXorOptions",
    quantized="stored",
)
def bitwise_xor(ctx: Context, x: Interval, y: Interval) -> Interval:
    return bitwise(np.bitwise_xor, x, y)


@define(
    "RIGHT_SHIFT",
    "x y",
    dtype=same(allow=INTEGERS),
    shape=broadcast_all,
    table="RightShiftOptions",
    quantized="stored",
)
def right_shift(ctx: Context, x: Interval, y: Interval) -> Interval:
    # TensorFlow leaves a negative shift, or one by the whole width, to the implementation.
    return bitwise(np.right_shift, x, y).undetermined_where((y.value < 0) | (y.value >= ctx.dtype.bits))


def _cast_dtype(node: Node) -> DType:
    source, target = operand(node, 0).dtype, node.outputs[0].dtype
    for dtype in (source, target):
        require(dtype.bits >= 8 or dtype is DType.DYNAMIC, f"cannot read the bits of {source} as {target}")
    return target


def _cast_shape(node: Node) -> Shape:
    source, target, shape = operand(node, 0).dtype, node.outputs[0].dtype, dims(node)
    if not source.bits or not target.bits:
        return None
    if source.bits >= target.bits:
        return shape if source.bits == target.bits else (*shape, source.bits // target.bits)
    parts = target.bits // source.bits
    require(
        shape and shape[-1] in (None, parts),
        f"{source} to {target} needs a last dimension of {parts}, not shape {shapes.format_shape(shape)}",
    )
    return shape[:-1]


@define("BITCAST", "input", dtype=_cast_dtype, shape=_cast_shape, table="BitcastOptions", quantized="stored")
def bitcast(ctx: Context, x: Interval) -> Interval:
    source, target = operand(ctx.node, 0).dtype, ctx.dtype
    if not (source.bits and target.bits):
        raise NotEvaluable("a type is not known")
    return reinterpret(x, source, target, ctx.shape)
