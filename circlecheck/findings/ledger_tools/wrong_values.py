"""Finds an expression for what a fault gives, so that its entry excuses nothing else."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from circlecheck.judging.symptom import SLIGHT, symptom
from circlecheck.judging.verdicts import CaseResult
from circlecheck.ledger import Ledger
from circlecheck.ledger.conditions import Condition
from circlecheck.ledger.entry import KnownFault
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.errors import CirclecheckError
from circlecheck.strategies.model_inputs import seeded_input_sets
from circlecheck.targets.target import Target

_OTHER_INPUTS = 12
#: An entry for lost precision excuses so many times the largest error that was seen.
_ERROR_MARGIN = 4


def stated_value(entry: KnownFault, failure: CaseResult, target: Target) -> str:
    """The first ``where`` that explains a failure, and all those on other inputs; empty if there is none.

    A shrunk case has few elements, which many expressions fit by chance.
    """
    failures = [failure, *(each for each in _on_other_inputs(failure.case, target) if each.wrong_outputs)]
    failures = [each for each in failures if Ledger([entry]).explain(each)]
    is_real = all(o.tensor.dtype.is_float or o.tensor.dtype.is_integer for o in failure.wrong_outputs)
    if not (failures and failure.wrong_outputs and is_real):
        return ""
    if any(output.wrong is None for each in failures for output in each.wrong_outputs):
        return ""
    with np.errstate(all="ignore"):
        candidates = list(_candidates(failures))
    for text in candidates:
        narrowed = Ledger([replace(entry, where=Condition(text))])
        if all(map(narrowed.explain, failures)):
            return text
    return ""


def _on_other_inputs(case: Case, target: Target) -> Iterator[CaseResult]:
    if len(case.calls) > 1 or case.earlier:
        return
    try:
        input_sets = seeded_input_sets(case.graph, 0, _OTHER_INPUTS)
    except CirclecheckError:
        return
    for inputs in input_sets:
        yield target.check(Case.of(case.model, inputs))


def _candidates(failures: list[CaseResult]) -> Iterator[str]:
    """Guesses from the first wrong element, the most telling first."""
    actual, expected = (float(values[0]) for values in _wrong_elements(failures[0]))
    if np.isnan(actual):
        yield "isnan(actual)"
    else:
        yield f"near(actual, {actual!r})"
    yield "isinf(actual)"
    yield "out.shape == inputs[0].shape and near(actual, inputs[0].values)"
    if all(symptom(each) == SLIGHT for each in failures):
        yield _small_error(failures)
    elif np.isfinite(actual - expected):
        yield f"near(actual, float(expected) + {actual - expected:.7g})"
        if expected:
            yield f"near(actual, float(expected) * {actual / expected:.7g})"


def _small_error(failures: list[CaseResult]) -> str:
    actual, expected = (np.concatenate(each) for each in zip(*map(_wrong_elements, failures), strict=True))
    errors = np.abs(actual - expected)
    if not failures[0].wrong_outputs[0].tensor.dtype.is_float:
        return f"abs(float(actual) - expected) <= {np.nanmax(errors) + 1:.0f}"
    share = _ERROR_MARGIN * np.nanmax(errors / (1 + np.abs(expected)))
    return f"abs(float(actual) - expected) <= {share:.1e} * (1 + abs(expected))"


def _wrong_elements(failure: CaseResult) -> tuple[np.ndarray, np.ndarray]:
    output = failure.wrong_outputs[0]
    assert output.interval is not None
    actual, expected = (
        np.asarray(x[output.wrong], np.float64) for x in (output.actual, output.interval.value)
    )
    return actual, expected
