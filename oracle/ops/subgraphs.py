"""What operators with subgraphs share: signatures, the trip limit, and paths that may go either way."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from circlecheck.oracle import limits
from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import DType, Graph, Node, Tensor, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import operand

#: The results of one way through a branch or a loop, and the state that it leaves.
Path = tuple[list[Interval], dict[Any, Any]]

_trips: contextvars.ContextVar[list[int] | None] = contextvars.ContextVar("trips", default=None)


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


@contextlib.contextmanager
def counting_trips() -> Iterator[None]:
    """Let all that is nested inside share one trip limit."""
    token = _trips.set(_trips.get() or [0])
    try:
        yield
    finally:
        _trips.reset(token)


def enter(ctx: Context, graph: Graph, inputs: Sequence[Interval]) -> list[Interval]:
    """Run a subgraph as one trip. Calls count too: nesting multiplies them just like loops."""
    trips = _trips.get()
    if trips is None:
        with counting_trips():
            return enter(ctx, graph, inputs)
    trips[0] += 1
    if trips[0] > limits.MAX_LOOP_TRIPS:
        raise RuleViolation(f"does not end within {limits.MAX_LOOP_TRIPS:,} trips")
    return ctx.machine.run_subgraph(graph, inputs)


def single(x: Interval, what: str) -> tuple[Any, Any, Any]:
    """The value and the bounds of a condition or an index."""
    if x.value.size != 1:
        raise RuleViolation(f"{what} must have one element, but has shape {shapes.format_shape(x.shape)}")
    return x.value.item(), x.lower.item(), x.upper.item()


def join(ctx: Context, paths: Sequence[Path]) -> list[Interval]:
    """Accept the results and the state of any of the paths. The first gives the reference values."""
    results, state = functools.reduce(_join_two, paths)
    ctx.machine.state = state
    if None in results:
        raise NotEvaluable("the condition may go either way, and the results then differ in shape")
    return results


def _join_two(first: Path, second: Path) -> tuple[list[Any], dict[Any, Any]]:
    state = {key: _either(first[1].get(key), second[1].get(key)) for key in first[1] | second[1]}
    for key in state:
        if isinstance(key, Tensor) and state[key] is None:
            state[key] = Interval.anything((first[1].get(key) or second[1][key]).shape, key.dtype)
    return [_either(a, b) for a, b in zip(first[0], second[0], strict=True)], state


def _either(a: Any, b: Any) -> Any:
    """What covers both, or ``None`` if nothing does."""
    if a is b:
        return a
    if not (isinstance(a, Interval) and isinstance(b, Interval)):
        return None
    if a.shape != b.shape or a.value.dtype != b.value.dtype:
        return None
    if a.value.dtype == object:
        return a if a.exact and b.exact and np.array_equal(a.value, b.value) else None
    if a.value.dtype.kind == "c":
        return from_parts(a.map(np.real).hull(b.map(np.real)), a.map(np.imag).hull(b.map(np.imag)))
    return a.hull(b)


def from_parts(real: Interval, imaginary: Interval) -> Interval:
    """A complex interval. Multiplying by 1j would turn infinite bounds into NaN."""
    return Interval.combine(lambda x, y: np.stack([x, y], -1).view(np.complex128)[..., 0], real, imaginary)
