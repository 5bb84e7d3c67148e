"""Further calls of a finished graph, on newly drawn data."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.cases.case import Invocation
from circlecheck.oracle.interpreter import Interpreter, Values
from circlecheck.oracle.ir import Array, Graph, Tensor
from circlecheck.strategies.draft import Draft, is_mostly_determined, real_values
from circlecheck.strategies.values import fill

#: The calls of one case have at most so many elements in all, for they are kept in memory together.
_MOST_ELEMENTS = 2**22


def fresh_calls(draft: Draft, graph: Graph, attempts: int) -> list[tuple[Invocation, Values]]:
    """Each call with its intervals. Data that the graph's generators would not have taken is dropped."""
    if draft.interpreter.state or draft.domains.keys().isdisjoint(graph.inputs):
        return []
    elements = sum(draft.values[tensor].value.size for tensor in graph.tensors() if tensor in draft.values)
    calls = []
    with np.errstate(all="ignore"):
        for _ in range(min(attempts, _MOST_ELEMENTS // max(1, elements))):
            inputs = [_drawn(draft, tensor) for tensor in graph.inputs]
            interpreter = Interpreter(draft.plan.settings)
            values = interpreter.run(graph, inputs)
            if not (interpreter.undefined or interpreter.unevaluated) and _would_be_kept(
                draft, graph, values
            ):
                calls.append((Invocation(inputs), values))
    return calls


def _drawn(draft: Draft, tensor: Tensor) -> Array:
    """Indices, lengths and the like, which a generator has made to measure, stay as they are."""
    first = draft.feeds[tensor]
    if tensor not in draft.domains:
        return first
    return fill(draft.source, tensor.dtype, first.shape, draft.domains[tensor], tensor.quant, wild=draft.wild)


def _would_be_kept(draft: Draft, graph: Graph, values: Values) -> bool:
    demands = [(tensor, domain) for tensor, domain in draft.demands if tensor in values]
    return all(domain.holds(real_values(tensor, values[tensor])) for tensor, domain in demands) and all(
        tensor in values and is_mostly_determined(tensor, values[tensor]) for tensor in graph.outputs
    )
