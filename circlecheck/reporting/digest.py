"""Adds runs up and draws the conclusions."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import structs

from circlecheck.files.documents import read_document, read_json
from circlecheck.findings.text import remedy_text, title
from circlecheck.judging.verdicts import FAILURES, Verdict
from circlecheck.ledger.harms import rank
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir.dialects import dialect_of
from circlecheck.oracle.ops.record import record_at
from circlecheck.oracle.ops.registry import records
from circlecheck.reporting.record import (
    FORMAT_VERSION,
    BackendReport,
    KnownHits,
    MatrixCell,
    Report,
    ReportedFinding,
    Run,
    Status,
)
from circlecheck.summary.summary import Summary
from circlecheck.summary.tally import Tally


def load_runs(paths: Sequence[Path]) -> list[tuple[Summary, Path]]:
    """Each run's summary, with its folder. A run that is named twice counts once."""
    if not paths:
        raise InputError("a report needs at least one run folder")
    return [(Summary.load(path), path.parent) for path in dict.fromkeys(map(_summary_path, paths))]


def digest(runs: Sequence[tuple[Summary, Path]], out: Path) -> tuple[Report, dict[str, Path]]:
    """The report, and by name the folder of each finding that still has one."""
    total = Summary(command="report")
    findings: dict[tuple[str, str], ReportedFinding] = {}
    folders: dict[str, Path] = {}
    for summary, run in runs:
        labels = _add_run(total, summary)
        for path, record in summary.findings.items():
            if (folder := run.resolve() / "findings" / Path(path).name).is_dir():
                folders[record.name] = folder
            finding = ReportedFinding(
                name=record.name,
                title=title(record),
                backend=labels.get(record.backend.name, record.backend.name),
                hits=0,
                verdict=record.verdict,
                cause=record.cause,
                ops=record.ops,
                dtype=record.dtype,
                blame=record.blame,
                harm=record.harm_class,
                message="\n".join(filter(None, (record.message, record.reason, remedy_text(record)))),
                stable=record.stable,
                folder=_relative(folders.get(record.name), out),
            )
            findings.setdefault((finding.backend, finding.cause), finding).hits += record.hits
    total = total.completed()
    # Results on our own export of a model come last.
    tallies = sorted(total.backends.items(), key=lambda item: item[1].on_export)
    on_export = {label for label, tally in tallies if tally.on_export}
    report = Report(
        runs=[Run(summary.command, summary.cases, summary.details) for summary, _ in runs],
        cases=total.cases,
        operators=total.operators,
        seconds=total.seconds,
        verdicts=total.verdicts,
        elements=total.elements,
        notes=total.notes + total.internal_error_notes,
        backends={label: _backend(tally, total.known) for label, tally in tallies},
        findings=sorted(findings.values(), key=lambda each: (each.backend in on_export, rank(each.harm))),
        untested_operators=[],
    )
    dialects = {dialect_of(op) for op in report.tested_operators} or {"circle"}
    with_reference = {name for each in dialects for name, op in records(each).items() if op.reference}
    report.untested_operators = sorted(with_reference - set(report.tested_operators))
    return report, folders


def earlier(path: Path) -> Report:
    """An earlier report.json, or the report of an earlier run."""
    if path.is_dir() and not (path / "summary.json").exists() and (path / "report.json").exists():
        path = path / "report.json"
    document = read_json(path, "report") if path.is_file() else None
    if isinstance(document, dict) and "runs" in document:
        return read_document(path, Report, FORMAT_VERSION, "report")
    return digest(load_runs([path]), path)[0]


def _summary_path(run: Path) -> Path:
    if run.is_dir() and not (run / "summary.json").exists():
        raise InputError(f"{run} has no summary.json; give the --out folder of a finished run")
    if not run.exists():
        raise InputError(f"{run} does not exist; give the --out folder of a finished run")
    return (run / "summary.json" if run.is_dir() else run).resolve()


def _add_run(total: Summary, summary: Summary) -> dict[str, str]:
    """Merge a run into the total. Gives the column that each of its backends went to, by label and by name."""
    labels: dict[str, str] = {}
    columns: dict[str, Tally] = {}
    for label, tally in summary.backends.items():
        # Two versions or precisions of one backend are two columns: their counts say different things.
        column, number = label, 1
        while _declarations(total.backends.get(column, tally)) != _declarations(tally):
            number += 1
            column = f"{label} ({number})"
        columns[column], labels[label] = tally, column
        labels.setdefault(tally.name or label, column)
    total.merge(structs.replace(summary, backends=columns, findings={}))
    total.seconds += summary.seconds
    return labels


def _declarations(tally: Tally) -> tuple[object, ...]:
    return tally.name, tally.version, tally.precision, tally.budgets, tally.accumulator, tally.algorithms


def _backend(tally: Tally, reasons: Mapping[str, str]) -> BackendReport:
    matrix: dict[str, dict[str, MatrixCell]] = {}
    for key, cell in tally.cells.items():
        op, _, dtype = key.rpartition(":")
        declared = op in tally.budgets or bool(tally.precision and dtype == "float32")
        status = _status(cell.verdicts, declared)
        matrix.setdefault(op, {})[dtype] = MatrixCell(status=status, **structs.asdict(cell))
    # A probe's refusal keeps a campaign's cases away.
    for recipe, reason in tally.refused_in_probe.items():
        op, _, dtype = recipe.partition(":")
        if record_at(op) and "/" not in dtype:
            refused = matrix.setdefault(op, {}).setdefault(dtype, MatrixCell(status="unsupported"))
            if refused.status == "unsupported":
                refused.reason = reason
    return BackendReport(
        status=_overall_status(tally),
        version=tally.version,
        precision=tally.precision,
        budgets=tally.budgets,
        accumulator=tally.accumulator,
        algorithms=tally.algorithms,
        verdicts=tally.verdicts,
        elements=tally.elements,
        rounding=tally.rounding,
        reasons=tally.reasons,
        known={key: KnownHits(hits, reasons.get(key, "")) for key, hits in tally.known.items()},
        dropped=tally.dropped,
        models=tally.models,
        matrix={op: dict(sorted(matrix[op].items())) for op in sorted(matrix)},
    )


def _overall_status(tally: Tally) -> Status:
    status = _status(tally.verdicts, bool(tally.precision or tally.budgets or tally.algorithms))
    if tally.dropped:
        return "faulty"
    if status in ("faulty", "unsupported") or not (tally.required and tally.mostly_unjudged):
        return status
    return "untested"


def _status(verdicts: Mapping[Verdict, int], declared: bool) -> Status:
    if any(verdicts.get(verdict) for verdict in FAILURES):
        return "faulty"
    if verdicts.get("known"):
        return "known"
    if verdicts.get("pass"):
        return "deviates" if declared else "conforms"
    return "unsupported" if verdicts.get("unsupported") and not verdicts.get("undetermined") else "untested"


def _relative(folder: Path | None, out: Path) -> str | None:
    return None if folder is None else Path(os.path.relpath(folder, out.resolve())).as_posix()
