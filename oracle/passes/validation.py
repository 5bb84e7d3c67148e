"""Checks that a graph is well formed and that its declared types follow from its operators."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.errors import CheckFailure, NodeValidationFailure, RuleViolation
from circlecheck.oracle.ir import DType, Graph, Model, Node, Tensor, shapes
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops.nodes import check_size, failure, output_types


def validate(subject: Graph | Model) -> None:
    """Raise ``NodeValidationFailure`` for the first node at fault, or ``CheckFailure`` for a bad tensor."""
    for graph in reversed(subject.graphs() if isinstance(subject, Model) else subject.walk()):
        _validate_graph(graph)


def _validate_graph(graph: Graph) -> None:
    for tensor in graph.tensors():
        try:
            _check_tensor(tensor)
        except RuleViolation as violation:
            raise CheckFailure(f"tensor '{printable(tensor.name)}': {violation}") from None
    available = set(graph.inputs)

    def is_available(tensor: Tensor) -> bool:
        return tensor in available or tensor.data is not None or tensor.variable or tensor.is_opaque

    for node in graph.nodes:
        for operand in node.inputs:
            if operand is not None and not is_available(operand):
                raise failure(node, f"reads '{printable(operand.name)}', which nothing before it produces")
        _check_outputs(node)
        for tensor in node.outputs:
            if tensor in available:
                raise failure(node, f"writes '{printable(tensor.name)}', which already has a value")
            available.add(tensor)
    for tensor in graph.outputs:
        if not is_available(tensor):
            raise NodeValidationFailure(
                f"output '{printable(tensor.name)}' of graph '{printable(graph.name)}' is produced by no node"
            )


def checked_output_types(node: Node) -> list[tuple[DType, shapes.Shape]]:
    """``output_types`` for a node from anywhere: operands that no rule foresaw are the node's fault too."""
    try:
        return output_types(node)
    except CheckFailure:
        raise
    except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise failure(
            node, f"its operands and options do not fit together ({printable(str(error))})"
        ) from error


def _check_outputs(node: Node) -> None:
    for tensor, (dtype, shape) in zip(node.outputs, checked_output_types(node), strict=True):
        name = printable(tensor.name)
        if tensor.dtype is not dtype and DType.DYNAMIC not in (dtype, tensor.dtype):
            raise failure(node, f"gives {dtype}, but '{name}' is declared {tensor.dtype}")
        try:
            shapes.merge(shape, tensor.shape)
        except RuleViolation:
            given, declared = shapes.format_shape(shape), shapes.format_shape(tensor.shape)
            raise failure(node, f"gives shape {given}, but '{name}' is declared {declared}") from None


def _check_tensor(tensor: Tensor) -> None:
    check_size(tensor.shape or ())
    check_size(tensor.shape_hint or ())
    if tensor.data is not None and (
        tensor.data.shape != tensor.shape or tensor.data.dtype != tensor.dtype.numpy
    ):
        held = f"{tensor.data.dtype}{shapes.format_shape(tensor.data.shape)}"
        raise RuleViolation(
            f"holds {held}, but is declared {tensor.dtype}{shapes.format_shape(tensor.shape)}"
        )
    quant = tensor.quant
    if quant is None or not tensor.dtype.is_integer:
        return
    if not quant.scale.size or not (np.isfinite(quant.scale) & (quant.scale >= 0)).all():
        raise RuleViolation("quantization scales must be finite and not negative")
    if quant.zero_point.size != quant.scale.size:
        raise RuleViolation(f"has {quant.scale.size} scales, but {quant.zero_point.size} zero points")
    if quant.per_tensor or tensor.shape is None:
        return
    axis = shapes.normalize_axis(quant.axis if len(tensor.shape) != 1 else 0, len(tensor.shape))
    needed = tensor.shape[axis]
    if quant.block_size and needed is not None:
        others = tensor.shape[:axis] + tensor.shape[axis + 1 :]
        needed = shapes.element_count((*others, -(-needed // quant.block_size)))
    if needed not in (None, quant.scale.size):
        raise RuleViolation(f"has {quant.scale.size} scales, but its shape needs {needed}")
