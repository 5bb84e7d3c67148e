"""The report as one HTML page that needs no other file and no network."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element

from circlecheck.findings.text import replay_command
from circlecheck.judging.verdicts import VERDICTS
from circlecheck.ledger.harms import HARMS
from circlecheck.reporting import changes, html
from circlecheck.reporting.console import counted
from circlecheck.reporting.depth_plot import draw_depth
from circlecheck.reporting.elements import Content, element
from circlecheck.reporting.evidence import evidence
from circlecheck.reporting.record import (
    MARKS,
    STATUSES,
    MatrixCell,
    Report,
    judged_share,
    tally_text,
)

_OPEN_UP_TO = 8
_SHOWN_REASONS = 60


def render(report: Report, folders: Mapping[str, Path]) -> str:
    sections = {
        "backends": ("Backends", _backends(report)),
        "model": ("The model as a whole", _whole_models(report, on_export=False)),
        "changes": ("Since the earlier run", _changes(report)),
        "findings": ("Findings", _findings(report, folders)),
        "operators": ("Operators", _matrix(report)),
        "known": ("Known faults", _known(report)),
        "budget": ("Error budget used", _budget(report)),
        "reasons": ("What could not be judged", _reasons(report)),
        "export": ("On circlecheck's own ONNX export of the model", _whole_models(report, on_export=True)),
    }
    return html.document("Conformance report", ", ".join(report.backends), _origin(report), sections)


def _origin(report: Report) -> str:
    commands = ", ".join(dict.fromkeys(str(run.command) for run in report.runs))
    seeds = dict.fromkeys(str(run.details.seed) for run in report.runs if run.details.seed is not None)
    return (
        f"{report.cases:,} cases · {report.operators:,} operators · {report.seconds:,.0f} s · "
        f"circlecheck {report.circlecheck} {commands}" + (f" · seed {', '.join(seeds)}" if seeds else "")
    )


def _chip(status: str, text: str, **attributes: object) -> Element:
    tag = "a" if attributes.get("href") else "span"
    return element(tag, f"{MARKS[status]} {text}", class_=f"chip {status}", **attributes)


def _backends(report: Report) -> list[Content]:
    rows = [
        html.row(
            [
                label,
                " ",
                element(
                    "span", backend.version + (", on our export" if backend.on_export else ""), class_="quiet"
                ),
            ],
            _chip(backend.status, STATUSES[backend.status]),
            *(_count(backend.verdicts[verdict]) for verdict in VERDICTS),
            judged_share(backend.elements),
        )
        for label, backend in report.backends.items()
    ]
    lines = [f"{label} declares: {line}" for label, row in report.backends.items() for line in row.deviations]
    lines += [
        f"{label}: {claim}: {why}"
        for label, row in report.backends.items()
        for claim, why in row.dropped.items()
    ]
    return [
        html.table(["Backend", "Result", *VERDICTS, "Elements judged"], rows, "totals"),
        html.bullets(lines + report.notes),
    ]


def _whole_models(report: Report, *, on_export: bool) -> list[Content]:
    parts: list[Content] = []
    for label, backend in report.backends.items():
        for model in backend.models:
            if model.on_export != on_export:
                continue
            parts.append(element("h3", f"{label}: {model.heading}"))
            parts.append(
                html.bullets(filter(None, [model.reason, *(output.text for output in model.outputs)]))
            )
            if model.layers:
                caption = element(
                    "figcaption", "Each layer's error in the step-by-step run, against its spread."
                )
                parts.append(element("figure", draw_depth(model.layers), caption))
    return parts


def _count(count: int) -> Content:
    return f"{count:,}" if count else element("span", "0", class_="zero")


def _changes(report: Report) -> list[Content]:
    if not report.changes:
        return []
    return [
        element(
            "details", element("summary", f"{title} ({len(lines)})"), html.bullets(lines), open=_open(lines)
        )
        for title, lines in changes.sections(report.changes)
    ] or [element("p", changes.nothing_text(report.changes))]


def _open(items: Sized) -> str | None:
    return "" if len(items) <= _OPEN_UP_TO else None


def _matrix(report: Report) -> list[Content]:
    if not report.tested_operators:
        return []
    anchors: dict[tuple[str, str, str | None], str] = {}
    for index, finding in enumerate(report.findings):
        for op in finding.ops:
            for dtype in finding.dtype, None:
                anchors.setdefault((finding.backend, op, dtype), f"#finding-{index}")

    def chip(label: str, op: str, dtype: str, cell: MatrixCell) -> Element:
        status = cell.status
        tip = f"{cell.text}\nelements judged: {judged_share(cell.elements)}"
        finding = anchors.get((label, op, dtype)) or anchors.get((label, op, None))
        return _chip(status, dtype, title=tip, href={"faulty": finding, "known": "#known"}.get(status))

    rows = []
    for op in report.supported_operators:
        found = {label: backend.matrix.get(op, {}) for label, backend in report.backends.items()}
        dtypes = sorted({dtype for row in found.values() for dtype in row})
        chips = [
            [
                chip(label, op, dtype, row[dtype]) if dtype in row else _chip("untested", dtype)
                for dtype in dtypes
            ]
            for label, row in found.items()
        ]
        rows.append(html.row(op, *chips, data_op=op))
    controls = element(
        "div",
        element(
            "input", type="search", id="filter", placeholder="Filter operators", aria_label="Filter operators"
        ),
        element("label", element("input", type="checkbox", id="faults-only"), " Faults only"),
        element("span", (_chip(status, words) for status, words in STATUSES.items()), class_="legend"),
        class_="controls",
    )
    others = {"Unsupported": report.unsupported_operators, "Untested": report.untested_operators}
    rest = [
        element("details", element("summary", f"{what} on every backend ({len(ops)})"), ", ".join(ops))
        for what, ops in others.items()
        if ops
    ]
    return [controls, html.table(["Operator", *report.backends], rows, "matrix"), *rest]


def _findings(report: Report, folders: Mapping[str, Path]) -> list[Content]:
    cards: list[Content] = []
    for index, finding in enumerate(report.findings):
        facts = [HARMS[finding.harm], f"blame: {finding.blame}", counted(finding.hits, "hit")]
        if finding.stable is False:
            facts.append("flaky")
        heading: Content = [_chip("faulty", finding.verdict), " ", finding.title, " "]
        where: Content = None
        if folder := finding.folder:
            link = element("a", "report.md", href=f"./{quote(folder)}/report.md")
            where = element("p", element("code", replay_command(folder)), " · ", link)
        cards.append(
            element(
                "details",
                element("summary", heading, element("span", " · ".join(facts), class_="quiet")),
                element("pre", finding.message),
                evidence(folders.get(finding.name)),
                where,
                id=f"finding-{index}",
                class_="finding",
                open=_open(report.findings),
            )
        )
    return cards


def _known(report: Report) -> list[Content]:
    met: dict[tuple[str, str], list[str]] = {}
    for label, backend in report.backends.items():
        for key, entry in backend.known.items():
            met.setdefault((key, entry.reason), []).append(f"{label}: {entry.hits:,}")
    rows = [html.row(key, reason, ", ".join(hits)) for (key, reason), hits in sorted(met.items())]
    return [html.table(["Ledger entry", "Reason", "Hits"], rows)] if rows else []


def _budget(report: Report) -> list[Content]:
    def bar(cell: MatrixCell | None) -> Content:
        if not cell or cell.budget_used is None:
            return None
        share = cell.budget_used
        fill = element("i", style=f"width:{min(share, 1):.1%}", class_="over" if share > 1 else None)
        return [element("span", fill, class_="bar"), "<1%" if 0 < share < 0.01 else f"{share:.0%}"]

    used = [backend.cells for backend in report.backends.values()]
    places = sorted({place for each in used for place, cell in each.items() if cell.budget_used})
    rows = [
        html.row(
            [op, " ", element("span", dtype, class_="quiet")],
            *(bar(each.get((op, dtype))) for each in used),
            data_op=op,
        )
        for op, dtype in places
    ]
    note = "The largest error seen, as a share of what the element's interval allows. Exact results are left out."
    return (
        [element("p", note, class_="quiet"), html.table(["Operator", *report.backends], rows, "budget")]
        if rows
        else []
    )


def _reasons(report: Report) -> list[Content]:
    parts: list[Content] = []
    for label, backend in report.backends.items():
        if reasons := list(backend.reasons.items()):
            rows = [html.row(f"{count:,}", reason) for reason, count in reasons[:_SHOWN_REASONS]]
            skipped = tally_text({key: backend.verdicts[key] for key in ("unsupported", "undetermined")})
            more = element("p", "report.json has the rarer reasons.") if len(reasons) > len(rows) else None
            parts.append(
                element(
                    "details",
                    element("summary", f"{label}: {skipped}"),
                    html.table(["Cases", "Reason"], rows),
                    more,
                )
            )
    return parts
