"""One run of one command: summary.json, which is also what ``--json`` prints."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, field

from circlecheck import __version__
from circlecheck.files.documents import read_document, write_document
from circlecheck.findings.folder import Finding
from circlecheck.findings.record import FindingRecord
from circlecheck.judging.verdicts import FAILURES, VERDICTS, Verdict
from circlecheck.ledger.harms import Harm, rank
from circlecheck.pipeline.config import Config
from circlecheck.pipeline.report import CaseReport
from circlecheck.summary.status import BUG, ExitStatus, place_of
from circlecheck.summary.tally import Elements, Tally, no_verdicts

FORMAT_VERSION = 1


class Covered(Struct):
    points: int
    pairs: int


class Details(Struct, omit_defaults=True):
    """What is particular to the command."""

    seed: int | None = None
    config: Config | None = None
    coverage: Covered | None = None
    model: str | None = None
    dialect: str | None = None
    opset: int | None = None
    ops: tuple[str, ...] | None = None
    dtypes: tuple[str, ...] | None = None
    max_ops: int | None = None


class Summary(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    circlecheck: str = __version__
    command: str
    cases: int = 0
    operators: int = 0
    #: In a campaign, the operators counted once for each call.
    operator_calls: int = 0
    seconds: float = 0.0
    #: The totals over all backends, and the findings' folders, as ``completed`` has last worked them out.
    verdicts: dict[Verdict, int] = field(default_factory=no_verdicts)
    elements: Elements = field(default_factory=Elements.none)
    folders: list[str] = field(default_factory=list, name="findings")
    #: By folder.
    findings: dict[str, FindingRecord] = field(default_factory=dict, name="finding_details")
    #: The reason of each ledger entry that was met.
    known: dict[str, str] = {}
    #: Sentences for the reader.
    notes: list[str] = []
    #: Exceptions in circlecheck itself: the first message of each, by where it was raised.
    internal_errors: dict[str, str] = {}
    #: The least harm that fails the run, if not every finding does.
    fail_on: Harm | None = None
    details: Details = field(default_factory=Details)
    backends: dict[str, Tally] = {}

    def add(self, label: str, report: CaseReport, out: Path | None = None) -> None:
        """Count one case on one backend. With ``out``, write the findings that open a fault group there."""
        if out:
            self.add_findings((f.finding for f in report.new_faults if f.finding and f.is_first), out)
        self.backends[label].add(report)
        self.known.update({entry.id: entry.reason for entry in report.known_entries})
        self.add_notes(f"{label} {note}" for note in report.notes)

    def add_notes(self, notes: Iterable[str]) -> None:
        for note in notes:
            if note not in self.notes:
                self.notes.append(note)

    def add_internal_error(self, error: Exception, during: str) -> None:
        self.internal_errors.setdefault(place_of(error), f"{during}: {str(error)[:200]}")

    def add_findings(self, findings: Iterable[Finding], out: Path) -> None:
        """Write the folders of some findings under ``out``, and list them once all are written."""
        self.findings |= {str(finding.save(out)): finding.record for finding in findings}

    def merge(self, other: Summary) -> None:
        """Fold in another share of the same run."""
        self.cases += other.cases
        self.operators += other.operators
        self.operator_calls += other.operator_calls
        self.findings |= other.findings
        self.known |= other.known
        self.add_notes(other.notes)
        self.internal_errors = other.internal_errors | self.internal_errors
        for label, tally in other.backends.items():
            if label in self.backends:
                self.backends[label].merge(tally)
            else:
                self.backends[label] = copy.deepcopy(tally)

    def count(self, *verdicts: Verdict) -> int:
        return sum(tally.count(*verdicts) for tally in self.backends.values())

    @property
    def unjudged_backends(self) -> list[str]:
        """The backends that keep the run from being green although nothing new was found on them."""
        if not self.count("pass", "known", *FAILURES):
            return list(self.backends)
        tallies = self.backends.items()
        return [label for label, tally in tallies if tally.lost or (tally.required and tally.mostly_unjudged)]

    @property
    def internal_error_notes(self) -> list[str]:
        return [f"{BUG}: {place} ({' '.join(text.split())})" for place, text in self.internal_errors.items()]

    @property
    def _has_failed(self) -> bool:
        failing = [tally for tally in self.backends.values() if tally.count(*FAILURES)]
        if self.fail_on is None:
            return bool(failing)
        harms = [record.harm_class for record in self.findings.values()]
        ranked = {record.backend.name for record in self.findings.values()}
        for tally in failing:
            if tally.name not in ranked or any(model.verdict == "mismatch" for model in tally.models):
                return True
        return any(rank(harm) <= rank(self.fail_on) for harm in harms)

    @property
    def exit_status(self) -> ExitStatus:
        if self._has_failed or any(tally.dropped for tally in self.backends.values()):
            return ExitStatus.FINDINGS
        if self.internal_errors or self.unjudged_backends or not self.backends:
            return ExitStatus.UNJUDGED
        return ExitStatus.OK

    def completed(self) -> Summary:
        """This summary with its totals brought up to date, to be stored or printed."""
        self.findings = dict(sorted(self.findings.items(), key=lambda item: rank(item[1].harm_class)))
        self.verdicts = {verdict: self.count(verdict) for verdict in VERDICTS}
        self.elements, self.folders, self.seconds = (
            Elements.none(),
            list(self.findings),
            round(self.seconds, 3),
        )
        for tally in self.backends.values():
            self.elements.merge(tally.elements)
            tally.sort()
        return self

    def save(self, out: Path) -> None:
        write_document(out / "summary.json", self.completed())

    @classmethod
    def load(cls, path: Path) -> Summary:
        """From a summary.json, or the folder that holds one."""
        return read_document(path / "summary.json" if path.is_dir() else path, cls, FORMAT_VERSION, "summary")
