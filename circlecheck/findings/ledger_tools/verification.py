"""Whether an entry still holds: its reproducer fails, and its conditions explain that failure."""

from __future__ import annotations

from circlecheck.findings.folder import load_case
from circlecheck.judging.verdicts import CaseResult
from circlecheck.ledger import Ledger
from circlecheck.ledger.entry import Entry
from circlecheck.targets.live import LiveTarget


def reproduce(entry: Entry, runner: LiveTarget) -> tuple[CaseResult, str | None]:
    """The reproducer's result on a backend, and what is amiss with the entry there, if anything."""
    case, _ = load_case(entry.reproducer)
    runner.refresh()
    result = runner.check(case)
    if result.failed and not Ledger([entry]).explain(result):
        # How a fault in memory shows depends on the heap that earlier cases have left.
        runner.restart()
        result = runner.check(case, patient=True)
    if not result.failed:
        return result, f"no longer reproduces ({result.verdict})"
    if not Ledger([entry]).explain(result):
        return result, f"fails in a way that the entry does not cover: {result.message.partition(chr(10))[0]}"
    return result, None
