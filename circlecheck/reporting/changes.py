"""What changed between two reports."""

from __future__ import annotations

from circlecheck.reporting.record import STATUSES, CellChange, Changes, Report, Status

#: In the order shown.
KINDS = {
    "broke": "Now faulty",
    "dropped": "No longer supported",
    "mended": "Faulty before, no fault seen now",
    "gained": "Now supported",
    "other": "Other changes",
    "covered": "Tested for the first time",
    "uncovered": "Not tested this time",
}
_FAULTY, _FINE = ("faulty", "known"), ("conforms", "deviates")


def compare(before: Report, now: Report) -> Changes:
    """The changes of the backends that both have. What was not tested again never counts as mended."""
    shared = [label for label in now.backends if label in before.backends]
    cells = []
    for label in shared:
        old, new = before.backends[label].cells, now.backends[label].cells
        for place in sorted(old.keys() | new.keys()):
            was: Status = old[place].status if place in old else "untested"
            status: Status = new[place].status if place in new else "untested"
            if was != status:
                cells.append(CellChange(_kind(was, status), label, *place, was, status))
    versions = {label: (before.backends[label].version, now.backends[label].version) for label in shared}
    return Changes(
        backends=shared,
        versions={label: pair for label, pair in versions.items() if pair[0] != pair[1]},
        cells=cells,
        new_findings=_only_in(now, before, shared),
        findings_not_seen_again=_only_in(before, now, shared),
    )


def _kind(before: Status, now: Status) -> str:
    if now in _FAULTY:
        return "other" if before in _FAULTY else "broke"
    if "untested" in (before, now):
        return "covered" if before == "untested" else "uncovered"
    if now == "unsupported":
        return "dropped"
    if before in _FAULTY:
        return "mended"
    return "other" if before in _FINE else "gained"


def _only_in(report: Report, other: Report, backends: list[str]) -> list[str]:
    causes = {finding.cause for finding in other.findings}
    return [each.title for each in report.findings if each.backend in backends and each.cause not in causes]


def describe(change: CellChange) -> str:
    return (
        f"{change.backend}: {change.op} on {change.dtype}: {STATUSES[change.before]} → {STATUSES[change.now]}"
    )


def sections(changes: Changes) -> list[tuple[str, list[str]]]:
    """Headings, each with its lines, for the forms that people read."""
    groups = {
        "Versions": [f"{label}: {old} → {new}" for label, (old, new) in changes.versions.items()],
        "New findings": changes.new_findings,
        "Findings not seen again": changes.findings_not_seen_again,
    }
    for kind, heading in KINDS.items():
        groups[heading] = [describe(change) for change in changes.cells if change.kind == kind]
    return [(heading, lines) for heading, lines in groups.items() if lines]


def nothing_text(changes: Changes) -> str:
    return "Nothing changed." if changes.backends else "The earlier run has none of these backends."
