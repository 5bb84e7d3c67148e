"""Splits a failure into its faults: those that the ledger knows, and new ones."""

from __future__ import annotations

from dataclasses import dataclass, field

from circlecheck.judging.verdicts import CaseResult, Verdict
from circlecheck.ledger import Ledger
from circlecheck.ledger.entry import Entry
from circlecheck.oracle.cases.extract import extract, reference_lookups
from circlecheck.shrinking.isolate import Core, find_core
from circlecheck.targets.export_check import doubt_about_export
from circlecheck.targets.live import LiveTarget

_MAX_FAULTS = 8


@dataclass
class Triage:
    known: list[tuple[Core, list[Entry]]] = field(default_factory=list)
    new: list[Core] = field(default_factory=list)
    #: Failures that may be our ONNX export's, with the reason for the doubt.
    doubtful: list[tuple[Core, str]] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return self.new[0].result.verdict if self.new else "undetermined" if self.doubtful else "known"

    @property
    def may_have_overrun(self) -> bool:
        """Whether a known fault that can also crash gave a result instead: it may have written out of bounds."""
        return any(
            core.result.verdict == "mismatch" and "crash" in entry.symptoms
            for core, entries in self.known
            for entry in entries
        )


def triage(runner: LiveTarget, ledger: Ledger, failure: CaseResult) -> Triage:
    """Cut each fault's operators out and run the rest again, so that no fault hides behind another."""
    found = Triage()
    for _ in range(_MAX_FAULTS):
        core = find_core(runner, failure)
        if entries := ledger.explain(core.result):
            found.known.append((core, entries))
        elif doubt := doubt_about_export(runner, core.result.case):
            found.doubtful.append((core, doubt))
        else:
            found.new.append(core)
        case = failure.case
        rest = [node for node in case.graph.nodes if node not in core.nodes]
        if len(case.entries()) > 1 or not 0 < len(rest) < len(case.graph.nodes):
            break
        remainder = extract(case.graph, rest, reference_lookups(case))
        if remainder is None or not (failure := runner.check(remainder)).failed:
            break
    return found
