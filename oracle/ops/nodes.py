"""Applies an operator's rules to one node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from circlecheck.oracle import limits
from circlecheck.oracle.errors import NodeValidationFailure, RuleViolation, TooLarge
from circlecheck.oracle.ir import DType, Node, Shape, Tensor, shapes
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops.record import Op
from circlecheck.oracle.ops.registry import record_of
from circlecheck.oracle.ops.rules import UnknownRank


def failure(node: Node, cause: object) -> NodeValidationFailure:
    return NodeValidationFailure(f"{node.op} node '{printable(node.name)}': {cause}")


def output_shapes(op: Op, node: Node) -> list[Shape]:
    try:
        result = op.shape(node)
    except UnknownRank:
        result = None
    found = result if isinstance(result, list) else [result] * len(node.outputs)
    for shape in found:
        if shape:
            check_size(shape)
    return found


def check_size(shape: Sequence[int | None]) -> None:
    elements = 1
    for dim in shape:
        if dim is not None and dim < 0:
            raise RuleViolation(f"shape {shapes.format_shape(shape)} has a negative dimension")
        elements *= dim or 1
    if len(shape) > limits.MAX_RANK or elements > limits.MAX_TENSOR_ELEMENTS:
        raise TooLarge(
            f"shape {shapes.format_shape(shape)} exceeds the limits of rank {limits.MAX_RANK} "
            f"and {limits.MAX_TENSOR_ELEMENTS:,} elements"
        )


def output_types(node: Node) -> list[tuple[DType, Shape]]:
    """What a node's operands and options make of its outputs. One not understood keeps what it declares."""
    op = record_of(node)
    if op is None or node.unread:
        return [(tensor.dtype, tensor.shape) for tensor in node.outputs]
    try:
        op.check_operands(node)
        count = op.outputs if isinstance(op.outputs, int) else op.outputs(node)
        if count != len(node.outputs):
            raise RuleViolation(f"must have {count} outputs, but has {len(node.outputs)}")
        dtypes = op.dtype(node)
        return list(
            zip(
                dtypes if isinstance(dtypes, list) else [dtypes] * count, output_shapes(op, node), strict=True
            )
        )
    except RuleViolation as violation:
        raise failure(node, violation) from None


def make_node(
    op: Op,
    inputs: Sequence[Tensor | None],
    options: Mapping[str, Any],
    name: str,
    declared: Sequence[tuple[DType, Shape]] = (),
    version: int | None = None,
) -> Node:
    """A node with its outputs inferred. ``declared`` types the outputs of operators that follow the file."""
    outputs = [Tensor(name, dtype, shape) for dtype, shape in declared or [(DType.DYNAMIC, None)]]
    node = Node(op.name, list(inputs), outputs, version=version or op.version)
    try:
        node.options = op.complete_options(options)
        if op.outputs != 1:
            op.check_operands(node)
            count = op.outputs if isinstance(op.outputs, int) else op.outputs(node)
            node.outputs = (outputs + [Tensor(name, DType.DYNAMIC, None) for _ in range(count)])[:count]
            for index, tensor in enumerate(node.outputs[1:], 1):
                tensor.name = f"{name}_{index}"
    except RuleViolation as violation:
        raise failure(node, violation) from None
    for tensor, (dtype, shape) in zip(node.outputs, output_types(node), strict=True):
        tensor.dtype, tensor.shape = dtype, shape
    return node
