"""Tells an operator's own fault from one in what operators share, such as a loop, a buffer or a precision."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from circlecheck.judging.symptom import family, symptom
from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.extract import Lookup, reference_lookups
from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import Graph, Node, Tensor
from circlecheck.oracle.ops.record import lead_tensor, record_at
from circlecheck.oracle.ops.registry import find_op, traits_of
from circlecheck.oracle.ops.traits import PROBES, TRAITS, Probes
from circlecheck.oracle.passes import infer_types, validate

#: Stands among a finding's needs when unrelated operators fail on its data in the same way.
ANY_OPERATOR = "other operators too"

#: So many probes must fail alike, before more than so many have passed.
_FAILURES, _MOST_PASSES = 3, 1


def others_fail_alike(
    check: Callable[[Case], CaseResult], failure: CaseResult, allowed: Callable[[CaseResult], bool]
) -> bool:
    """Whether the dialect's probe operators show the same symptom on a failing operator's data."""
    case = failure.case
    if len(case.graph.nodes) != 1 or len(case.calls) > 1 or failure.verdict == "timeout":
        return False
    (node,), (lookup,) = case.graph.nodes, reference_lookups(case)
    probes = PROBES.get(case.model.dialect, Probes())
    trials: list[tuple[Sequence[str], Sequence[Tensor | None]]] = []
    if traits_of(node.op).elementwise and len(node.inputs) == 2:
        trials.append((probes.binary, node.inputs))
    # Most shared faults are in how results are written, but an input's size or values may set one off too.
    trials += [(probes.unary, [tensor]) for tensor in (*node.outputs[:1], lead_tensor(node))]
    for ops, operands in trials:
        failed = passed = 0
        for result in map(check, _probe_cases(ops, operands, lookup)):
            failed += symptom(result) == symptom(failure) and allowed(result)
            passed += result.verdict == "pass"
            if failed == _FAILURES:
                return True
            if passed > _MOST_PASSES:
                break
    return False


def failing_siblings(check: Callable[[Case], CaseResult], failure: CaseResult) -> list[str]:
    """The operators that share helpers with a failing one, and that fail alike when they are put in its place."""
    case = failure.case
    if len(case.graph.nodes) != 1 or len(case.calls) > 1 or failure.verdict == "timeout":
        return []
    (node,) = case.graph.nodes
    group = traits_of(node.op).helper_group
    siblings = [
        op for op, traits in TRAITS.items() if group and traits.helper_group == group and op != node.op
    ]
    swapped = {op: each for op in siblings if (each := _with_operator(case, op))}
    return [op for op, each in swapped.items() if family(symptom(check(each))) == family(symptom(failure))]


def _with_operator(case: Case, op: str) -> Case | None:
    (node,) = case.graph.nodes
    record = record_at(op, node.version if op.startswith("onnx.") else None)
    if record is None:
        return None
    options = {name: node.options.get(name, record.defaults.get(name)) for name in record.options}
    try:
        graph = infer_types(replace(case.graph, nodes=[replace(node, op=op, options=options, storage=None)]))
        validate(graph)
    except CheckFailure:
        return None
    return Case.of(graph, case.inputs)


def _probe_cases(ops: Sequence[str], operands: Sequence[Any], lookup: Lookup) -> Iterator[Case]:
    """A case for each operator that takes the operands' values."""
    if None in operands:
        return
    arrays: list[Any] = [lookup(tensor) if tensor.data is None else tensor.data for tensor in operands]
    if any(array is None for array in arrays):
        return
    inputs = [
        Tensor(f"x{index}", tensor.dtype, array.shape, tensor.quant)
        for index, (tensor, array) in enumerate(zip(operands, arrays, strict=True))
    ]
    for op in ops:
        output = replace(inputs[0], name="result")
        probe = Node(op, list(inputs), [output], dict(find_op(op).defaults))
        try:
            graph = infer_types(Graph(inputs, [output], [probe]))
            validate(graph)
        except CheckFailure:
            continue
        yield Case.of(graph, arrays)
