"""Adds runs up and draws the conclusions. The result is report.json, from which every other form is made."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from circlecheck import __version__
from circlecheck.files.documents import read_document
from circlecheck.findings.folder import title
from circlecheck.judging.verdicts import FAILURES
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ops import OPS
from circlecheck.summary.summary import Summary

FORMAT_VERSION = 1

Report = dict[str, Any]

#: Worst first.
STATUSES = {
    "faulty": "faulty",
    "known": "known fault",
    "deviates": "conforms with declared deviations",
    "conforms": "conforms",
    "unsupported": "unsupported",
    "untested": "untested",
}
MARKS = {"faulty": "✗", "known": "!", "deviates": "≈", "conforms": "✓", "unsupported": "∅", "untested": "?"}
_NO_CASES = {"verdicts": {}, "elements": {"judged": 0, "undetermined": 0}, "budget_used": None}


def load_runs(paths: Sequence[Path]) -> list[tuple[Summary, Path]]:
    """Each run's summary, with its folder. A run that is named twice counts once."""
    if not paths:
        raise InputError("a report needs at least one run folder")
    return [(Summary.load(path), path.parent) for path in dict.fromkeys(map(_summary_path, paths))]


def digest(runs: Sequence[tuple[Summary, Path]], out: Path) -> tuple[Report, dict[str, Path]]:
    """The report, and by name the folder of each finding that still has one."""
    total = Summary("report")
    folders: dict[str, Path] = {}
    origins = []
    for summary, run in runs:
        try:
            folders |= _add(total, summary, run.resolve())
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"the summary in {run} is incomplete or damaged ({error})") from None
        origins.append({"command": summary.command, "cases": summary.cases, "details": summary.details})
    counts = total.to_json()
    report = {
        "format_version": FORMAT_VERSION,
        "circlecheck": __version__,
        "runs": origins,
        **{key: counts[key] for key in ("cases", "operators", "seconds", "verdicts", "elements", "notes")},
        "backends": {label: _backend(row, total.known) for label, row in counts["backends"].items()},
        "findings": [
            record | {"folder": _relative(folders.get(record["name"]), out)}
            for record in total.findings.values()
        ],
    }
    seen = {op for row in report["backends"].values() for op in row["matrix"]}
    report["untested_operators"] = sorted(
        name for name, op in OPS.items() if op.reference and name not in seen
    )
    return report, folders


def earlier(path: Path | Summary) -> Report:
    """An earlier report.json, or the report of an earlier run."""
    if isinstance(path, Summary):
        return digest([(path, Path())], Path())[0]
    if path.is_dir() and not (path / "summary.json").exists() and (path / "report.json").exists():
        path = path / "report.json"
    if path.is_file() and "runs" in (document := read_document(path, FORMAT_VERSION, "report")):
        return document
    return digest(load_runs([path]), path)[0]


def cells(backend: Mapping[str, Any]) -> dict[tuple[str, str], dict[str, Any]]:
    """A backend's matrix by operator and dtype."""
    return {(op, dtype): cell for op, row in backend["matrix"].items() for dtype, cell in row.items()}


def operators(report: Report) -> list[str]:
    return sorted({op for backend in report["backends"].values() for op in backend["matrix"]})


def tally_text(verdicts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items() if count) or "no cases"


def cell_text(cell: Mapping[str, Any]) -> str:
    return f"{STATUSES[cell['status']]}: {cell.get('reason') or tally_text(cell['verdicts'])}"


def judged_share(elements: Mapping[str, int]) -> str:
    """Rounded down, so that 100% means all."""
    total = elements["judged"] + elements["undetermined"]
    return f"{elements['judged'] * 1000 // total / 10:g}%" if total else "none"


def deviations(backend: Mapping[str, Any]) -> list[str]:
    """What a backend declares, in words."""
    found = [f"computes float32 models in {backend['precision']}"] if backend["precision"] else []
    for op, budget in backend["budgets"].items():
        found.append(f"{op}: " + ", ".join(f"{term} {size:g}" for term, size in budget.items() if size))
    return found


