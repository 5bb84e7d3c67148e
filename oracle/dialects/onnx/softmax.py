"""Softmax, LogSoftmax and Hardmax."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx import groups
from circlecheck.oracle.dialects.onnx.pointwise import has_axis
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.ir import DType
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import normalization, searching

OfRows = Callable[[Context, Interval], Interval]


def along(axis: int, x: Interval, function: Callable[[Interval], Interval]) -> Interval:
    """Apply a function of the last axis to another one."""
    result = function(x.map(lambda array: np.moveaxis(array, axis, -1)))
    return result.map(lambda array: np.moveaxis(array, -1, axis))


def _of_rows(op_type: str, **fields: Any) -> Callable[[OfRows], OfRows]:
    """Define an operator whose rows span all axes from ``axis`` on until opset 13, and that one since."""

    def register(function: OfRows) -> OfRows:
        @onnx_op(op_type, shape=has_axis, **fields)
        def flattened(ctx: Context, x: Interval, *, axis: int) -> Interval:
            rows = x.map(lambda array: array.reshape(*x.shape[:axis], math.prod(x.shape[axis:])))
            return function(ctx, rows).map(lambda array: array.reshape(x.shape))

        @onnx_op(op_type, since=13, shape=has_axis, **fields)
        def one_axis(ctx: Context, x: Interval, *, axis: int) -> Interval:
            return along(axis, x, lambda rows: function(ctx, rows))

        return function

    return register


@_of_rows("Softmax", quantized="real")
def softmax(ctx: Context, rows: Interval) -> Interval:
    return normalization.softmax(rows, 1.0, groups.precision(ctx))


@_of_rows("LogSoftmax")
def log_softmax(ctx: Context, rows: Interval) -> Interval:
    return normalization.log_softmax(rows, ctx.precision)


@_of_rows("Hardmax")
def hardmax(ctx: Context, rows: Interval) -> Interval:
    if not rows.value.size:
        return rows
    first = searching.arg_max(rows, -1, DType.INT64, ctx.undefined)[..., None]
    places = np.arange(rows.shape[-1])
    value = np.asarray(places == first.value, np.float64)
    if first.is_point():
        return Interval(value)
    may_win = (first.lower <= places) & (places <= first.upper)
    result = Interval(value, value * (first.lower == first.upper), may_win.astype(np.float64))
    return result.undetermined_where(first.unknown())


declare("onnx.Softmax onnx.LogSoftmax onnx.Hardmax", axis_options=("axis",))
declare("onnx.Softmax onnx.LogSoftmax", helper_group="onnx.Softmax")
declare("onnx.Softmax", mainstream=True)
declare("onnx.Hardmax", jumps=True)
