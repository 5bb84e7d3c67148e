"""Tells an operator's own fault from one in what operators share, such as a loop, a buffer or a precision."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from circlecheck.judging.symptom import symptom
from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.extract import reference_lookups
from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import Graph, Node, Tensor
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.record import lead_tensor
from circlecheck.oracle.passes import infer_types, validate
from circlecheck.targets.live import LiveTarget

#: Stands among a finding's needs when unrelated operators fail on its data in the same way.
ANY_OPERATOR = "other operators too"

_UNARY = ("NEG", "ABS", "SQUARE", "LEAKY_RELU", "TANH")
_BINARY = ("ADD", "MAXIMUM", "MUL", "SQUARED_DIFFERENCE", "MINIMUM")
_WITNESSES, _MOST_PASSES = 3, 1


def others_fail_alike(runner: LiveTarget, failure: CaseResult, allowed: Callable[[CaseResult], bool]) -> bool:
    case = failure.case
    if len(case.graph.nodes) != 1 or len(case.calls) > 1 or failure.verdict == "timeout":
        return False
    (node,), (lookup,) = case.graph.nodes, reference_lookups(case)
    elementwise = OPS[node.op].operands == OPS["ADD"].operands if node.op in OPS else False
    # Most shared faults are in how results are written, but an input's size or values may set one off too.
    trials: list[tuple[tuple[str, ...], list[Any]]] = [(_BINARY, node.inputs)] if elementwise else []
    trials += [(_UNARY, [tensor]) for tensor in (*node.outputs[:1], lead_tensor(node))]
    for ops, operands in trials:
        arrays: list[Any] = [t and (lookup(t) if t.data is None else t.data) for t in operands]
        if any(array is None for array in arrays):
            continue
        inputs = [
            Tensor(f"x{index}", tensor.dtype, array.shape, tensor.quant)
            for index, (tensor, array) in enumerate(zip(operands, arrays, strict=True))
        ]
        failed = passed = 0
        for op in ops:
            output = replace(inputs[0], name="result")
            probe = Node(op, list(inputs), [output], dict(OPS[op].defaults))
            try:
                validate(graph := infer_types(Graph(inputs, [output], [probe])))
            except CheckFailure:
                continue
            result = runner.check(Case.of(graph, arrays))
            failed += symptom(result) == symptom(failure) and allowed(result)
            passed += result.verdict == "pass"
            if failed == _WITNESSES:
                return True
            if passed > _MOST_PASSES:
                break
    return False
