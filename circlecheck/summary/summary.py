"""The counts of a run, and their stored form: ``summary.json``, which is also what ``--json`` prints."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from circlecheck import __version__
from circlecheck.backends import BackendInfo
from circlecheck.files.documents import read_document, write_document
from circlecheck.judging.outputs import OutputCheck
from circlecheck.judging.verdicts import FAILURES, VERDICTS, Verdict
from circlecheck.oracle.ir import Node
from circlecheck.oracle.ops.record import lead_tensor, type_label

FORMAT_VERSION = 1
_MAX_REASONS = 400


def cell_of(node: Node) -> str:
    """A node's place in the operator x dtype matrix, such as ``ADD:qint8``."""
    return f"{node.op}:{type_label(lead_tensor(node))}"


@dataclass
class Tally:
    """Counts for one backend. Every field is plain JSON data."""

    verdicts: Counter[str] = field(default_factory=Counter)
    #: ``judged`` and ``undetermined``; ``later_steps_*`` for the later time steps of recurrent operators.
    elements: Counter[str] = field(default_factory=Counter)
    #: By cell, the verdicts of the cases that count for it, and its outputs' elements.
    cells: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    #: By cell, the largest share of its error budget that a result used, on exact operands.
    budget_used: dict[str, float] = field(default_factory=dict)
    #: How often each ledger entry was met.
    known: Counter[str] = field(default_factory=Counter)
    #: Why cases were unsupported or undetermined.
    reasons: Counter[str] = field(default_factory=Counter)
    #: Of the quantized results on which the two differ, how many followed single, double or neither rounding.
    rounding: Counter[str] = field(default_factory=Counter)

    def count_nodes(self, nodes: Iterable[Node], verdict: Verdict) -> None:
        for cell in {cell_of(node) for node in nodes}:
            self.cells[cell][verdict] += 1

    def count_elements(self, output: OutputCheck, cell: str | None) -> None:
        for counter in (self.elements, self.cells[cell]) if cell else (self.elements,):
            counter["judged"] += output.judged
            counter["undetermined_elements"] += output.undetermined

    def count_budget(self, cell: str, share: float) -> None:
        if share > self.budget_used.get(cell, 0.0):
            self.budget_used[cell] = share

    def count_reason(self, verdict: Verdict, cell: str, reason: str) -> None:
        key = f"{verdict}: {cell}: {' '.join(reason.split())[:240]}"
        if len(self.reasons) < _MAX_REASONS or key in self.reasons:
            self.reasons[key] += 1

    def add(self, other: Tally) -> None:
        for name in ("verdicts", "elements", "known", "rounding"):
            getattr(self, name).update(getattr(other, name))
        for cell, counts in other.cells.items():
            self.cells[cell].update(counts)
        for cell, share in other.budget_used.items():
            self.count_budget(cell, share)
        for key, count in other.reasons.items():
            if len(self.reasons) < _MAX_REASONS or key in self.reasons:
                self.reasons[key] += count

    def to_json(self) -> dict[str, Any]:
        return {
            "verdicts": {verdict: self.verdicts[verdict] for verdict in VERDICTS},
            "elements": _elements(self.elements),
            "cells": {
                cell: {
                    "verdicts": {verdict: counts[verdict] for verdict in VERDICTS if counts[verdict]},
                    "elements": _elements(counts),
                    "budget_used": round(self.budget_used[cell], 4) if cell in self.budget_used else None,
                }
                for cell, counts in sorted(self.cells.items())
            },
            "known": dict(self.known.most_common()),
            "reasons": dict(self.reasons.most_common()),
            "rounding": dict(self.rounding),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Tally:
        def elements(counts: Mapping[str, int]) -> dict[str, int]:
            return {"undetermined_elements" if key == "undetermined" else key: n for key, n in counts.items()}

        tally = cls(Counter(data["verdicts"]), Counter(elements(data["elements"])))
        tally.known, tally.reasons = Counter(data["known"]), Counter(data["reasons"])
        tally.rounding = Counter(data["rounding"])
        for cell, row in data["cells"].items():
            tally.cells[cell] = Counter({**row["verdicts"], **elements(row["elements"])})
            if row["budget_used"] is not None:
                tally.budget_used[cell] = row["budget_used"]
        return tally


def _elements(counts: Counter[str]) -> dict[str, int]:
    later = {key: count for key, count in counts.items() if key.startswith("later_steps")}
    return {"judged": counts["judged"], "undetermined": counts["undetermined_elements"], **later}


@dataclass
class Summary:
    """One run of one command."""

    command: str
    cases: int = 0
    operators: int = 0
    seconds: float = 0.0
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    #: By backend: its version, format, precision and declared budgets.
    backends: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: By folder: its finding.json, with ``hits``.
    findings: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: The reason of each ledger entry that was met.
    known: dict[str, str] = field(default_factory=dict)
    #: Sentences for the reader.
    notes: list[str] = field(default_factory=list)
    #: What is particular to the command, such as the seed.
    details: dict[str, Any] = field(default_factory=dict)

    def describe_backend(self, label: str, info: BackendInfo) -> None:
        self.backends[label] = self.backends.get(label, {}) | {
            "name": info.name,
            "version": info.version,
            "format": info.format,
            "precision": info.precision,
            "budgets": {op: dict(budget) for op, budget in info.budgets.items()},
        }

    def note_refusals(self, label: str, refusals: Mapping[str, str]) -> None:
        """Why a backend refused the probes of some recipes."""
        refused = self.backends[label].setdefault("refused_in_probe", {})
        refused.update({recipe: " ".join(why.split())[:160] for recipe, why in refusals.items()})

    def add(self, other: Summary) -> None:
        """Fold in another process's share of the same run."""
        self.cases += other.cases
        self.operators += other.operators
        self.findings.update(other.findings)
        self.known.update(other.known)
        for label, tally in other.tallies.items():
            self.tallies[label].add(tally)
        for label, facts in other.backends.items():
            refused = self.backends.get(label, {}).get("refused_in_probe", {}) | facts.get(
                "refused_in_probe", {}
            )
            self.backends[label] = facts | {"refused_in_probe": refused}

    def count(self, *verdicts: Verdict) -> int:
        return sum(tally.verdicts[verdict] for tally in self.tallies.values() for verdict in verdicts)

    @property
    def exit_status(self) -> int:
        """1 for anything new, 3 if nothing could be judged, else 0."""
        return 1 if self.count(*FAILURES) else 0 if self.count("pass", "known") else 3

    def to_json(self) -> dict[str, Any]:
        elements: Counter[str] = Counter()
        for tally in self.tallies.values():
            elements.update(tally.elements)
        labels = dict.fromkeys([*self.backends, *self.tallies])
        return {
            "format_version": FORMAT_VERSION,
            "circlecheck": __version__,
            "command": self.command,
            "cases": self.cases,
            "operators": self.operators,
            "seconds": round(self.seconds, 3),
            "verdicts": {verdict: self.count(verdict) for verdict in VERDICTS},
            "elements": _elements(elements),
            "findings": list(self.findings),
            "finding_details": self.findings,
            "known": self.known,
            "notes": self.notes,
            "details": self.details,
            "backends": {
                label: self.backends.get(label, {}) | self.tallies[label].to_json() for label in labels
            },
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Summary:
        summary = cls(data["command"], data["cases"], data["operators"], data["seconds"])
        summary.findings, summary.known = dict(data["finding_details"]), dict(data["known"])
        summary.notes, summary.details = list(data["notes"]), dict(data["details"])
        counted = Tally().to_json()
        for label, row in data["backends"].items():
            summary.tallies[label] = Tally.from_json(row)
            summary.backends[label] = {key: value for key, value in row.items() if key not in counted}
        return summary

    def save(self, out: Path) -> None:
        write_document(out / "summary.json", self.to_json())

    @classmethod
    def load(cls, path: Path) -> Summary:
        """From a summary.json, or the folder that holds one."""
        from circlecheck.oracle.errors import InputError

        path = path / "summary.json" if path.is_dir() else path
        try:
            return cls.from_json(read_document(path, FORMAT_VERSION, "summary"))
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"summary {path} is incomplete or damaged ({error})") from None
