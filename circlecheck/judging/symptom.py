"""How a case fails, coarsely enough to survive shrinking and finely enough to tell faults apart."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from circlecheck.judging.outputs import OutputCheck
from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.case import Case

#: An error under this share of its value is lost precision rather than wrong logic.
_SLIGHT = 0.02
#: So is one under so many widths of a float32 interval: where terms cancel, the width follows their size.
_SLIGHT_WIDTHS = 2e4
#: What float16 loses near zero.
_TINY = 1e-6
#: Two wrong values are the same if they lie within this share of their error.
_ALIKE = 0.1
#: A crash that says no more than how the process ended.
DEATH = re.compile(r"killed by|exited|\bSIG[A-Z]+")
#: The parts of an error message that vary from case to case: names, shapes and numbers.
_VARYING = re.compile(r"'[^']*'|\"[^\"]*\"|\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|\S*\d\S*")

GROSS, SLIGHT, NON_FINITE = "wrong values", "imprecise values", "wrong infinity or NaN"
IMPRECISE_SUMS, WRONG_SHAPE = "imprecise sums", "wrong shape"


def symptom(result: CaseResult) -> str:
    """How a case failed, in a few words; empty if it did not."""
    if result.verdict == "crash":
        return "crash: " + " ".join(_VARYING.sub("", result.reason.partition("\n")[0]).split())[:100]
    if result.verdict == "timeout":
        return "timeout"
    if result.verdict != "mismatch":
        return ""
    wrong = result.wrong_outputs
    if not wrong:
        return IMPRECISE_SUMS if result.outputs else "wrong output count"
    problems = {output.problem for output in wrong}
    if problems != {"values"}:
        return "wrong dtype" if "dtype" in problems else WRONG_SHAPE
    largest = _largest_operand(result.case)
    return min((_size_of_error(output, largest) for output in wrong), key=(GROSS, SLIGHT, NON_FINITE).index)


def family(symptom: str) -> str:
    """The part of a symptom that must stay while operators are cut away: later ones amplify or hide an error."""
    return "values" if symptom in (GROSS, SLIGHT, NON_FINITE) else symptom


def errs_as_much(result: CaseResult, other: CaseResult) -> bool:
    """Whether each wrong element of ``other`` is at least as far off in ``result``."""
    if not other.wrong_outputs or len(result.outputs) != len(other.outputs):
        return False
    for a, b in zip(result.outputs, other.outputs, strict=True):
        if b.problem is None:
            continue
        if (
            a.wrong is None
            or b.wrong is None
            or a.wrong.shape != b.wrong.shape
            or not b.tensor.dtype.is_float
        ):
            return False
        assert a.interval is not None and b.interval is not None
        errors = np.abs(a.actual - a.interval.value), np.abs(b.actual - b.interval.value)
        if not (errors[0] >= 0.99 * errors[1])[b.wrong].all():
            return False
    return True


def fails_alike(result: CaseResult, other: CaseResult) -> bool:
    """Whether two runs of one case have one symptom, and wrong values far nearer each other than the right ones."""
    if family(symptom(result)) != family(symptom(other)) or len(result.outputs) != len(other.outputs):
        return result.verdict == other.verdict == "crash" and _is_death(result) and _is_death(other)
    return all(map(_errs_alike, result.outputs, other.outputs))


def _is_death(crash: CaseResult) -> bool:
    return bool(DEATH.search(crash.reason))


def _errs_alike(output: OutputCheck, other: OutputCheck) -> bool:
    if output.wrong is None or other.wrong is None or other.interval is None:
        return output.problem == other.problem and output.actual.shape == other.actual.shape
    ours, theirs, right = (
        x[output.wrong | other.wrong] for x in (output.actual, other.actual, other.interval.value)
    )
    same = (ours == theirs) | ((ours != ours) & (theirs != theirs))
    if output.tensor.dtype.is_float:
        with np.errstate(all="ignore"):
            error = np.abs(theirs.astype(np.float64) - right)
            same |= np.isfinite(error) & (np.abs(ours.astype(np.float64) - theirs) <= _ALIKE * error)
    return bool(same.all())


def _largest_operand(case: Case) -> float:
    """The largest finite float that a case is given."""
    arrays = [*case.inputs, *(t.data for t in case.graph.tensors() if t.data is not None)]
    sizes = [np.abs(array) for array in arrays if array.dtype.kind == "f"]
    return min(1e100, max((float(x.max(where=np.isfinite(x), initial=0)) for x in sizes), default=0.0))


def _size_of_error(output: OutputCheck, largest: float) -> str:
    """Whether an output's wrong elements are gross, slight or not finite."""
    assert output.interval is not None and output.wrong is not None
    dtype = output.tensor.dtype
    if not (dtype.is_float or dtype.is_integer):
        return GROSS
    with np.errstate(all="ignore"):
        interval = output.interval
        expected, actual = (x.astype(np.float64)[output.wrong] for x in (interval.value, output.actual))
        error = np.abs(actual - expected)
        if not (finite := np.isfinite(error)).any():
            return NON_FINITE
        allowed: Any
        if output.tensor.quant is not None:
            allowed = 0 if interval.exact else max(2, _SLIGHT * dtype.max / 2)
        elif dtype.is_integer:
            allowed = 1e-6 * np.abs(expected)
        else:
            width = np.asarray(interval.upper - interval.lower)[output.wrong] if dtype.bits >= 32 else 0.0
            by_width = np.minimum(_SLIGHT_WIDTHS * width, _SLIGHT * max(1.0, largest) ** 2)
            allowed = np.fmax(_SLIGHT * np.abs(expected), by_width) + _TINY
        return SLIGHT if (error <= allowed)[finite].all() else GROSS
