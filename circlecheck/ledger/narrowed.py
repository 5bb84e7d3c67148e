"""States the wrong values of a runtime that computes float64 models in float32."""

from __future__ import annotations

import numpy as np

from circlecheck.judging.outputs import OutputCheck, check_output
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS, expect
from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import Array
from circlecheck.oracle.passes import convert_precision


def right_in_float32(case: Case, output: OutputCheck) -> Array:
    """Where a wrong output would be right for the same model with float32 in place of float64."""
    try:
        graph = convert_precision(case.graph, [("float64", "float32")])
    except CheckFailure:
        return np.asarray(False)
    tensor = graph.outputs[case.graph.outputs.index(output.tensor)]
    narrow = Case.of(graph, [x.astype(t.dtype.numpy) for t, x in zip(graph.inputs, case.inputs, strict=True)])
    actual = output.actual.astype(tensor.dtype.numpy)
    check = check_output(tensor, expect(narrow).values[0].get(tensor), actual, DEFAULT_SETTINGS)
    return np.asarray(check.problem is None) if check.wrong is None else ~check.wrong
