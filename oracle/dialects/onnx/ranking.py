"""ArgMax, ArgMin and TopK."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.dialects.onnx import pointwise
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import refitting
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, require, values
from circlecheck.oracle.ops.traits import Contents, Shapes, declare
from circlecheck.oracle.semantics import searching


def _index_shape(node: Node) -> Shape:
    shape = dims(node)
    axis = shapes.normalize_axis(node.options["axis"], len(shape))
    kept = (1,) if node.options["keepdims"] else ()
    return (*shape[:axis], *kept, *shape[axis + 1 :])


@onnx_op("ArgMax", shape=_index_shape)
def arg_max(ctx: Context, x: Interval, *, axis: int, keepdims: int, select_last_index: int = 0) -> Interval:
    if select_last_index:
        last = x.shape[axis] - 1
        back = searching.arg_max(x.map(lambda array: np.flip(array, axis)), axis, ctx.dtype, ctx.undefined)
        found = Interval(last - back.value, last - back.upper, last - back.lower).undetermined_where(
            back.unknown()
        )
    else:
        found = searching.arg_max(x, axis, ctx.dtype, ctx.undefined)
    return found.map(lambda array: np.expand_dims(array, axis)) if keepdims else found


@onnx_op("ArgMin", shape=_index_shape)
def arg_min(ctx: Context, x: Interval, *, axis: int, keepdims: int, select_last_index: int = 0) -> Interval:
    reversed_ = searching.reverse_order(x)
    return arg_max(ctx, reversed_, axis=axis, keepdims=keepdims, select_last_index=select_last_index)


def _top_shape(node: Node) -> Shape:
    pointwise.require_one_value(node, 1)
    (count,) = [node.options["k"]] if "k" in node.options else values(node, 1) or [None]
    shape = dims(node)
    axis = shapes.normalize_axis(node.options["axis"], len(shape))
    length = shape[axis]
    require(count is None or length is None or count <= length, f"cannot take {count} of {length} elements")
    return (*shape[:axis], count, *shape[axis + 1 :])


@onnx_op("TopK", shape=_top_shape, structural="K")
def top_k(
    ctx: Context, x: Interval, k: Interval | None = None, *, axis: int, largest: int = 1, sorted: int = 1
) -> list[Interval]:
    count = ctx.shape[axis]
    rows = x.map(lambda array: np.moveaxis(array, axis, -1))
    top, indices = searching.top_k(rows if largest else searching.reverse_order(rows), count, DType.INT64)
    if not sorted and count > 1:
        top, indices = _in_any_order(top), _in_any_order(indices)
    if not largest:
        top = searching.reverse_order(top)
    return [each.map(lambda array: np.moveaxis(array, -1, axis)) for each in (top, indices)]


def _in_any_order(rows: Interval) -> Interval:
    """Any place may hold any element of its row."""
    lower, upper = rows.lower.min(-1, keepdims=True), rows.upper.max(-1, keepdims=True)
    return Interval(rows.value, np.broadcast_to(lower, rows.shape), np.broadcast_to(upper, rows.shape))


def _refit_count(node: Node, old: Shapes, new: Shapes) -> Contents:
    return {1: np.minimum(refitting.contents(node, 1), new[0][node.options["axis"]])}


declare(
    "onnx.ArgMax onnx.ArgMin",
    kernel_group="onnx.ArgMax",
    helper_group="onnx.ArgMax",
    axis_options=("axis",),
    flag_options=("select_last_index",),
)
declare("onnx.TopK", axis_options=("axis",), refit=_refit_count)
