"""Comparisons, truth values, selection and bits."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.dialects.onnx.pointwise import elementwise
from circlecheck.oracle.ir import Array, Node, Shape
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import broadcast_all, operand, require
from circlecheck.oracle.ops.traits import Range, declare
from circlecheck.oracle.semantics import comparisons
from circlecheck.oracle.semantics.bits import bitwise

_FUNCTIONS: dict[str, Callable[..., Interval]] = {
    "Equal": comparisons.equal,
    "Less": comparisons.less,
    "LessOrEqual": comparisons.less_equal,
    "Greater": lambda a, b: comparisons.less(b, a),
    "GreaterOrEqual": lambda a, b: comparisons.less_equal(b, a),
    "Not": comparisons.logical_not,
    "And": lambda a, b: Interval.combine(np.logical_and, a, b),
    "Or": lambda a, b: Interval.combine(np.logical_or, a, b),
    "Xor": lambda a, b: bitwise(np.logical_xor, a, b),
    "BitwiseNot": lambda x: bitwise(np.invert, x),
    "BitwiseAnd": lambda a, b: bitwise(np.bitwise_and, a, b),
    "BitwiseOr": lambda a, b: bitwise(np.bitwise_or, a, b),
    "BitwiseXor": lambda a, b: bitwise(np.bitwise_xor, a, b),
}


def _define(op_type: str, function: Callable[..., Interval]) -> None:
    elementwise(op_type)(lambda ctx, *operands: function(*operands))


for _op_type, _function in _FUNCTIONS.items():
    _define(_op_type, _function)


@elementwise("Where", quantized="real", lead="X")
def where(ctx: Context, condition: Interval, x: Interval, y: Interval) -> Interval:
    return comparisons.select(condition, x, y)


@elementwise("IsNaN")
def is_nan(ctx: Context, x: Interval) -> Interval:
    return Interval(np.isnan(x.value)).undetermined_where(x.unknown())


@elementwise("IsInf")
def is_infinite(ctx: Context, x: Interval, *, detect_negative: int, detect_positive: int) -> Interval:
    def detected(array: Array) -> Array:
        return (np.isneginf(array) & bool(detect_negative)) | (np.isposinf(array) & bool(detect_positive))

    is_open = (detected(x.lower) | detected(x.upper)) & (x.lower != x.upper)
    return Interval(detected(x.value)).undetermined_where(is_open)


def _shift_shape(node: Node) -> Shape:
    require(node.options["direction"] in ("LEFT", "RIGHT"), "direction must be LEFT or RIGHT")
    return broadcast_all(node)


@elementwise("BitShift", shape=_shift_shape)
def shift_within_width(ctx: Context, x: Interval, y: Interval, *, direction: str) -> Interval:
    """Nothing says what a shift by the whole width gives."""
    return shift(ctx, x, y, direction=direction).undetermined_where(y.value >= ctx.dtype.bits)


@elementwise("BitShift", since=28, shape=_shift_shape)
def shift(ctx: Context, x: Interval, y: Interval, *, direction: str) -> Interval:
    """A negative shift, or one by the whole width, leaves only the sign; NumPy's do the same."""
    return bitwise(np.left_shift if direction == "LEFT" else np.right_shift, x, y)


def _switch_value(node: Node) -> dict[int, Range]:
    """A lone integer that is compared with a constant, such as a sample rate, is mostly meant to equal it."""
    x, y = operand(node, 0), operand(node, 1)
    if x.shape not in ((), (1,)) or not x.dtype.is_integer or y.data is None or y.data.size != 1:
        return {}
    return {0: Range(y.data.item(), y.data.item())}


declare("onnx.Equal", domain=_switch_value)
declare("onnx.Equal onnx.Where", mainstream=True)
declare("onnx.Less onnx.Greater", kernel_group="onnx.Less")
declare("onnx.LessOrEqual onnx.GreaterOrEqual", kernel_group="onnx.LessOrEqual")
declare("onnx.Equal onnx.Less onnx.Greater onnx.LessOrEqual onnx.GreaterOrEqual", helper_group="onnx.Equal")
declare("onnx.BitwiseAnd onnx.BitwiseOr onnx.BitwiseXor", helper_group="onnx.BitwiseAnd")
declare("onnx.BitShift", domain=lambda node: {1: Range(0, node.outputs[0].dtype.bits - 1)})
