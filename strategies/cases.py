"""Turns choices into a finished case. Hypothesis and campaigns both come through here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.cases.expectation import expect, remember
from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import Array, Graph, Model, Node, Signature, Tensor
from circlecheck.oracle.ops import record_of
from circlecheck.oracle.passes import infer_types
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.fresh_data import fresh_calls
from circlecheck.strategies.plan import Plan
from circlecheck.strategies.recipes import Recipe
from circlecheck.strategies.scales import SMALL, Scale
from circlecheck.strategies.source import Source


@dataclass(frozen=True)
class Odds:
    """How often a case has each feature that not every backend takes."""

    wild_values: float = 0.12
    dynamic_dimensions: float = 0.03
    variable_operands: float = 0.02
    #: For a graph with state.
    repeated_calls: float = 0.5
    signatures: float = 0.01
    #: A second call on other data, which shows what a backend wrongly keeps from the first.
    other_data: float = 0.0
    #: Up to ``calls`` calls, each on data of its own.
    fresh_data: float = 0.0
    calls: int = 1


USUAL = Odds()
#: One call of one static graph.
PLAIN = Odds(dynamic_dimensions=0, variable_operands=0, repeated_calls=0, signatures=0)


def generate(
    source: Source,
    plan: Plan,
    size: int,
    odds: Odds = USUAL,
    first: Recipe | None = None,
    scale: Scale = SMALL,
) -> Case | None:
    """A case of up to ``size`` operators, or ``None`` in the rare event that no attempt fitted."""
    case = _generate(source, plan, size, odds, first, scale)
    if case and plan.limits.problem(case):
        # A size was left open, an operand was made variable, or a subgraph was put together by hand.
        case = _generate(source, plan, size, PLAIN, first, scale)
    if case and plan.opsets and not any(node.op.startswith("onnx.") for node in case.graph.nodes):
        case.model.opsets[""] = max(plan.opsets)  # no node says which
    return None if case and plan.limits.problem(case) else case


def _generate(
    source: Source, plan: Plan, size: int, odds: Odds, first: Recipe | None, scale: Scale
) -> Case | None:
    with np.errstate(all="ignore"):
        has_signatures = plan.dialect == "circle"
        if has_signatures and size > 1 and first is None and source.chance(odds.signatures):
            return _with_signatures(source, plan, size)
        draft = Draft(source, plan, wild=source.chance(odds.wild_values), scale=scale)
        plan.grow(draft, size, first)
    if not draft.nodes:
        return None
    graph = draft.graph(_outputs(draft), "main")
    inputs = [draft.feeds[tensor] for tensor in graph.inputs]
    if source.chance(odds.other_data) and (case := with_other_data(graph, inputs)):
        return case
    if draft.interpreter.state and source.chance(odds.repeated_calls):
        return Case(Model(graph), [Invocation(inputs)] * source.integer(2, 3))
    if odds.dynamic_dimensions and draft.symbols and (loose := _with_symbols(graph, draft.symbols)):
        return Case.of(loose, inputs)
    if source.chance(odds.dynamic_dimensions) and (loose := _with_dynamic_dimensions(source, graph)):
        return Case.of(loose, inputs)
    if source.chance(odds.variable_operands) and (case := _with_variable_operand(source, graph, inputs)):
        return case
    case = Case.of(graph, inputs)
    evaluated = [draft.values]
    if odds.calls > 1 and source.chance(odds.fresh_data):
        for call, values in fresh_calls(draft, graph, odds.calls - 1):
            case.calls.append(call)
            evaluated.append(values)
    remember(case, evaluated, plan.settings)
    return case


def with_other_data(graph: Graph, inputs: Sequence[Array]) -> Case | None:
    """Two calls, the second with each input's elements in reverse order and each flag flipped.

    That keeps values in their operators' domains. ``None`` if it changes nothing, or is undefined after all.
    """
    others = [np.asarray(~x) if x.dtype == bool else np.flip(x).copy() for x in inputs]
    if all(x.tobytes() == y.tobytes() for x, y in zip(inputs, others, strict=True)):
        return None
    case = Case(Model(graph), [Invocation(inputs), Invocation(others)])
    expectation = expect(case)
    return None if expectation.undefined or expectation.unevaluated else case


def _outputs(draft: Draft) -> list[Tensor]:
    """What no node uses, and now and then an intermediate."""
    used = {tensor for node in draft.nodes for tensor in node.inputs}
    results = [tensor for node in draft.nodes for tensor in node.outputs if tensor.dtype.is_numeric]
    for node in draft.nodes:
        # Converters drop the results that nobody wants, and runtimes have a path of their own for those.
        if len(node.outputs) > 1 and draft.source.chance(0.25):
            unwanted = draft.source.choice(node.outputs)
            if any(tensor is not unwanted and tensor in results for tensor in node.outputs):
                used.add(unwanted)
    exposed = 0.3 if draft.source.chance(0.25) else 0.0
    return [tensor for tensor in results if tensor not in used or draft.source.chance(exposed)]


def _with_signatures(source: Source, plan: Plan, size: int) -> Case | None:
    signatures, calls = [], []
    for key, count in (("first", size - size // 2), ("second", size // 2)):
        draft = Draft(source, plan)
        plan.grow(draft, count)
        # Resource variables would be shared by name between graphs that were evaluated apart.
        if not draft.nodes or draft.interpreter.state:
            return generate(source, plan, size, PLAIN)
        graph = draft.graph(_outputs(draft), key)
        named = [{tensor.name: tensor for tensor in side} for side in (graph.inputs, graph.outputs)]
        signatures.append(Signature(key, graph, *named))
        calls.append(Invocation([draft.feeds[tensor] for tensor in graph.inputs], key))
    return Case(Model(signatures[0].graph, signatures), [calls[index] for index in source.permutation(2)])


def _inferred(graph: Graph) -> Graph | None:
    """The graph inferred anew, with its former static shapes as the sizes that a file gives."""
    try:
        loose = infer_types(graph)
    except CheckFailure:
        return None
    for old, new in zip(graph.tensors(), loose.tensors(), strict=False):
        if new.shape is None:
            return None
        if None in new.shape and new.shape_hint is None and old.shape is not None and None not in old.shape:
            new.shape_hint = old.shape  # type: ignore[assignment]
    return loose


def _with_dynamic_dimensions(source: Source, graph: Graph) -> Graph | None:
    candidates = [tensor for tensor in graph.inputs if tensor.shape]
    if not candidates:
        return None
    old = source.choice(candidates)
    assert old.shape
    axis = source.integer(0, len(old.shape) - 1) if source.chance(0.4) else 0
    new = replace(old, shape=(*old.shape[:axis], None, *old.shape[axis + 1 :]), shape_hint=old.shape)  # type: ignore[arg-type]
    return _inferred(
        _substituted(graph, old, new, [new if tensor is old else tensor for tensor in graph.inputs])
    )


def _with_symbols(graph: Graph, symbols: Mapping[Tensor, tuple[str, ...]]) -> Graph | None:
    for old in [tensor for tensor in graph.inputs if tensor in symbols]:
        shape = tuple(
            None if name else size for name, size in zip(symbols[old], old.shape or (), strict=True)
        )
        new = replace(old, shape=shape, shape_hint=old.shape, dim_names=symbols[old])  # type: ignore[arg-type]
        graph = _substituted(graph, old, new, [new if tensor is old else tensor for tensor in graph.inputs])
    return _inferred(graph)


def _with_variable_operand(source: Source, graph: Graph, inputs: list[Array]) -> Case | None:
    """Feed a shape, an axis or the like at run time."""
    candidates = [tensor for node in graph.nodes for tensor in _structural_constants(node)]
    if not candidates:
        return None
    old = source.choice(candidates)
    new = replace(old, data=None)
    loose = _inferred(_substituted(graph, old, new, [*graph.inputs, new]))
    return Case.of(loose, [*inputs, np.asarray(old.data)]) if loose else None


def _structural_constants(node: Node) -> list[Tensor]:
    record = record_of(node)
    assert record is not None
    operands = [tensor for index, tensor in enumerate(node.inputs) if index in record.structural]
    return [tensor for tensor in operands if tensor is not None and tensor.data is not None]


def _substituted(graph: Graph, old: Tensor, new: Tensor, inputs: list[Tensor]) -> Graph:
    nodes = [replace(node, inputs=[new if t is old else t for t in node.inputs]) for node in graph.nodes]
    return Graph(inputs, graph.outputs, nodes, graph.name)
