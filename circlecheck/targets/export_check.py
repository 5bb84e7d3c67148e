"""A second opinion on an exported ONNX model, so that our own lowering is never reported as a runtime's fault."""

from __future__ import annotations

import warnings

import numpy as np

from circlecheck.judging.verdicts import judge_case
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.formats.registry import encode, is_converted
from circlecheck.oracle.ir.text import first_line
from circlecheck.targets.target import Target


def export_problem(target: Target, case: Case) -> str | None:
    """Why a failure of this case may be our own export's doing; ``None`` if it is the backend's."""
    if not is_converted(case, target.info.format):
        return None
    if target.baseline and target.baseline.check(case).verdict == "pass":
        return None
    import onnx
    from onnx.reference import ReferenceEvaluator

    model = onnx.load_from_string(encode(case, "onnx"))
    feeds = {info.name: array for info, array in zip(model.graph.input, case.inputs, strict=True)}
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            outputs = [np.asarray(output) for output in ReferenceEvaluator(model).run(None, feeds)]
    except Exception as error:  # the evaluator raises all sorts for what it lacks
        return f"onnx.reference cannot run the export: {first_line(error)[:120]}"
    return "onnx.reference disagrees with the export too" if judge_case(case, [outputs]).failed else None
