"""Says how far off a whole model's output is, in a user's terms."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from circlecheck.judging.outputs import OutputCheck
from circlecheck.oracle.cases.spread_band import is_real
from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, acceptance


def with_remarks(check: OutputCheck, interval: Interval | None) -> OutputCheck:
    """A check with its largest error and its remark, where it has judged numbers."""
    dtype = check.tensor.dtype
    if interval is None or check.problem in ("dtype", "shape") or not check.judged:
        return check
    if not (dtype.is_float or dtype.is_integer):
        return check
    actual = check.actual.astype(np.float64)
    # Where anything goes, the reference value means nothing.
    meant = ~interval.unknown() | (check.by_spread == actual.size)
    errors = np.abs(actual - interval.value)
    largest = float(errors.max(where=meant & np.isfinite(errors), initial=0.0))
    remark = ""
    if check.problem and actual.size > 1 and (actual == actual.flat[0]).all():
        remark = f"every element is {check.actual.flat[0]!s}"
    elif is_real(check.tensor) and not check.undetermined:
        remark = top_class(actual, acceptance.stored_value(interval, dtype).astype(np.float64))
        if remark and not check.problem:
            remark += ", a near-tie"
    return replace(check, max_error=largest, remark=remark)


def top_class(actual: Array, reference: Array) -> str:
    """The first change of the highest score, for a vector of scores or a batch of them."""
    if not actual.ndim or actual.shape[-1] < 2 or (actual.ndim > 2 and actual.size != actual.shape[-1]):
        return ""
    actual, reference = (array.reshape(-1, array.shape[-1]) for array in (actual, reference))
    for row, (scores, expected) in enumerate(zip(actual, reference, strict=True)):
        if expected[scores.argmax()] < expected.max() and scores[expected.argmax()] < scores.max():
            place = f" in row {row}" if len(actual) > 1 else ""
            return f"top class changed from {expected.argmax()} to {scores.argmax()}{place}"
    return ""
