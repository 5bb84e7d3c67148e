"""The report as Markdown, for a pull request or a CI job's summary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from circlecheck.judging.verdicts import VERDICTS
from circlecheck.ledger.harms import HARMS
from circlecheck.oracle.ir.text import printable
from circlecheck.reporting import changes
from circlecheck.reporting.record import (
    MARKS,
    STATUSES,
    BackendReport,
    MatrixCell,
    Report,
    ReportedFinding,
    judged_share,
)

# An underscore inside a word means nothing; ":/", "w." and "@" would become links.
_SPECIAL = re.compile(r"[\\`*<>\[\]&|#~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=/)|(?<=www)\.")


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(" ".join(str(text).split())))


def render(report: Report) -> str:
    backends = report.backends
    blocks = [
        "# Conformance report",
        f"{report.cases:,} cases with {report.operators:,} operators, judged by circlecheck "
        f"{report.circlecheck} in {report.seconds:,.0f} s.",
        _table(
            ["Backend", "Result", *VERDICTS, "Elements judged"],
            (_totals(*pair) for pair in backends.items()),
        ),
        _list(f"{label} declares: {line}" for label, row in backends.items() for line in row.deviations),
        _list(
            f"{label}: {claim}: {why}"
            for label, row in backends.items()
            for claim, why in row.dropped.items()
        ),
        _list(report.notes),
    ]
    for label, backend in backends.items():
        for model in backend.models:
            where = ", on circlecheck's own ONNX export" if model.on_export else ""
            lines = filter(None, [model.reason, *(output.text for output in model.outputs)])
            blocks += [f"## {escape(f'{label}{where}: {model.heading}')}", _list(lines)]
    if report.changes:
        blocks.append("## Since the earlier run")
        groups = changes.sections(report.changes)
        blocks += [f"### {heading}\n\n{_list(lines)}" for heading, lines in groups]
        if not groups:
            blocks.append(changes.nothing_text(report.changes))
    if report.findings:
        blocks += [
            "## Findings",
            _table(["Finding", "Harm", "Blame", "Hits", "What happens"], map(_finding, report.findings)),
        ]
    known = [
        [escape(label), escape(key), f"{entry.hits:,}", escape(entry.reason)]
        for label, row in backends.items()
        for key, entry in row.known.items()
    ]
    if known:
        blocks += ["## Known faults", _table(["Backend", "Entry", "Hits", "Reason"], known)]
    if ops := report.supported_operators:
        rows = [[escape(op), *(_cell(row.matrix.get(op, {})) for row in backends.values())] for op in ops]
        legend = " · ".join(f"{MARKS[status]} {words}" for status, words in STATUSES.items())
        blocks += ["## Operators", legend, _table(["Operator", *map(escape, backends)], rows)]
    if unsupported := report.unsupported_operators:
        blocks.append(f"Unsupported on every backend: {escape(', '.join(unsupported))}.")
    if report.untested_operators:
        blocks.append(f"Untested on every backend: {escape(', '.join(report.untested_operators))}.")
    used = [row.cells for row in backends.values()]
    if places := sorted({place for each in used for place, cell in each.items() if cell.budget_used}):
        rows = [[escape(" ".join(place)), *(_share(each.get(place)) for each in used)] for place in places]
        blocks += [
            "## Error budget used",
            "The largest error seen, as a share of what the element's interval allows.",
            _table(["Operator", *map(escape, backends)], rows),
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _totals(label: str, backend: BackendReport) -> list[str]:
    counts = [f"{backend.verdicts[verdict]:,}" for verdict in VERDICTS]
    name = escape(f"{label} {backend.version}")
    return [name, STATUSES[backend.status], *counts, judged_share(backend.elements)]


def _finding(finding: ReportedFinding) -> list[str]:
    title = escape(finding.title)
    link = f"[{title}]({quote(finding.folder)}/report.md)" if finding.folder else title
    return [
        link,
        HARMS[finding.harm],
        escape(finding.blame),
        f"{finding.hits:,}",
        escape(finding.message[:300]),
    ]


def _cell(row: dict[str, MatrixCell]) -> str:
    groups = {status: [dtype for dtype, cell in row.items() if cell.status == status] for status in STATUSES}
    texts = [
        (status, f"{MARKS[status]} {escape(', '.join(dtypes))}")
        for status, dtypes in groups.items()
        if dtypes
    ]
    return (
        "; ".join(f"**{text}**" if status == "faulty" else text for status, text in texts)
        or MARKS["untested"]
    )


def _share(cell: MatrixCell | None) -> str:
    return f"{cell.budget_used:.1%}" if cell and cell.budget_used is not None else ""


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def _list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)
