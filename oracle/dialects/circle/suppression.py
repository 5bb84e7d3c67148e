"""Non-maximum suppression of the boxes of one class."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import index_type, single
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import FLOATS, agreed, dims, operand, require
from circlecheck.oracle.semantics import suppression
from circlecheck.oracle.semantics.indexing import scalar


def _types(node: Node) -> list[DType]:
    agreed(node, (0, 1, 3, 4, 5), FLOATS)
    scores = [DType.FLOAT32] * (len(node.outputs) - 2)
    return [index_type(node, 0, DType.INT32), *scores, index_type(node, -1, DType.INT32)]


def _shapes(node: Node) -> list[Shape]:
    count, corners = dims(node, 0, 2)
    shapes.merge_dim(corners, 4, "the coordinates of a box and 4")
    shapes.merge_dim(count, dims(node, 1, 1)[0], "the numbers of boxes and of scores")
    most, _, _, *sigma = (single(node, index) for index in range(2, len(node.inputs)))
    require(most is None or most >= 0, f"max_output_size must not be negative, but is {most}")
    require(all(each is None or each >= 0 for each in sigma), "soft_nms_sigma must not be negative")
    return [*[(most,)] * (len(node.outputs) - 1), ()]


def _suppress(
    ctx: Context,
    boxes: Interval,
    scores: Interval,
    max_output_size: Interval,
    overlap: Interval,
    floor: Interval,
    sigma: Interval | None = None,
) -> list[Interval]:
    if sigma is not None and not (sigma.is_point() and sigma.value.item() >= 0):
        ctx.undefined("soft_nms_sigma may be negative")
        raise NotEvaluable("soft_nms_sigma is negative or not determined")
    most = max_output_size.value.item()
    precision = ctx.machine.settings.precision_of(operand(ctx.node, 0).dtype)
    fading = sigma.value.item() if sigma else 0.0
    overlap, floor = scalar(overlap), scalar(floor)
    picks = suppression.pick(
        suppression.Boxes(boxes, precision), scores, most, overlap, floor, precision, fading
    )
    count, certain = len(picks.indices), picks.certain
    if not (overlap.lower >= 0 and overlap.upper <= 1) or floor.maybe_nan():
        ctx.undefined("a threshold is out of range")
        certain = 0
    # Places that no box takes hold zero.
    indices, kept = np.zeros(most, ctx.dtype.numpy), np.zeros((3, most))
    indices[:count], kept[:, :count] = picks.indices, np.reshape(picks.scores, (count, 3)).T
    results = [Interval(indices), Interval(kept[0], kept[1:].min(0), kept[1:].max(0))]
    results = results[: len(ctx.node.outputs) - 1]
    held = ctx.node.outputs[-1].dtype.numpy.type
    if certain is None:
        return [*results, Interval(held(count))]
    unsure = np.arange(most) >= certain
    number = Interval(held(count), held(certain), held(min(most, scores.shape[0])))
    return [*[each.undetermined_where(unsure) for each in results], number]


for _version, _extra in ((4, ""), (5, "soft_nms_sigma")):
    define(
        f"NON_MAX_SUPPRESSION_V{_version}",
        f"boxes scores max_output_size iou_threshold score_threshold {_extra}",
        dtype=_types,
        shape=_shapes,
        table=f"NonMaxSuppressionV{_version}Options",
        outputs=_version - 2,
        structural="max_output_size",
        integers="max_output_size",
    )(_suppress)