def _summary_path(run: Path) -> Path:
    if run.is_dir() and not (run / "summary.json").exists():
        raise InputError(f"{run} has no summary.json; give the --out folder of a finished run")
    if not run.exists():
        raise InputError(f"{run} does not exist; give the --out folder of a finished run")
    return (run / "summary.json" if run.is_dir() else run).resolve()


def _add(total: Summary, summary: Summary, run: Path) -> dict[str, Path]:
    total.cases += summary.cases
    total.operators += summary.operators
    total.seconds += summary.seconds
    total.known |= summary.known
    total.notes += [note for note in summary.notes if note not in total.notes]
    labels = {}
    for label, tally in summary.tallies.items():
        stored = summary.backends.get(label, {})
        info = {key: stored.get(key) for key in ("name", "version", "precision", "budgets")}
        # Two versions or precisions of one backend are two columns: their counts say different things.
        name, number = label, 1
        while (row := total.backends.setdefault(name, {**info, "refused": {}})) | info != row:
            number += 1
            name = f"{label} ({number})"
        total.tallies[name].add(tally)
        row["refused"] |= stored.get("refused_in_probe", {})
        labels[label] = name
        labels.setdefault(info["name"] or label, name)
    folders = {}
    for path, record in summary.findings.items():
        backend = record["backend"]["name"]
        finding = {
            "name": str(record["name"]),
            "title": title(record),
            "backend": labels.get(backend, backend),
            "hits": 0,
            **{key: record[key] for key in ("verdict", "cause", "ops", "dtype", "blame", "message")},
            "stable": record.get("stable"),
        }
        finding = total.findings.setdefault(f"{finding['backend']} {record['cause']}", finding)
        finding["hits"] += record.get("hits", 1)
        if (folder := run / "findings" / Path(path).name).is_dir():
            folders[record["name"]] = folder
    return folders


def _backend(row: Mapping[str, Any], reasons: Mapping[str, str]) -> dict[str, Any]:
    precision, budgets = row.get("precision"), row.get("budgets") or {}
    matrix: dict[str, dict[str, Any]] = {}
    for key, cell in row["cells"].items():
        op, _, dtype = key.rpartition(":")
        declared = op in budgets or bool(precision and dtype == "float32")
        matrix.setdefault(op, {})[dtype] = {"status": _status(cell["verdicts"], declared), **cell}
    for recipe, reason in row["refused"].items():  # a probe's refusal keeps a campaign's cases away
        op, _, dtype = recipe.partition(":")
        if op in OPS and "/" not in dtype:
            cell = matrix.setdefault(op, {}).setdefault(dtype, {"status": "unsupported", **_NO_CASES})
            if cell["status"] == "unsupported":
                cell["reason"] = reason
    return {
        "status": _status(row["verdicts"], bool(precision or budgets)),
        "version": row.get("version") or "",
        "precision": precision,
        "budgets": budgets,
        **{key: row[key] for key in ("verdicts", "elements", "rounding", "reasons")},
        "known": {key: {"hits": hits, "reason": reasons.get(key, "")} for key, hits in row["known"].items()},
        "matrix": {op: dict(sorted(matrix[op].items())) for op in sorted(matrix)},
    }


def _status(verdicts: Mapping[str, int], declared: bool) -> str:
    if any(verdicts.get(verdict) for verdict in FAILURES):
        return "faulty"
    if verdicts.get("known"):
        return "known"
    if verdicts.get("pass"):
        return "deviates" if declared else "conforms"
    return "unsupported" if verdicts.get("unsupported") and not verdicts.get("undetermined") else "untested"


def _relative(folder: Path | None, out: Path) -> str | None:
    return None if folder is None else Path(os.path.relpath(folder, out.resolve())).as_posix()
