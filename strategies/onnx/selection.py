"""Operators whose values decide how many elements they give."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import Array, DType, Tensor
from circlecheck.strategies import kinds, layouts, values
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.generators.suppression import crowded_boxes
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.onnx.operands import without_trailing_gaps
from circlecheck.strategies.onnx.structure import MOVED_KINDS, signed, untyped_results
from circlecheck.strategies.recipes import generator


@generator("onnx.Compress", kinds=MOVED_KINDS, weight=0.3)
def compress(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, ranks=(1, 5), empty=False)
    dims = d.shape_of(x)
    axis = None if d.source.chance(0.3) else signed(d, d.source.integer(0, len(dims) - 1), len(dims))
    size = math.prod(dims) if axis is None else dims[axis]
    length = d.source.integer(1, size) if d.source.chance(0.3) else size
    d.emit(op, x, d.fresh(kinds.BOOL, (length,), constant=d.source.chance(0.4)), axis=axis)


@generator("onnx.NonZero", kinds=MOVED_KINDS, weight=0.3)
def non_zero(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.reuse(kind, lambda dims: len(dims) > 0)
    if x is None:
        data = values.fill(d.source, kind.dtype, d.shape(1, 5), wild=d.wild)
        data[d.source.rng().random(data.shape) < d.source.choice((0.5, 0.9, 0.1))] = 0
        x = d.input(data, kind.dtype)
    d.emit(op, x)


def _repeating(d: Draft, kind: Kind) -> tuple[Tensor, int]:
    """A new tensor in which slices along some axis come several times, and that axis."""
    data = values.fill(d.source, kind.dtype, d.shape(1, 4, empty=False), wild=d.wild)
    axis = d.source.integer(0, data.ndim - 1)
    size = data.shape[axis]
    return d.input(data.take(d.source.rng().integers(size, size=size), axis), kind.dtype), axis


@generator("onnx.Unique", kinds=(*kinds.FLOATS, *kinds.INTS, kinds.INT8, kinds.UINT8), weight=0.3)
def unique(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x, axis = d.reuse(kind, lambda dims: len(dims) > 0 and 0 not in dims), 0
    if x is None:
        x, axis = _repeating(d, kind)
    along = signed(d, axis, len(d.shape_of(x))) if d.source.chance(0.5) else None
    d.emit(
        op,
        x,
        declared=untyped_results(d.source.choice((4, 4, 1, 2, 3))),
        axis=along,
        sorted=d.source.choice((1, 0)),
    )


def _boxes(d: Draft, count: int, by_centre: int) -> Array:
    if d.source.chance(0.3):
        # On a coarse grid, overlaps meet thresholds exactly.
        corners = d.source.rng().integers(0, 3, (count, 2))
        boxes = np.concatenate([corners, corners + d.source.rng().choice((1, 2, 2, 4), (count, 2))], 1)
    else:
        boxes = crowded_boxes(d.source, count)
    if not by_centre:
        return boxes
    first, second = boxes[:, :2], boxes[:, 2:]
    return np.concatenate([(first + second) / 2, np.abs(second - first)], 1)


@generator("onnx.NonMaxSuppression", kinds=(kinds.FLOAT32,), weight=0.4)
def non_max_suppression(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    source, by_centre = d.source, d.source.integer(0, 1)
    batch, classes, count = source.choice((1, 1, 2)), source.choice((1, 2, 3)), d.width(65, 12, 20_000)
    boxes = layouts.given(d, [_boxes(d, count, by_centre) for _ in range(batch)], kind.dtype, 0.85)
    scores = d.input(source.rng().random((batch, classes, count)) - source.choice((0, 0, 0.5)), kind.dtype)
    most = 0 if source.chance(0.02) else source.choice((source.integer(1, 12), 12, min(count + 2, 60)))
    settings = (
        (most, DType.INT64, 0.02),
        (source.choice((0.5, 0.5, 0.25, 0.3, 0.1, 0.7, 1.0, 0.0)), kind.dtype, 0.1),
        (source.choice((0.0, 0.25, 0.6, -0.2)), kind.dtype, 0.35),
    )
    shape = source.choice(((1,), ()))
    operands = [
        None if source.chance(omitted) else layouts.given(d, np.full(shape, value), dtype, 0.15)
        for value, dtype, omitted in settings
    ]
    d.emit(op, boxes, scores, *without_trailing_gaps(operands), center_point_box=by_centre)
