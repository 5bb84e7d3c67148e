"""Shape and type rules on operands that hold sizes, axes and indices."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle import limits
from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Dim, Dims, DType, Node, shapes
from circlecheck.oracle.ops.rules import UnknownRank, dims, operand, operand_name, values

#: The types that have a zero.
NUMERIC = frozenset(dtype for dtype in DType if dtype.is_numeric)


def index_type(node: Node, output: int, usual: DType) -> DType:
    """The type of an output of indices: ``usual``, unless ``convert_precision`` has declared the other."""
    declared = node.outputs[output].dtype
    return declared if declared in (DType.INT32, DType.INT64) else usual


def ranked(node: Node, index: int, least: int) -> Dims:
    """The dimensions of an operand that must have at least some rank."""
    found = dims(node, index)
    if len(found) < least:
        shape = shapes.format_shape(found)
        raise RuleViolation(
            f"{operand_name(node, index)} must have rank {least} or more, but has shape {shape}"
        )
    return found


def single(node: Node, index: int) -> Any:
    """The only element of an operand, or ``None`` if it is not constant."""
    tensor = operand(node, index)
    if tensor.shape and any(size not in (1, None) for size in tensor.shape):
        raise RuleViolation(
            f"{operand_name(node, index)} must hold one element, but has shape {shapes.format_shape(tensor.shape)}"
        )
    return None if tensor.data is None else tensor.data.item()


def vector(node: Node, index: int, length: Dim = None, least: int | None = None) -> list[Dim]:
    """An operand with one entry an axis, each at least ``least``; ``None`` entries if it is not constant."""
    (found,) = dims(node, index, 1)
    if found is None:
        found = length
    elif length not in (None, found):
        raise RuleViolation(f"{operand_name(node, index)} must have {length} entries, but has {found}")
    if found is None:
        raise UnknownRank
    if found > 2 * limits.MAX_RANK:
        raise RuleViolation(f"{operand_name(node, index)} has {found} entries, more than a tensor has axes")
    return _at_least(node, index, least) or [None] * found


def pairs(node: Node, index: int, length: int) -> list[Dim]:
    """The sum of each row of a table of amounts before and after, such as paddings."""
    rows, columns = dims(node, index, 2)
    if rows not in (None, length) or columns not in (None, 2):
        raise RuleViolation(
            f"{operand_name(node, index)} must have shape [{length},2], not {shapes.format_shape((rows, columns))}"
        )
    amounts = _at_least(node, index, 0)
    return [None] * length if amounts is None else [sum(amounts[2 * i : 2 * i + 2]) for i in range(length)]


def _at_least(node: Node, index: int, least: int | None) -> list[Any] | None:
    entries = values(node, index)
    if entries and least is not None and min(entries) < least:
        raise RuleViolation(f"{operand_name(node, index)} must be {least} or more, but holds {min(entries)}")
    return entries


def plus(a: Dim, b: Dim) -> Dim:
    return None if a is None or b is None else a + b


def times(a: Dim, b: Dim) -> Dim:
    return shapes.element_count((a, b))


def divided(size: Dim, parts: Dim, what: str) -> Dim:
    if size is None or parts is None:
        return None
    if size % parts:
        raise RuleViolation(f"{what} is {size}, which {parts} does not divide")
    return size // parts


def with_dim(shape: Dims, axis: int, size: Dim) -> Dims:
    return (*shape[:axis], size, *shape[axis + 1 :])
