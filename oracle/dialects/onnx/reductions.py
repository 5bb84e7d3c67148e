"""Reductions over axes, and running sums and products."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx import groups, pointwise
from circlecheck.oracle.dialects.onnx.records import full_name, onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, casts
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, like_first, optional, values
from circlecheck.oracle.ops.traits import POSITIVE, declare
from circlecheck.oracle.semantics import elementary, reductions

Axes = tuple[int, ...]
Reduction = Callable[[Context, Interval, Axes, bool], Interval]


def reduced_axes(node: Node, listed: Sequence[int] | None, rank: int) -> Axes:
    """The axes that a list stands for. An empty one means all, unless the node says none."""
    if not listed:
        return () if node.options.get("noop_with_empty_axes") else tuple(range(rank))
    return tuple(sorted({shapes.normalize_axis(axis, rank) for axis in listed}))


def _shape(node: Node) -> Shape:
    shape, keep, axes = dims(node), node.options["keepdims"], optional(node, 1)
    listed = node.options.get("axes")
    if axes is not None and axes.shape != (0,):
        listed = values(node, 1)
        if listed is None:
            return tuple(1 if size == 1 else None for size in shape) if keep else None
    reduced = reduced_axes(node, listed, len(shape))
    if keep:
        return tuple(1 if axis in reduced else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in reduced)


def _reduction(op_type: str, **fields: Any) -> Callable[[Reduction], Reduction]:
    """Define an operator whose axes are an attribute in early versions, and an operand in later ones."""

    def register(reduce: Reduction) -> Reduction:
        @onnx_op(op_type, shape=_shape, structural="axes", **fields)
        def reference(ctx: Context, x: Interval, axes: Interval | None = None, *, keepdims: int) -> Interval:
            listed = axes.value.ravel().tolist() if axes else ctx.node.options.get("axes")
            return reduce(ctx, x, reduced_axes(ctx.node, listed, len(x.shape)), bool(keepdims))

        declare(
            full_name("", op_type),
            axis_operand="axes",
            flag_options=("noop_with_empty_axes",),
            helper_group="onnx.ReduceSum",
        )
        return reduce

    return register


@_reduction("ReduceSum", quantized="real")
def total(ctx: Context, x: Interval, axes: Axes, keep: bool) -> Interval:
    return reductions.total(x, axes, keep, ctx.dtype, groups.precision(ctx))


@_reduction("ReduceMean", quantized="real")
def mean(ctx: Context, x: Interval, axes: Axes, keep: bool) -> Interval:
    return reductions.mean(x, axes, keep, ctx.dtype, groups.precision(ctx), ctx.undefined)


@_reduction("ReduceProd")
def product(ctx: Context, x: Interval, axes: Axes, keep: bool) -> Interval:
    return reductions.product(x, axes, keep, ctx.dtype, ctx.precision)


@_reduction("ReduceMax", quantized="real")
def greatest(ctx: Context, x: Interval, axes: Axes, keep: bool) -> Interval:
    if x.is_float and not reductions.count(x, axes):
        return arithmetic.constant(np.full(ctx.shape, -math.inf))
    return reductions.extreme(np.maximum, x, axes, keep, ctx.dtype)


@_reduction("ReduceMin", quantized="real")
def least(ctx: Context, x: Interval, axes: Axes, keep: bool) -> Interval:
    if x.is_float and not reductions.count(x, axes):
        return arithmetic.constant(np.full(ctx.shape, math.inf))
    return reductions.extreme(np.minimum, x, axes, keep, ctx.dtype)


@_reduction("ReduceL1")
def sum_of_magnitudes(ctx: Context, x: Interval, axes: Axes, keep: bool) -> Interval:
    return total(ctx, elementary.absolute(x, ctx.dtype), axes, keep)


@_reduction("ReduceSumSquare")
def sum_of_squares(ctx: Context, x: Interval, axes: Axes, keep: bool) -> Interval:
    return total(ctx, elementary.square(x, ctx.dtype, ctx.precision), axes, keep)


@_reduction("ReduceL2")
def length(ctx: Context, x: Interval, axes: Axes, keep: bool) -> Interval:
    """That of integers is rounded down."""
    squares = sum_of_squares(ctx, x, axes, keep)
    if x.is_float:
        return elementary.sqrt(arithmetic.within(squares, 0.0, math.inf), ctx.precision)
    root = elementary.sqrt(casts.cast(squares, ctx.dtype, DType.FLOAT32, FLOAT32), FLOAT32)
    truncated = casts.cast(root, DType.FLOAT32, ctx.dtype, FLOAT32)
    return truncated.undetermined_where(squares.unknown())


def _floats(x: Interval) -> Interval:
    if not x.is_float:
        raise NotEvaluable("nothing says how logarithms of integers round, and opset 28 drops them")
    return x


@_reduction("ReduceLogSum")
def log_of_sum(ctx: Context, x: Interval, axes: Axes, keep: bool) -> Interval:
    return elementary.log(total(ctx, _floats(x), axes, keep), ctx.precision)


@_reduction("ReduceLogSumExp")
def log_sum_exp(ctx: Context, x: Interval, axes: Axes, keep: bool) -> Interval:
    return reductions.log_sum_exp(_floats(x), axes, keep, ctx.precision)


def _running_shape(node: Node) -> Shape:
    pointwise.require_one_value(node, 1)
    for axis in values(node, 1) or ():
        shapes.normalize_axis(axis, len(dims(node)))
    return like_first(node)


@onnx_op("CumSum", shape=_running_shape, structural="axis")
def running_sum(ctx: Context, x: Interval, axis: Interval, *, exclusive: int, reverse: int) -> Interval:
    return reductions.running_sum(
        x, axis.value.item(), ctx.dtype, ctx.precision, exclusive=bool(exclusive), reverse=bool(reverse)
    )


@onnx_op("CumProd", shape=_running_shape, structural="axis")
def running_product(ctx: Context, x: Interval, axis: Interval, *, exclusive: int, reverse: int) -> Interval:
    return reductions.running_product(
        x, axis.value.item(), ctx.dtype, ctx.precision, exclusive=bool(exclusive), reverse=bool(reverse)
    )


@onnx_op("LogCumSumExp", shape=pointwise.has_axis)
def running_log_sum_exp(ctx: Context, x: Interval, *, axis: int) -> Interval:
    """It must accumulate in float32 at least."""
    wide = ctx.machine.settings.precision_of(DType.FLOAT64 if ctx.dtype is DType.FLOAT64 else DType.FLOAT32)
    return arithmetic.rounded(reductions.running_log_sum_exp(x, axis, wide), ctx.precision)


declare("onnx.ReduceSum onnx.ReduceMean onnx.ReduceMax", mainstream=True)
declare("onnx.ReduceMean onnx.ReduceMax onnx.ReduceMin", keeps_range=True)
declare("onnx.ReduceMax onnx.ReduceMin", kernel_group="onnx.ReduceMax")
declare("onnx.ReduceLogSum", domain=lambda node: {0: POSITIVE})
declare("onnx.CumSum onnx.CumProd", axis_operand="axis", flag_options=("exclusive", "reverse"))
declare("onnx.LogCumSumExp", axis_options=("axis",))
