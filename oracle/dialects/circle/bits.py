"""Operators on the bits of a value."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, integers
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import INTEGERS, broadcast_all, dims, operand, require, same


def bitwise(function: Callable[[Array, Array], Array], x: Interval, y: Interval) -> Interval:
    return Interval(function(x.value, y.value)).undetermined_where(integers.inexact(x, y))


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
    # A NaN has many patterns, and a computed zero two.
    open_bits = x.lower != x.upper
    if source.is_complex:
        open_bits = open_bits | (x.value.real == 0) | (x.value.imag == 0)
    elif source.is_float and not x.given:
        open_bits = open_bits | (x.value == 0)
    stored = x.value.astype(source.numpy).ravel().view(np.uint8)
    open_bytes = np.repeat(open_bits, source.bits // 8)
    if target is DType.BOOL:
        open_bytes, stored = open_bytes | (stored > 1), np.minimum(stored, 1)
    result = Interval.of(stored.view(target.numpy).reshape(ctx.shape), target)
    return result.undetermined_where(open_bytes.reshape(*ctx.shape, target.bits // 8).any(-1))
