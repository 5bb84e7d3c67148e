"""Operators that describe a tensor's shape, or make a tensor from a description."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.dialects.onnx.types import CODES
from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds, layouts, values
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import FLOAT32, FLOAT64, INT16, INT32, INT64, Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.onnx.structure import MOVED_KINDS, NEGATIVE_OPSET, listed, options_of
from circlecheck.strategies.recipes import generator

_EYE_KINDS = (*kinds.FLOATS, *kinds.INTS)


@generator("onnx.Shape", kinds=MOVED_KINDS, weight=0.5)
@generator("onnx.Size", kinds=MOVED_KINDS, weight=0.15)
def describe(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind)
    reach = len(d.shape_of(x)) + 2
    start, end = (d.source.integer(-reach, reach) if d.source.chance(0.5) else None for _ in range(2))
    d.emit(op, x, **options_of(d, op, start=start, end=end))


@generator("onnx.ConstantOfShape", kinds=MOVED_KINDS, weight=0.3)
def constant_of_shape(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    shape = layouts.given(d, d.shape(0, 5), DType.INT64, 0.3)
    if kind == FLOAT32 and d.source.chance(0.25):
        d.emit(op, shape)
    else:
        data = values.fill(d.source, kind.dtype, (1,), wild=d.wild)
        d.emit(op, shape, value=Tensor("value", kind.dtype, (1,), data=data))


@generator("onnx.EyeLike", kinds=_EYE_KINDS, weight=0.2)
def eye_like(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, ranks=(2, 2))
    rows, columns = d.shape_of(x)
    k = d.source.integer(-rows - 1, columns + 1) if d.source.chance(0.7) else 0
    code = CODES[d.source.choice(_EYE_KINDS).dtype] if d.source.chance(0.4) else None
    d.emit(op, x, k=k, options={"dtype": code})


@generator("onnx.Range", kinds=(*kinds.FLOATS, INT16, INT32, INT64), weight=0.4)
def range_(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    source, is_float = d.source, kind.dtype.is_float
    start: float = source.choice((0, 0, source.integer(-9, 9), source.integer(-900, 900)))
    delta: float = source.choice((1, 1, -1, 2, -2, 3, -3, 7))
    if is_float and source.chance(0.6):
        start, delta = start / 4, delta * source.choice((0.5, 0.25, 0.1, 0.37))
    elif kind == INT64 and source.chance(0.1):
        start += source.choice((2**31, -(2**40), 2**55))
    count = -source.integer(0, 3) if source.chance(0.08) else d.width(65, 1, 4000)
    # The last step may fall short of the limit.
    short = source.choice((0, delta / 2 if is_float else int(delta / 2)))
    numbers = start, start + count * delta - short, delta
    is_fed = source.chance(0.4)
    d.emit(op, *(layouts.given(d, number, kind.dtype, 0.7 if is_fed else 0.0) for number in numbers))


@generator("onnx.OneHot", kinds=(FLOAT32, FLOAT64, INT32, INT64), weight=0.3)
def one_hot(d: Draft, op: str, kind: Kind) -> None:
    opset, source = opsets.need(d, op, kind.dtype), d.source
    shape = d.shape(1, 4, elements=60)
    depth = d.width(17, math.prod(shape))
    beyond = 2 if source.chance(0.4) else 0
    low = -depth - beyond if opset >= NEGATIVE_OPSET and source.chance(0.5) else 0
    indices = source.rng().integers(low, depth + beyond, shape)
    index_type = source.choice((DType.INT64, DType.INT64, DType.INT64, DType.INT32, DType.FLOAT32))
    depth_type = source.choice((DType.INT64, index_type, index_type, DType.FLOAT32))
    if index_type.is_float and source.chance(0.5):
        # The cast drops the fraction.
        indices = indices + np.copysign(0.75, indices)
    levels = (
        d.constant((0, 1), kind.dtype)
        if source.chance(0.4)
        else d.fresh(kind, (2,), constant=source.chance(0.6))
    )
    axis = source.integer(-len(shape) - 1 if opset >= NEGATIVE_OPSET else -1, len(shape))
    depths = listed(d, source.choice((depth, [depth])), depth_type)
    d.emit(
        op,
        layouts.given(d, indices, index_type, 0.8),
        depths,
        levels,
        axis=-1 if source.chance(0.3) else axis,
    )
