"""Branches and loops: the trip limit, and joins of paths where a condition may go either way."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from circlecheck.oracle import limits
from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import Graph, Tensor, shapes
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.semantics import Undefined

#: The results of one way through a branch or a loop, and the state that it leaves.
Path = tuple[list[Interval], dict[Any, Any]]

#: A loop whose condition stays open for this many trips is one that intervals cannot follow.
_MAX_OPEN_TRIPS = 64
#: The trip at which a loop is checked for being stuck, long before the limit would end it.
_STUCK_CHECK = 64

_trips: contextvars.ContextVar[list[int] | None] = contextvars.ContextVar("trips", default=None)


class Executor(Protocol):
    """Runs subgraphs, which this module never looks into, and holds the state that they change."""

    state: dict[Any, Any]

    def run_subgraph(self, graph: Graph, inputs: Sequence[Interval]) -> list[Interval]: ...


@contextlib.contextmanager
def counting_trips() -> Iterator[None]:
    """Let all that is nested inside share one trip limit."""
    token = _trips.set(_trips.get() or [0])
    try:
        yield
    finally:
        _trips.reset(token)


def enter(machine: Executor, graph: Graph, inputs: Sequence[Interval]) -> list[Interval]:
    """Run a subgraph as one trip. Calls count too: nesting multiplies them just like loops."""
    trips = _trips.get()
    if trips is None:
        with counting_trips():
            return enter(machine, graph, inputs)
    trips[0] += 1
    if trips[0] > limits.MAX_LOOP_TRIPS:
        raise RuleViolation(f"does not end within {limits.MAX_LOOP_TRIPS:,} trips")
    return machine.run_subgraph(graph, inputs)


def single(x: Interval, what: str) -> tuple[Any, Any, Any]:
    """The value and the bounds of a condition or an index."""
    if x.value.size != 1:
        raise RuleViolation(f"{what} must have one element, but has shape {shapes.format_shape(x.shape)}")
    return x.value.item(), x.lower.item(), x.upper.item()


def run_any(machine: Executor, graphs: Sequence[Graph], inputs: Sequence[Interval]) -> list[Interval]:
    """Accept the results of any of the graphs. The first gives the reference values."""
    if len(graphs) == 1:
        return enter(machine, graphs[0], inputs)
    before, paths = machine.state, []
    with counting_trips():
        for graph in graphs:
            machine.state = dict(before)
            paths.append((enter(machine, graph, inputs), machine.state))
    return join(machine, paths)


def branch(
    machine: Executor, condition: Interval, then: Graph, otherwise: Graph, inputs: Sequence[Interval]
) -> list[Interval]:
    """The results of ``then`` if the condition holds, of ``otherwise`` if not, and of either if it is open."""
    sides = dict.fromkeys(single(condition, "condition"))
    return run_any(machine, [then if side else otherwise for side in sides], inputs)


def loop(
    machine: Executor,
    carried: list[Interval],
    condition: Callable[[list[Interval]], Interval],
    body: Callable[[list[Interval]], list[Interval]],
    undefined: Undefined,
    is_stuck: Callable[[list[Interval], list[Interval]], bool] | None = None,
) -> list[Interval]:
    """Apply ``body`` while ``condition`` holds, and accept the values of every trip at which it may end.

    ``body`` must run its subgraph by ``enter``, so that the trips count. ``is_stuck(before, after)`` may
    tell from one trip that the loop never ends.
    """
    taken: list[Path] = []
    others: list[Path] = []
    with counting_trips():
        for trip in itertools.count():
            value, certain, possible = single(condition(carried), "the condition")
            if not certain:
                (others if value or taken else taken).append((carried, dict(machine.state)))
            if not possible:
                break
            if len(others) > _MAX_OPEN_TRIPS:
                undefined("the loop may not end")
                raise NotEvaluable(f"the condition may go either way on more than {_MAX_OPEN_TRIPS} trips")
            before, carried = carried, body(carried)
            if trip == _STUCK_CHECK and certain and is_stuck and is_stuck(before, carried):
                raise RuleViolation("never ends: nothing that its condition depends on changes")
    return join(machine, taken + others)


def join(machine: Executor, paths: Sequence[Path]) -> list[Interval]:
    """Accept the results and the state of any of the paths. The first gives the reference values."""
    results, state = functools.reduce(_join_two, paths)
    machine.state = state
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
        real, imaginary = (a.map(part).hull(b.map(part)) for part in (np.real, np.imag))
        return arithmetic.complex_from(real, imaginary)
    return a.hull(b)
