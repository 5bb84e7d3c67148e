"""Operators that change, permute or read a shape."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from circlecheck.oracle.dialects.circle.common import mover
from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Dim, Dims, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import single, vector
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import INTEGERS, dims, fixed, operand, optional, require, same, values


def has_shape_operand(node: Node) -> bool:
    """Whether a RESHAPE goes by its second operand. Old files have a placeholder there, or nothing."""
    shape = optional(node, 1)
    return (
        shape is not None
        and (shape.dtype.is_integer or shape.dtype is DType.DYNAMIC)
        and (shape.shape is None or len(shape.shape) == 1)
    )


def option_target(node: Node) -> list[int]:
    """The shape that a RESHAPE without a shape operand asks for."""
    target = list(node.options["new_shape"] or ())
    if not target:
        return [-1 if size is None else size for size in node.outputs[0].shape or ()]
    # Old converters wrote [0] for a scalar.
    return [] if target == [0] else target


def _stretched(old: Shape, target: Sequence[int]) -> Dims:
    """``target`` with its -1 worked out."""
    if target.count(-1) > 1 or min(target, default=0) < -1:
        raise RuleViolation(f"shape {list(target)} may have one -1 and no other negative entry")
    count = None if old is None else shapes.element_count(old)
    stretch = None
    if old is not None and count is not None:
        if 0 in target and -1 in target:
            # As in TensorFlow, the empty axes on both sides are left out of the count.
            rest = shapes.element_count(size for size in old if size != 0)
            stretch = None if rest is None else rest // math.prod(size for size in target if size > 0)
        elif -1 in target:
            stretch = count // -math.prod(target)
        if math.prod((stretch or 0) if size == -1 else size for size in target) != count:
            raise RuleViolation(f"cannot reshape {shapes.format_shape(old)} to {list(target)}")
    return tuple([stretch if size == -1 else size for size in target])


def _reshaped(node: Node) -> Shape:
    target = vector(node, 1) if has_shape_operand(node) else option_target(node)
    return tuple(target) if None in target else _stretched(operand(node, 0).shape, target)  # type: ignore[arg-type]


_RESHAPE = mover(
    "RESHAPE",
    "tensor shape?",
    "ReshapeOptions",
    shape=_reshaped,
    options={"new_shape": ()},
    structural="shape",
    integers="",
)
# Left out of the file, not written empty: OpenVINO takes an empty new_shape for a scalar.
_RESHAPE.defaults["new_shape"] = None


@_RESHAPE
def reshape(ctx: Context, x: Interval, shape: Interval | None) -> Interval:
    if shape and len(shape.shape) == 1 and has_shape_operand(ctx.node):
        new = _stretched(x.shape, shape.value.tolist())
    else:
        new = _stretched(x.shape, option_target(ctx.node))
    return x.map(lambda array: array.reshape(new))


def _without_ones(old: Dims, axes: Sequence[int] | None) -> Shape:
    if not axes:
        return None if None in old else tuple([size for size in old if size != 1])
    dropped = {shapes.normalize_axis(axis, len(old)) for axis in axes}
    for axis in dropped:
        if old[axis] not in (1, None):
            raise RuleViolation(f"cannot squeeze axis {axis} of {shapes.format_shape(old)}")
    return tuple([size for axis, size in enumerate(old) if axis not in dropped])


@mover(
    "SQUEEZE",
    "input",
    "SqueezeOptions",
    shape=lambda node: _without_ones(dims(node), node.options["squeeze_dims"]),
    options={"squeeze_dims": ()},
)
def squeeze(ctx: Context, x: Interval, *, squeeze_dims: tuple[int, ...]) -> Interval:
    new = _without_ones(x.shape, squeeze_dims)
    return x.map(lambda array: array.reshape(new))


def _with_one(old: Dims, axis: int | None) -> Dims:
    if axis is None:
        return (None,) * (len(old) + 1)
    axis = shapes.normalize_axis(axis, len(old) + 1)
    return (*old[:axis], 1, *old[axis:])


@mover(
    "EXPAND_DIMS",
    "input axis",
    "ExpandDimsOptions",
    shape=lambda node: _with_one(dims(node), single(node, 1)),
    structural="axis",
)
def expand_dims(ctx: Context, x: Interval, axis: Interval) -> Interval:
    new = _with_one(x.shape, axis.value.item())
    return x.map(lambda array: array.reshape(new))


def _transposed(node: Node) -> Shape:
    shape = operand(node, 0).shape
    perm = vector(node, 1, None if shape is None else len(shape))
    old = dims(node, 0, len(perm))
    if None in perm:
        return (None,) * len(old)
    axes = [shapes.normalize_axis(axis, len(old)) for axis in perm]  # type: ignore[arg-type]
    if len(set(axes)) != len(axes):
        raise RuleViolation(f"perm {perm} names an axis twice")
    return tuple([old[axis] for axis in axes])


@mover("TRANSPOSE", "a perm", "TransposeOptions", shape=_transposed, structural="perm")
def transpose(ctx: Context, x: Interval, perm: Interval) -> Interval:
    axes = perm.value.tolist()
    return x.map(lambda array: array.transpose(axes))


def _shape_type(node: Node) -> DType:
    out_type = node.options["out_type"]
    require(out_type in (DType.INT32, DType.INT64), f"out_type must be int32 or int64, not {out_type}")
    return out_type


def _one_entry_an_axis(node: Node) -> Shape:
    shape = operand(node, 0).shape
    return (None if shape is None else len(shape),)


@define(
    "SHAPE",
    "input",
    dtype=_shape_type,
    shape=_one_entry_an_axis,
    table="ShapeOptions",
    options={"out_type": DType.INT32},
    quantized="stored",
)
def shape_of(ctx: Context, x: Interval, *, out_type: DType) -> Interval:
    return Interval(np.array(x.shape, out_type.numpy))


@define(
    "RANK", "input", dtype=fixed(DType.INT32), shape=lambda node: (), table="RankOptions", quantized="stored"
)
def rank_of(ctx: Context, x: Interval) -> Interval:
    return Interval(np.int32(len(x.shape)))


def _broadcast_to(node: Node) -> Shape:
    target, old = vector(node, 1, least=0), operand(node, 0).shape or ()
    extra = len(target) - len(old)
    if extra < 0 or any(
        size not in (1, None, new) and new is not None for size, new in zip(old, target[extra:], strict=True)
    ):
        raise RuleViolation(f"cannot broadcast {shapes.format_shape(old)} to {shapes.format_shape(target)}")
    return tuple(target)


@mover("BROADCAST_TO", "input shape", "BroadcastToOptions", shape=_broadcast_to, structural="shape")
def broadcast_to(ctx: Context, x: Interval, shape: Interval) -> Interval:
    new = shape.value.tolist()
    return x.map(lambda array: np.full(new, array, array.dtype))


def _common_length(node: Node) -> Shape:
    lengths: list[Dim] = [dims(node, index, 1)[0] for index in (0, 1)]
    first, second = values(node, 0), values(node, 1)
    if first is not None and second is not None:
        require(min(first + second, default=0) >= 0, "a shape has a negative entry")
        shapes.broadcast(tuple(first), tuple(second))
    return (None if None in lengths else max(lengths),)  # type: ignore[type-var]


@define(
    "BROADCAST_ARGS",
    "s0 s1",
    dtype=same(0, 1, allow=INTEGERS),
    shape=_common_length,
    structural="s0 s1",
    quantized="stored",
)
def broadcast_args(ctx: Context, first: Interval, second: Interval) -> Interval:
    common = shapes.broadcast(tuple(first.value.tolist()), tuple(second.value.tolist()))
    return Interval(np.array(common, first.value.dtype))
