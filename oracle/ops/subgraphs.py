"""Type and shape rules that operators with subgraphs share."""

from __future__ import annotations

from collections.abc import Sequence

from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import DType, Graph, Node, Tensor, shapes
from circlecheck.oracle.ops.rules import operand


def operands(node: Node, start: int = 0) -> list[Tensor]:
    return [operand(node, index) for index in range(start, len(node.inputs))]


def subgraph(node: Node, option: str) -> Graph:
    graph = node.options.get(option)
    if not isinstance(graph, Graph):
        raise RuleViolation(f"has no {option}")
    return graph


def match_types(first: Sequence[Tensor], first_name: str, second: Sequence[Tensor], second_name: str) -> None:
    """Two lists of tensors must agree in count and types."""
    if len(first) != len(second):
        raise RuleViolation(
            f"{first_name} and {second_name} must be equally many, but are {len(first)} and {len(second)}"
        )
    for index, (a, b) in enumerate(zip(first, second, strict=True)):
        if a.dtype is not b.dtype and DType.DYNAMIC not in (a.dtype, b.dtype):
            raise RuleViolation(
                f"{first_name} and {second_name} must have the same types, "
                f"but number {index} is {a.dtype} and {b.dtype}"
            )


def require_single(tensor: Tensor, dtype: DType, what: str) -> None:
    if tensor.dtype not in (dtype, DType.DYNAMIC):
        raise RuleViolation(f"{what} is {tensor.dtype}, but must be {dtype}")
    if any(dim not in (1, None) for dim in tensor.shape or ()):
        raise RuleViolation(
            f"{what} must have one element, but has shape {shapes.format_shape(tensor.shape)}"
        )


def shapes_hold(graph: Graph, given: Sequence[Tensor]) -> bool:
    """Whether a subgraph's declared shapes cover these inputs.

    Runtimes resize a subgraph to its operands, so files with stale shapes run; those shapes prove nothing.
    """
    return all(shapes.refines(a.shape, b.shape) for a, b in zip(given, graph.inputs, strict=True))
