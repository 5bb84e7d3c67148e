"""What the records of elementwise operators, reductions and normalisations share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from circlecheck.oracle.dialects.circle.common import table_slack
from circlecheck.oracle.dialects.onnx.records import full_name, onnx_op
from circlecheck.oracle.dialects.onnx.schema_rules import is_omitted
from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import Reference
from circlecheck.oracle.ops.rules import broadcast_all, dims, operand_name, optional, require
from circlecheck.oracle.ops.traits import declare

_F = TypeVar("_F", bound=Reference)


def elementwise(op_type: str, **fields: Any) -> Callable[[_F], _F]:
    """``onnx_op`` for an operator whose operands broadcast."""
    declare(op_type if "." in op_type else full_name("", op_type), elementwise=True)
    return onnx_op(op_type, **{"shape": broadcast_all, **fields})


def looked_up(curve: Callable[[Array], Array]) -> dict[str, Any]:
    """The fields of a function that forms QDQ groups, which integer kernels compute from a table."""
    return {"quantized": "real", "slack": table_slack(curve)}


def attribute(ctx: Context, value: Any) -> Interval:
    """A float attribute, which a kernel may round to its own type or use as it is."""
    stated = arithmetic.constant(value)
    return stated if ctx.dtype is DType.FLOAT64 else arithmetic.rounded_once(stated, ctx.precision)


def require_broadcast_to(node: Node, index: int, target: Shape) -> None:
    """Check that an operand, if it is there, broadcasts to a shape without enlarging it."""
    tensor = optional(node, index)
    if tensor is None or tensor.shape is None or target is None:
        return
    pairs = zip(reversed(tensor.shape), reversed(target), strict=False)
    fits = len(tensor.shape) <= len(target) and all(b is None or a in (1, None, b) for a, b in pairs)
    own, wanted = shapes.format_shape(tensor.shape), shapes.format_shape(target)
    require(fits, f"{operand_name(node, index)} has shape {own}, which does not broadcast to {wanted}")


def require_shape(node: Node, index: int, shape: Shape) -> None:
    """Check the shape of an operand, if it is there."""
    if tensor := optional(node, index):
        shapes.merge(tensor.shape, shape)


def require_one_value(node: Node, *indices: int) -> None:
    """Check operands that should be scalars. Exporters write vectors of one element too."""
    for index in indices:
        tensor = optional(node, index)
        if tensor is not None and tensor.shape is not None:
            require(tensor.shape in ((), (1,), (None,)), f"{operand_name(node, index)} must be a scalar")


def wanted_shapes(node: Node, every: Sequence[Shape]) -> list[Shape]:
    """Of the shapes of all outputs that an operator may have, those of a node's."""
    return [None if is_omitted(tensor) else shape for tensor, shape in zip(node.outputs, every, strict=False)]


def has_axis(node: Node) -> tuple[int | None, ...]:
    """The first operand's shape, which must have the node's ``axis``."""
    shape = dims(node)
    shapes.normalize_axis(node.options["axis"], len(shape))
    return shape
