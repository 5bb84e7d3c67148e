"""Clip and Dropout, which pass most of their operand through."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.dialects.onnx import pointwise
from circlecheck.oracle.dialects.onnx.pointwise import attribute, elementwise
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Node, Shape
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import like_first
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import arithmetic


def _with_scalars(node: Node) -> list[Shape]:
    pointwise.require_one_value(node, 1, 2)
    return pointwise.wanted_shapes(node, [like_first(node)] * 2)


def _between(x: Interval, low: Interval | None, high: Interval | None) -> Interval:
    if low is not None:
        x = arithmetic.maximum(x, low.map(np.squeeze))
    return x if high is None else arithmetic.minimum(x, high.map(np.squeeze))


def _limits(ctx: Context, x: Interval) -> tuple[Interval, Interval]:
    """The least and the greatest finite number of the type."""
    return Interval(np.asarray(ctx.dtype.min, x.value.dtype)), Interval(
        np.asarray(ctx.dtype.max, x.value.dtype)
    )


@elementwise("Clip", since=6)
def clip_by_attributes(ctx: Context, x: Interval, *, min: float, max: float) -> Interval:
    return clip_in_order(ctx, x, attribute(ctx, min), attribute(ctx, max))


@elementwise("Clip", since=11, shape=_with_scalars)
def clip_in_order(ctx: Context, x: Interval, low: Interval | None, high: Interval | None) -> Interval:
    """An omitted bound is finite, so an infinity is clipped."""
    least, greatest = _limits(ctx, x)
    low, high = low or least, high or greatest
    if low.value > high.value:
        ctx.undefined("min exceeds max, which has no meaning before opset 13")
        return Interval.anything(x.shape, ctx.dtype)
    return _between(x, low, high)


@elementwise("Clip", since=13, shape=_with_scalars)
def clip(ctx: Context, x: Interval, low: Interval | None, high: Interval | None) -> Interval:
    """The text still makes an omitted bound finite, but the function body leaves an infinity alone."""
    result = _between(x, low, high)
    if result.finite:
        return result
    least, greatest = _limits(ctx, x)
    return _between(x, low or least, high or greatest).hull(result)


@elementwise("Dropout", since=7, shape=_with_scalars)
def dropout_for_inference(ctx: Context, x: Interval) -> list[Interval]:
    """Nothing says what the mask holds."""
    masks = [
        Interval.anything(x.shape, mask.dtype) if mask.dtype.is_numeric else x
        for mask in ctx.node.outputs[1:]
    ]
    return [x, *masks]


@elementwise("Dropout", since=12, shape=_with_scalars, structural="training_mode")
def dropout(
    ctx: Context, x: Interval, ratio: Interval | None, training_mode: Interval | None
) -> list[Interval]:
    if training_mode and training_mode.value.any() and (ratio is None or ratio.magnitude().any()):
        raise NotEvaluable("in training it drops elements at random")
    return [x, Interval(np.ones(x.shape, bool))][: len(ctx.node.outputs)]


declare("onnx.Clip", mainstream=True)
declare("onnx.Dropout", keeps_range=True)
