"""The oracle for Python programs: arrays in, intervals or a verdict out."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from circlecheck.files.matching import Arrays
from circlecheck.files.models import ModelLike, case_of, outputs_of, valid_model
from circlecheck.files.npz import expected_arrays
from circlecheck.judging.verdicts import CaseResult, Verdict, judge_case
from circlecheck.ledger.harms import Harm
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS
from circlecheck.oracle.cases.spread_outputs import expected_of
from circlecheck.oracle.ir import Array


@dataclass(frozen=True)
class Expected:
    """One output, in its own dtype. A result is acceptable if ``lower <= result <= upper``.

    Where both bounds are NaN it must be NaN; where they span the whole type, anything goes.
    """

    name: str
    value: Array
    lower: Array
    upper: Array
    #: Where the bounds are narrow enough for a result inside them to count as judged.
    determined: Array
    #: Where that is owed to the sampled spread, an estimate. ``judge`` also weighs those elements together.
    by_spread: Array = field(default_factory=lambda: np.asarray(False))


@dataclass(frozen=True)
class Judgement:
    #: ``pass``, ``mismatch``, ``crash``, ``timeout``, ``known``, ``unsupported`` or ``undetermined``.
    verdict: Verdict
    #: Why, for anything but a pass.
    message: str
    #: How many output elements were judged, and how many could not be.
    judged: int
    undetermined: int
    #: How many of the judged elements only the sampled spread could judge, and the error in units of it.
    by_spread: int = 0
    error_over_spread: float | None = None
    #: The largest error of an element; in steps for a quantized output.
    max_error: float | None = None
    #: What the error means to a user, such as ``top class changed from 3 to 7``.
    remark: str = ""
    #: For a new fault that a ``Checker`` has met, how much it matters.
    harm: Harm | None = None

    @classmethod
    def of(cls, result: CaseResult) -> Judgement:
        """A result without its arrays. Of several outputs it tells the worst errors."""
        outputs = result.outputs
        ratios = [output.error_over_spread for output in outputs if output.error_over_spread is not None]
        errors = [output.max_error for output in outputs if output.max_error is not None]
        return cls(
            result.verdict,
            result.message,
            result.judged,
            result.undetermined,
            sum(output.by_spread for output in outputs),
            max(ratios, default=None),
            max(errors, default=None),
            "; ".join(output.remark for output in outputs if output.remark),
        )


def evaluate(model: ModelLike, inputs: Arrays, *, signature: str | None = None) -> list[Expected]:
    """The reference value and acceptance interval of each output. Inputs are a list, or a dict by name."""
    outputs = []
    for output in expected_of(_case(model, inputs, signature), DEFAULT_SETTINGS):
        value, lower, upper = expected_arrays([(output.tensor, output.interval)]).values()
        outputs.append(Expected(output.tensor.name, value, lower, upper, output.determined, output.by_spread))
    return outputs


def judge(model: ModelLike, inputs: Arrays, outputs: Arrays, *, signature: str | None = None) -> Judgement:
    """The verdict on outputs that were computed anywhere."""
    case = _case(model, inputs, signature)
    return Judgement.of(judge_case(case, [outputs_of(case, outputs)]))


def _case(subject: ModelLike, inputs: Arrays, signature: str | None) -> Case:
    return case_of(valid_model(subject), inputs, signature).again(by_spread=True)
