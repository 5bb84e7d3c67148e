"""Operators whose values decide how many elements they give."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.dialects.onnx.structure import result_types, wanted_shapes
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import single, with_dim
from circlecheck.oracle.ops.rules import dims, operand, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import searching, suppression
from circlecheck.oracle.semantics.indexing import scalar


def _selected(node: Node, count: int | None) -> Shape:
    """The shape of ``count`` slices along the node's axis; of so many elements if it has none."""
    if node.options["axis"] is None:
        return (count,)
    old = dims(node)
    return with_dim(old, shapes.normalize_axis(node.options["axis"], len(old)), count)


def _compressed(node: Node) -> Shape:
    dims(node, 1, 1)
    condition = operand(node, 1).data
    return _selected(node, None if condition is None else int(np.count_nonzero(condition)))


@onnx_op("Compress", shape=_compressed)
def compress(ctx: Context, x: Interval, condition: Interval, *, axis: int | None) -> Interval:
    chosen = searching.nonzero(condition, DType.INT64).value[:, 0]
    size = x.value.size if axis is None else x.shape[axis]
    require(chosen.max(initial=-1) < size, f"the condition selects beyond {size} elements")
    return x.map(lambda array: array.take(chosen, axis))


def _coordinates(node: Node) -> Shape:
    old = operand(node, 0).shape
    return len(old) if old else None, None


@onnx_op("NonZero", dtype=result_types(DType.INT64), shape=_coordinates)
def non_zero(ctx: Context, x: Interval) -> Interval:
    if not x.shape:
        raise NotEvaluable("the text gives a scalar no coordinates, and runtimes give it one")
    return searching.nonzero(x, DType.INT64).map(np.transpose)


def _unique_shapes(node: Node) -> list[Shape]:
    old, axis, distinct = operand(node, 0).shape, node.options["axis"], _selected(node, None)
    if old is None:
        return wanted_shapes(node, [distinct, (None,), (None,), (None,)])
    count = shapes.element_count(old) if axis is None else old[axis]
    return wanted_shapes(node, [distinct, (None,), (count,), (None,)])


@onnx_op("Unique", dtype=result_types(None, DType.INT64), shape=_unique_shapes)
def unique(ctx: Context, x: Interval, *, axis: int | None) -> list[Interval]:
    if ctx.dtype.is_complex:
        raise NotEvaluable("complex numbers have no order")
    flat = x.map(np.ravel)
    distinct, ids = searching.unique(flat, DType.INT64)
    ranks = np.argsort(np.argsort(distinct.value))[ids.value]
    keys = ranks
    if axis is not None:
        slices = np.moveaxis(ranks.reshape(x.shape), axis, 0)
        keys = slices.reshape(len(slices), math.prod(slices.shape[1:]))
        if len(keys) and not keys.size:
            raise NotEvaluable("whether empty slices are equal is not defined")
    _, first, inverse, counts = np.unique(keys, True, True, True, axis=None if axis is None else 0)
    order = np.arange(len(first)) if ctx["sorted"] else np.argsort(first)
    indices = first[order], np.argsort(order)[inverse.ravel()], counts[order]
    results = [x.map(lambda array: array.take(first[order], axis))]
    results += [Interval(each.astype(np.int64)) for each in indices]
    return results[: len(ctx.node.outputs)]


def _picks_shape(node: Node) -> Shape:
    boxes, scores = dims(node, 0, 3), dims(node, 1, 3)
    shapes.merge(boxes, (scores[0], scores[2], 4))
    require(node.options["center_point_box"] in (0, 1), "center_point_box must be 0 or 1")
    for index in (2, 3, 4):
        if optional(node, index):
            single(node, index)
    return None, 3


def _corners(ctx: Context, boxes: Interval) -> Interval:
    """Boxes that are given by their centres and sizes, by their corners."""
    centre, half = boxes[..., :2], boxes[..., 2:].map(lambda array: array / 2)
    if np.count_nonzero(half.lower < 0):
        raise NotEvaluable("a box may have a negative size")
    precision = ctx.machine.settings.precision_of(DType.FLOAT32)
    ends = arithmetic.subtract(centre, half, precision), arithmetic.add(centre, half, precision)
    return Interval.combine(lambda *arrays: np.concatenate(arrays, -1), *ends)


@onnx_op("NonMaxSuppression", dtype=result_types(DType.INT64), shape=_picks_shape)
def non_max_suppression(
    ctx: Context,
    boxes: Interval,
    scores: Interval,
    most: Interval | None,
    overlap: Interval | None,
    floor: Interval | None,
    *,
    center_point_box: int,
) -> Interval:
    overlap = scalar(overlap or arithmetic.constant(0))
    require(0 <= overlap.value <= 1, f"iou_threshold must be from 0 to 1, not {overlap.value}")
    if most and not most.is_point():
        raise NotEvaluable("max_output_boxes_per_class is not determined")
    count = most.value.item() if most else 0
    floor = scalar(floor or arithmetic.constant(-np.inf))
    # The text keeps a score that equals the threshold, and runtimes drop it.
    floor = Interval(floor.value, np.nextafter(floor.lower, -np.inf), floor.upper)
    corners = _corners(ctx, boxes) if center_point_box else boxes
    precision = ctx.machine.settings.precision_of(DType.FLOAT32)
    found = []
    for image in range(scores.shape[0]):
        frames = suppression.Boxes(corners[image], precision)
        for label in range(scores.shape[1]):
            given = scores[image, label]
            picks = suppression.pick(
                frames, given, count, overlap, floor, precision, stable=True, keeps_equal=True
            )
            if picks.certain is not None:
                raise NotEvaluable("which boxes it picks is not determined")
            found += [(image, label, box) for box in picks.indices]
    return Interval(np.array(found, np.int64).reshape(-1, 3))


declare("onnx.Compress onnx.Unique", axis_options=("axis",), jumps=True)
declare("onnx.NonMaxSuppression", flag_options=("center_point_box",))
