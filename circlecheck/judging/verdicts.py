"""Compares actual outputs with their intervals, and gives the verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from circlecheck.judging.outputs import OutputCheck, check_output
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS, expect
from circlecheck.oracle.ir import Array
from circlecheck.oracle.ops import Settings

Verdict = Literal["pass", "mismatch", "crash", "timeout", "known", "unsupported", "undetermined"]
VERDICTS: tuple[Verdict, ...] = (
    "pass",
    "mismatch",
    "crash",
    "timeout",
    "known",
    "unsupported",
    "undetermined",
)
FAILURES: tuple[Verdict, ...] = ("mismatch", "crash", "timeout")


@dataclass(slots=True)
class CaseResult:
    """The verdict on one case and one backend. ``message`` says why, for all but a pass."""

    verdict: Verdict
    case: Case
    outputs: list[OutputCheck] = field(default_factory=list)
    reason: str = ""

    @property
    def failed(self) -> bool:
        return self.verdict in FAILURES

    @property
    def judged(self) -> int:
        return sum(output.judged for output in self.outputs)

    @property
    def undetermined(self) -> int:
        return sum(output.undetermined for output in self.outputs)

    @property
    def wrong_outputs(self) -> list[OutputCheck]:
        return [output for output in self.outputs if output.problem]

    @property
    def message(self) -> str:
        return self.reason or "; ".join(output.describe() for output in self.wrong_outputs[:3])


def conclude(case: Case, outputs: list[OutputCheck]) -> CaseResult:
    """A case passes if nothing is wrong and most of its elements, if it has any, are judged."""
    result = CaseResult("pass", case, outputs)
    if any(output.problem for output in outputs):
        result.verdict = "mismatch"
    elif (undetermined := result.undetermined) and undetermined >= result.judged:
        result.verdict, result.reason = "undetermined", "most elements have no useful interval"
    return result


def judge_case(
    case: Case, actual: Sequence[Sequence[Array]], settings: Settings = DEFAULT_SETTINGS
) -> CaseResult:
    """Judge the outputs of each call end to end."""
    checks = []
    with np.errstate(all="ignore"):
        for call, values, arrays in zip(case.calls, expect(case, settings).values, actual, strict=True):
            tensors = case.model.entry(call.signature).outputs
            if len(arrays) != len(tensors):
                return CaseResult("mismatch", case, reason=f"gave {len(arrays)} outputs, not {len(tensors)}")
            checks += [
                check_output(t, values.get(t), x, settings) for t, x in zip(tensors, arrays, strict=True)
            ]
    result = conclude(case, checks)
    plain = settings.precision is None and not settings.budgets
    if case.statistical and plain and not result.failed:
        from circlecheck.strategies.dot_products import dot_product_complaint

        if complaint := dot_product_complaint(case, checks[0].actual):
            result.verdict, result.reason = "mismatch", complaint
    return result
