"""Building blocks of dtype and shape rules."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Dims, DType, Node, Shape, Tensor, shapes
from circlecheck.oracle.ops.record import DTypeRule
from circlecheck.oracle.ops.registry import record_of

FLOATS = frozenset(dtype for dtype in DType if dtype.is_float)
INTEGERS = frozenset(dtype for dtype in DType if dtype.is_integer)
COMPLEX = frozenset(dtype for dtype in DType if dtype.is_complex)
REALS = FLOATS | INTEGERS
BOOLS = frozenset({DType.BOOL})


class UnknownRank(Exception):
    """Ends a shape rule that needs a rank which is not known: its outputs' ranks are unknown too."""


def operand(node: Node, index: int) -> Tensor:
    """An operand that the record requires."""
    tensor = optional(node, index)
    if tensor is None:
        raise RuleViolation(f"operand {index} is missing")
    return tensor


def optional(node: Node, index: int) -> Tensor | None:
    return node.inputs[index] if index < len(node.inputs) else None


def operand_name(node: Node, index: int) -> str:
    record = record_of(node)
    return record.operand_name(index) if record else f"operand {index}"


def agreed(node: Node, indices: Iterable[int], allow: Collection[DType] | None = None) -> DType:
    """The one type of some operands. Omitted ones and those of a dynamic type agree with any."""
    found, first = DType.DYNAMIC, 0
    for index in indices:
        tensor = optional(node, index)
        if tensor is None or tensor.dtype is DType.DYNAMIC or tensor.dtype is found:
            continue
        if found is not DType.DYNAMIC:
            both = f"{operand_name(node, first)} and {operand_name(node, index)}"
            raise RuleViolation(f"{both} must have one type, but are {found} and {tensor.dtype}")
        if allow is not None and tensor.dtype not in allow:
            allowed = ", ".join(dtype.label for dtype in DType if dtype in allow)
            raise RuleViolation(
                f"{operand_name(node, index)} is {tensor.dtype}, but must be one of {allowed}"
            )
        found, first = tensor.dtype, index
    return found


def same(*indices: int, allow: Collection[DType] | None = None) -> DTypeRule:
    """The type that the given operands share; that all operands share, if none is given."""
    return lambda node: agreed(node, indices or range(len(node.inputs)), allow)


def fixed(dtype: DType, *indices: int, allow: Collection[DType] | None = None) -> DTypeRule:
    """One type whatever the given operands share."""

    def rule(node: Node) -> DType:
        agreed(node, indices, allow)
        return dtype

    return rule


def declared(node: Node) -> list[DType]:
    """The types that the outputs were declared with."""
    return [tensor.dtype for tensor in node.outputs]


def declared_shapes(node: Node) -> list[Shape]:
    return [tensor.shape for tensor in node.outputs]


def dims(node: Node, index: int = 0, rank: int | None = None) -> Dims:
    """An operand's dimensions, checked against ``rank`` if that is given."""
    shape = operand(node, index).shape
    if shape is None:
        if rank is None:
            raise UnknownRank
        return (None,) * rank
    if rank is not None and len(shape) != rank:
        name = operand_name(node, index)
        raise RuleViolation(f"{name} must have rank {rank}, but has shape {shapes.format_shape(shape)}")
    return shape


def values(node: Node, index: int) -> list[Any] | None:
    """An operand's elements, flattened, if they are known."""
    data = operand(node, index).data
    return None if data is None else data.ravel().tolist()


def like_first(node: Node) -> Shape:
    return operand(node, 0).shape


def broadcast_all(node: Node) -> Shape:
    return shapes.broadcast(*[dims(node, index) for index in range(len(node.inputs))])


def require(condition: object, message: str) -> None:
    if not condition:
        raise RuleViolation(message)
