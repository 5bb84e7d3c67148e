"""Conversions between element types."""

from __future__ import annotations

from circlecheck.oracle.dialects.onnx import types
from circlecheck.oracle.dialects.onnx.pointwise import elementwise
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node
from circlecheck.oracle.numerics import Interval, casts
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import like_first, operand, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import bits


def _target(node: Node) -> DType:
    return types.DTYPES.get(node.options["to"], DType.DYNAMIC)


def _source(ctx: Context) -> DType:
    source = operand(ctx.node, 0).dtype
    if not (source.is_numeric and ctx.dtype.is_numeric):
        raise NotEvaluable("no reference for casts of text, or of floats of 8 bits or fewer")
    return source


@elementwise("Cast", since=6, dtype=_target)
def cast(ctx: Context, x: Interval) -> Interval:
    """Integers wrap. A float that an integer type cannot hold is undetermined."""
    source = _source(ctx)
    if source.is_integer and ctx.dtype.is_integer:
        return bits.wrap(x, ctx.dtype)
    return casts.cast(x, source, ctx.dtype, ctx.precision)


@onnx_op("CastLike", dtype=lambda node: operand(node, 1).dtype, shape=like_first)
def cast_like(ctx: Context, x: Interval, like: Interval) -> Interval:
    return cast(ctx, x)


def _same_width(node: Node) -> DType:
    source, target = operand(node, 0).dtype, _target(node)
    if source.bits and target.bits:
        require(source.bits == target.bits, f"cannot read the bits of {source} as {target}")
    return target


@elementwise("BitCast", dtype=_same_width)
def bit_cast(ctx: Context, x: Interval) -> Interval:
    source = _source(ctx)
    if source.is_integer and ctx.dtype.is_integer:
        return bits.wrap(x, ctx.dtype)
    return bits.reinterpret(x, source, ctx.dtype, x.shape)


declare("onnx.Cast", mainstream=True)
declare("onnx.Cast onnx.CastLike", is_conversion=True, kernel_group="onnx.Cast", helper_group="onnx.Cast")
declare("onnx.BitCast", jumps=True)
