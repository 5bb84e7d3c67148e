"""Operators that give values without computing any."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import DType, Node, Shape, Tensor, shapes
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops import refitting
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, like_first, operand, require, values
from circlecheck.oracle.ops.traits import Contents, Shapes, declare

#: The attributes in which a Constant spells its value out.
_SPELT = {
    "value_float": DType.FLOAT32,
    "value_floats": DType.FLOAT32,
    "value_int": DType.INT64,
    "value_ints": DType.INT64,
    "value_string": DType.STRING,
    "value_strings": DType.STRING,
}


def constant_of(node: Node) -> Tensor:
    """The tensor that a Constant holds."""
    given = {name: value for name, value in node.options.items() if value is not None}
    require(len(given) == 1, f"must have one value, but has {len(given)}")
    ((name, value),) = given.items()
    if isinstance(value, Tensor):
        return value
    require(name in _SPELT, f"its {name} is no dense tensor")
    data = np.array(value, _SPELT[name].numpy)
    return Tensor(name, _SPELT[name], data.shape, data=data)


@onnx_op("Constant", dtype=lambda node: constant_of(node).dtype, shape=lambda node: constant_of(node).shape)
def constant(ctx: Context) -> Interval:
    tensor = constant_of(ctx.node)
    assert tensor.data is not None
    if not tensor.dtype.is_numeric:
        raise NotEvaluable(f"no reference for a constant of {tensor.dtype}")
    held = Interval.of(tensor.data, tensor.dtype)
    is_narrowed = ctx.machine.settings.precision and tensor.dtype is DType.FLOAT32
    return arithmetic.rounded_once(held, ctx.precision) if is_narrowed else held


@onnx_op("Identity", shape=like_first)
def identity(ctx: Context, x: Interval) -> Interval:
    return x


def _reshape_shape(node: Node) -> Shape:
    (rank,), target, old = dims(node, 1, 1), values(node, 1), operand(node, 0).shape
    if target is None:
        return None if rank is None else (None,) * rank
    require(target.count(-1) <= 1 and min(target, default=0) >= -1, f"shape {target} is not valid")
    new = list(target)
    for axis, size in enumerate(target):
        if size == 0 and not node.options.get("allowzero"):
            require(old is None or axis < len(old), f"shape {target} copies an axis that the data lacks")
            new[axis] = None if old is None else old[axis]
    total = None if old is None else shapes.element_count(old)
    if -1 in target:
        rest = shapes.element_count(size for size in new if size != -1)
        require(rest != 0, f"the -1 in shape {target} could be any size")
        new[target.index(-1)] = total // rest if total is not None and rest else None
    if total is not None and shapes.element_count(new) not in (None, total):
        raise RuleViolation(f"cannot reshape {shapes.format_shape(old)} to {target}")
    return tuple(new)


@onnx_op("Reshape", since=5, shape=_reshape_shape, structural="shape")
def reshape(ctx: Context, data: Interval, shape: Interval) -> Interval:
    return data.map(lambda array: array.reshape(ctx.shape))


def _refit_reshape(node: Node, old: Shapes, new: Shapes) -> Contents:
    """A zero that copies a dimension stays."""
    fitted = refitting.reshape(node, old, new)[1]
    return {1: np.where(refitting.contents(node, 1) == 0, 0, fitted)}


declare("onnx.Identity", elementwise=True, keeps_range=True)
declare(
    "onnx.Reshape",
    mainstream=True,
    keeps_range=True,
    shape_operand="shape",
    flag_options=("allowzero",),
    refit=_refit_reshape,
)
