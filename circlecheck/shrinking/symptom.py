"""How a case fails, coarsely enough to survive shrinking and finely enough to tell faults apart."""

from __future__ import annotations

import re

import numpy as np

from circlecheck.judging import OutputCheck, Result

#: An error under this share of the output's scale is lost precision rather than wrong logic.
_SLIGHT = 0.02
_VARYING = re.compile(r"'[^']*'|\"[^\"]*\"|\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|\S*\d\S*")

GROSS, SLIGHT, NON_FINITE = "wrong values", "imprecise values", "wrong infinity or NaN"


def symptom(result: Result) -> str:
    """A few words; empty if the case did not fail."""
    if result.verdict == "crash":
        return "crash: " + " ".join(_VARYING.sub("", result.reason.partition("\n")[0]).split())[:100]
    if result.verdict != "mismatch":
        return "timeout" if result.verdict == "timeout" else ""
    wrong = result.wrong_outputs
    if not wrong:
        return "imprecise sums" if result.outputs else "wrong output count"
    problems = {output.problem for output in wrong}
    if problems != {"values"}:
        return "wrong dtype" if "dtype" in problems else "wrong shape"
    return min(map(_size_of_error, wrong), key=(GROSS, SLIGHT, NON_FINITE).index)


def family(symptom: str) -> str:
    """What must stay the same while operators are cut away: later ones amplify or hide an error."""
    return "values" if symptom in (GROSS, SLIGHT, NON_FINITE) else symptom


def _size_of_error(output: OutputCheck) -> str:
    assert output.interval is not None and output.wrong is not None
    dtype = output.tensor.dtype
    if not (dtype.is_float or dtype.is_integer):
        return GROSS
    with np.errstate(all="ignore"):
        expected = output.interval.value.astype(np.float64)
        error = np.abs(output.actual.astype(np.float64) - expected)[output.wrong]
        error = error[np.isfinite(error)]
        if not error.size:
            return NON_FINITE
        if output.tensor.quant is not None:
            return SLIGHT if error.max() <= max(2, _SLIGHT * dtype.max / 2) else GROSS
        scale = np.abs(expected).max(where=np.isfinite(expected), initial=0.0)
        return SLIGHT if error.max() <= _SLIGHT * scale else GROSS
