"""Whether an entry still holds: its reproducer fails, and its conditions explain that failure."""

from __future__ import annotations

from circlecheck.findings.folder import load_case
from circlecheck.judging.verdicts import CaseResult
from circlecheck.ledger import Ledger
from circlecheck.ledger.entry import KnownFault
from circlecheck.oracle.ir.text import first_line
from circlecheck.targets.target import Target


def reproduce(entry: KnownFault, target: Target) -> tuple[CaseResult, str | None]:
    """The reproducer's result on a backend, and what is amiss with the entry there, if anything."""
    if entry.applies_to(target.info) and target.limits:
        with target.without_limits():  # the entry says that this backend has run it
            return reproduce(entry, target)
    case, _ = load_case(entry.reproducer)
    result = target.check(case)
    if result.failed and not Ledger([entry]).explain(result):
        # How a fault in memory shows depends on the heap that earlier cases have left.
        target.restart()
        result = target.check(case, full_timeout=True)
    if entry.is_erratic:
        target.restart()  # it may have corrupted the process
    if not result.failed:
        return result, f"no longer reproduces ({result.verdict})"
    if not Ledger([entry]).explain(result):
        return result, f"fails in a way that the entry does not cover: {first_line(result.message)}"
    return result, None
