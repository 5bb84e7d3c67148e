"""Gives the verdict on all outputs of a case."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from circlecheck.backends import Outcome
from circlecheck.judging.outputs import OutputCheck, check_output
from circlecheck.judging.steps import without_passed_through
from circlecheck.judging.whole_model import refine
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS, expected_results
from circlecheck.oracle.cases.points import undefined_input
from circlecheck.oracle.ir import Array, Node
from circlecheck.oracle.ir.text import printable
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
_WORST_FIRST = ("mismatch", "unsupported", "undetermined", "known", "pass")


@dataclass(slots=True)
class CaseResult:
    """The verdict on one case and one backend. ``message`` says why, for all but a pass."""

    verdict: Verdict
    case: Case
    outputs: list[OutputCheck] = field(default_factory=list)
    reason: str = ""
    #: The nodes that a delegate or a provider left to the CPU, and which are therefore untested.
    fell_back: frozenset[Node] = frozenset()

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


class _Counted(Protocol):
    judged: int
    undetermined: int


def mostly_judged(outputs: Sequence[_Counted]) -> bool:
    """Whether more elements are judged than not, if there are any."""
    undetermined = sum(output.undetermined for output in outputs)
    return not undetermined or sum(output.judged for output in outputs) > undetermined


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict that stands for several. Of failures it is the first."""
    return min(
        verdicts, key=lambda verdict: _WORST_FIRST.index("mismatch" if verdict in FAILURES else verdict)
    )


def conclude(case: Case, outputs: list[OutputCheck]) -> CaseResult:
    """A case passes if nothing is wrong and most elements are judged; a whole model, if some of each output are."""
    if any(output.problem for output in outputs):
        return CaseResult("mismatch", case, outputs)
    if not mostly_judged(outputs):
        means = "neither a useful interval nor a useful spread" if case.by_spread else "no useful interval"
        return CaseResult("undetermined", case, outputs, f"most elements have {means}")
    unjudged = [output for output in outputs if output.undetermined and not output.judged]
    if case.by_spread and unjudged:
        reason = f"no element of output '{printable(unjudged[0].tensor.name)}' could be judged"
        return CaseResult("undetermined", case, outputs, reason)
    return CaseResult("pass", case, outputs)


def by_spread(case: Case, checks: Sequence[OutputCheck], settings: Settings) -> CaseResult:
    """The verdict on a whole model, given the checks of its outputs against their intervals."""
    return conclude(case, without_passed_through(refine(case, checks, settings), case.graph.nodes))


def judge_outcome(case: Case, outcome: Outcome, settings: Settings) -> CaseResult:
    """Judge whatever came of a run. Only input that is really undefined excuses a crash or a hang."""
    if outcome.status == "ok":
        return judge_case(case, outcome.outputs, settings)
    if outcome.status != "unsupported" and (why := undefined_input(case, settings)):
        return CaseResult("undetermined", case, reason=f"failed on undefined input ({why})")
    return CaseResult(outcome.status, case, reason=outcome.message)


def judge_case(
    case: Case, actual: Sequence[Sequence[Array]], settings: Settings = DEFAULT_SETTINGS
) -> CaseResult:
    """Judge the outputs of each call end to end."""
    checks = []
    with np.errstate(all="ignore"):
        for call, results, arrays in zip(case.calls, expected_results(case, settings), actual, strict=True):
            tensors = case.model.entry(call.signature).outputs
            if len(arrays) != len(tensors):
                return CaseResult("mismatch", case, reason=f"gave {len(arrays)} outputs, not {len(tensors)}")
            checks += [check_output(*each, settings) for each in zip(tensors, results, arrays, strict=True)]
    result = by_spread(case, checks, settings) if case.by_spread else conclude(case, checks)
    if case.statistical and not result.failed:
        from circlecheck.strategies.dot_products import dot_product_complaint, has_float32_errors

        if has_float32_errors(case, settings) and (
            complaint := dot_product_complaint(case, checks[0].actual)
        ):
            result.verdict, result.reason = "mismatch", complaint
    return result
