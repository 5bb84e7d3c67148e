"""Finds the pass or the setting behind a failure, among the ``remedies`` that a backend declares."""

from __future__ import annotations

import time

from circlecheck.judging.verdicts import CaseResult
from circlecheck.targets.target import Target

#: A remedy must pass so many times in a row: a fault that depends on memory may pass once by luck.
_PASSES = 3


def find_remedy(target: Target, failure: CaseResult) -> str | None:
    """The first remedy under which a failing case passes. The search takes about one time limit at most."""
    if failure.verdict == "timeout" or failure.case.earlier:
        return None
    deadline = time.monotonic() + target.spec.timeout
    for remedy, options in target.info.remedies.items():
        if time.monotonic() > deadline:
            break
        if all(target.passes_with(failure.case, options) for _ in range(_PASSES)):
            return remedy
    return None
