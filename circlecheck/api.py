"""The oracle for Python programs: arrays in, intervals or a verdict out."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from circlecheck.files.matching import Arrays
from circlecheck.files.models import case_of, open_model, outputs_of
from circlecheck.files.npz import expected_arrays
from circlecheck.judging.verdicts import Verdict, judge_case
from circlecheck.oracle import formats
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.ir import Array, Graph, Model
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.passes import validate

ModelLike = Graph | Model | bytes | str | os.PathLike[str]


@dataclass(frozen=True)
class Expected:
    """One output, in its own dtype. A result is acceptable if ``lower <= result <= upper``.

    Where both bounds are NaN it must be NaN; where they span the whole type, anything goes.
    """

    name: str
    value: Array
    lower: Array
    upper: Array
    #: Where the interval is narrow enough for a result inside it to count as judged.
    determined: Array


@dataclass(frozen=True)
class Judgement:
    #: ``pass``, ``mismatch``, ``crash``, ``timeout``, ``known``, ``unsupported`` or ``undetermined``.
    verdict: Verdict
    #: Why, for anything but a pass.
    message: str
    #: How many output elements were judged, and how many had no useful interval.
    judged: int
    undetermined: int


def evaluate(model: ModelLike, inputs: Arrays, *, signature: str | None = None) -> list[Expected]:
    """The reference value and acceptance interval of each output. Inputs are a list, or a dict by name."""
    case = _case(model, inputs, signature)
    values, outputs = expect(case).values[0], []
    for tensor in case.graph.outputs:
        interval = values.get(tensor)
        value, lower, upper = expected_arrays([(tensor, interval)]).values()
        with np.errstate(all="ignore"):
            determined = acceptance.determined(interval, tensor) if interval else np.asarray(False)
        outputs.append(Expected(tensor.name, value, lower, upper, determined))
    return outputs


def judge(model: ModelLike, inputs: Arrays, outputs: Arrays, *, signature: str | None = None) -> Judgement:
    """The verdict on outputs that were computed anywhere."""
    case = _case(model, inputs, signature)
    result = judge_case(case, [outputs_of(case, outputs)])
    return Judgement(result.verdict, result.message, result.judged, result.undetermined)


def _case(subject: ModelLike, inputs: Arrays, signature: str | None) -> Case:
    if isinstance(subject, str | os.PathLike):
        model, _ = open_model(Path(subject))
    else:
        loaded = formats.read_model(subject) if isinstance(subject, bytes) else subject
        model = loaded if isinstance(loaded, Model) else Model(loaded)
        validate(model)
    return case_of(model, inputs, signature)
