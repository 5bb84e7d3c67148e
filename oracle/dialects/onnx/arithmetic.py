"""Elementwise arithmetic."""

from __future__ import annotations

from circlecheck.oracle.dialects.onnx import groups
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import broadcast_all
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import arithmetic

declare("onnx.Add", elementwise=True, mainstream=True, arithmetic="add")


@onnx_op("Add", since=7, shape=broadcast_all, quantized="real", slack=groups.sum_slack)
def add(ctx: Context, a: Interval, b: Interval) -> Interval:
    return arithmetic.add(a, b, ctx.dtype, ctx.precision)
