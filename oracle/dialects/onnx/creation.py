"""Operators that describe a tensor's shape, or make a tensor from a description."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx import types
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.dialects.onnx.structure import agreed_shape, result_types
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Shape, Tensor, shapes
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import single, vector
from circlecheck.oracle.ops.rules import dims, operand, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import creation

_INT64 = result_types(DType.INT64)


def _shape_length(node: Node) -> Shape:
    old = operand(node, 0).shape
    return (None if old is None else len(old[node.options.get("start") : node.options.get("end")]),)


@onnx_op("Shape", dtype=_INT64, shape=_shape_length)
def shape_of(ctx: Context, x: Interval, *, start: int = 0, end: int | None = None) -> Interval:
    return Interval(np.array(x.shape[start:end], np.int64))


@onnx_op("Size", dtype=_INT64, shape=lambda node: ())
def size_of(ctx: Context, x: Interval) -> Interval:
    return Interval(np.array(x.value.size, np.int64))


def _filler(node: Node) -> Tensor:
    value = node.options["value"] or Tensor("value", DType.FLOAT32, (), data=np.zeros((), np.float32))
    require(value.shape is not None and shapes.element_count(value.shape) == 1, "value must hold one element")
    return value


@onnx_op(
    "ConstantOfShape",
    dtype=result_types(lambda node: _filler(node).dtype),
    shape=lambda node: tuple(vector(node, 0, least=0)),
    structural="input",
)
def constant_of_shape(ctx: Context, shape: Interval) -> Interval:
    filler = _filler(ctx.node)
    if filler.data is None or not filler.dtype.is_numeric:
        raise NotEvaluable(f"no reference for a constant of {filler.dtype}")
    value = Interval.of(filler.data.reshape(()), filler.dtype)
    if ctx.machine.settings.precision and filler.dtype is DType.FLOAT32:
        value = arithmetic.rounded_once(value, ctx.precision)
    return value.map(lambda array: np.broadcast_to(array, ctx.shape))


def _eye_type(node: Node) -> DType:
    code = node.options["dtype"]
    require(
        code is None or (code in types.DTYPES and types.DTYPES[code].is_numeric), f"dtype {code} is not valid"
    )
    return operand(node, 0).dtype if code is None else types.DTYPES[code]


@onnx_op("EyeLike", dtype=result_types(_eye_type), shape=lambda node: dims(node, 0, 2))
def eye_like(ctx: Context, x: Interval, *, k: int) -> Interval:
    rows, columns = x.shape
    ones = np.arange(columns) - np.arange(rows)[:, None] == k
    return Interval.of(ones.astype(ctx.dtype.numpy), ctx.dtype)


def _range_shape(node: Node) -> Shape:
    start, limit, delta = (single(node, index) for index in range(3))
    if start is None or limit is None or delta is None:
        return (None,)
    require(all(map(math.isfinite, (start, limit, delta))), "start, limit and delta must be finite")
    require(delta != 0, "delta is 0")
    if start == limit or (start < limit) != (delta > 0):
        return (0,)
    dtype = operand(node, 0).dtype
    return (creation.range_length(start, limit, delta, DType.FLOAT32 if _is_stashed(node) else dtype),)


def _is_stashed(node: Node) -> bool:
    """Whether a range of 16-bit floats is worked out in float32."""
    return operand(node, 0).dtype in (DType.FLOAT16, DType.BFLOAT16) and node.options.get("stash_type") == 1


@onnx_op("Range", shape=_range_shape, structural="start limit delta")
def range_(ctx: Context, *operands: Interval) -> Interval:
    (length,) = agreed_shape(ctx, "its length depends on how a quotient is rounded")
    if not _is_stashed(ctx.node):
        return creation.progression(operands, length, ctx.dtype, ctx.precision)
    return arithmetic.rounded_once(
        creation.progression(operands, length, DType.FLOAT32, FLOAT32), ctx.precision
    )


def _one_hot_shape(node: Node) -> Shape:
    depth = single(node, 1)
    require(depth is None or 1 <= depth < math.inf, f"depth must be positive, not {depth}")
    shapes.merge_dim(dims(node, 2, 1)[0], 2, "the length of values and that of an off and an on value")
    old = dims(node)
    axis = shapes.normalize_axis(node.options["axis"], len(old) + 1)
    return *old[:axis], depth and int(depth), *old[axis:]


def _hot(ctx: Context, indices: Interval, depth: Interval, values: Interval, *, wraps: bool) -> Interval:
    count, axis = int(depth.value.item()), ctx["axis"]
    # In float64, which holds every index that matters, and NaN too.
    whole = indices.map(lambda array: np.trunc(array.astype(np.float64)))
    doubtful: Any = ~(whole.magnitude() < 2.0**63)
    if wraps:
        doubtful = doubtful | ((whole.lower < 0) & (whole.upper >= 0))
        whole = whole.map(lambda array: np.where(array < 0, array + count, array))
    result = creation.one_hot(whole, count, values[1, ...], values[0, ...], axis, ctx.dtype)
    return result.undetermined_where(np.expand_dims(doubtful, axis))


_ONE_HOT: dict[str, Any] = {"shape": _one_hot_shape, "structural": "depth", "lead": "values"}


@onnx_op("OneHot", since=9, **_ONE_HOT)
def one_hot_9(ctx: Context, indices: Interval, depth: Interval, values: Interval) -> Interval:
    """This version both forbids a negative index and says that it is off, so it may count from the end."""
    result = _hot(ctx, indices, depth, values, wraps=False)
    if not np.count_nonzero(indices.lower <= -1):
        return result
    return result.hull(_hot(ctx, indices, depth, values, wraps=True))


@onnx_op("OneHot", since=11, **_ONE_HOT)
def one_hot(ctx: Context, indices: Interval, depth: Interval, values: Interval) -> Interval:
    return _hot(ctx, indices, depth, values, wraps=True)


declare("onnx.Shape onnx.Size onnx.EyeLike", reads_only_shape=True)
declare("onnx.Shape onnx.ConstantOfShape", mainstream=True)
declare("onnx.Shape", flag_options=("start", "end"))
declare("onnx.EyeLike", flag_options=("k",))
declare("onnx.ConstantOfShape", shape_operand="input")
declare("onnx.OneHot", index_operand="indices", jumps=True)
