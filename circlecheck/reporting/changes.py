"""What changed between two reports."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle.errors import InputError
from circlecheck.reporting.digest import STATUSES, Report, cells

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


def compare(before: Report, now: Report) -> dict[str, Any]:
    """Only backends that both have are compared, and what was not tested again never counts as mended."""
    try:
        return _compare(before, now)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the earlier report is incomplete or damaged ({error})") from None


def describe(change: dict[str, str]) -> str:
    before, now = STATUSES[change["before"]], STATUSES[change["now"]]
    return f"{change['backend']}: {change['op']} on {change['dtype']}: {before} → {now}"


def _compare(before: Report, now: Report) -> dict[str, Any]:
    shared = [label for label in now["backends"] if label in before["backends"]]
    changed = []
    for label in shared:
        old, new = (cells(report["backends"][label]) for report in (before, now))
        for op, dtype in sorted(old.keys() | new.keys()):
            was, status = (side.get((op, dtype), {"status": "untested"})["status"] for side in (old, new))
            if STATUSES[was] != STATUSES[status]:
                place = {"backend": label, "op": op, "dtype": dtype}
                changed.append({"kind": _kind(was, status), **place, "before": was, "now": status})
    versions = {label: [report["backends"][label]["version"] for report in (before, now)] for label in shared}
    return {
        "backends": shared,
        "versions": {label: pair for label, pair in versions.items() if pair[0] != pair[1]},
        "cells": changed,
        "new_findings": _only_in(now, before, shared),
        "findings_not_seen_again": _only_in(before, now, shared),
    }


def _kind(before: str, now: str) -> str:
    if now in _FAULTY:
        return "other" if before in _FAULTY else "broke"
    if "untested" in (before, now):
        return "covered" if before == "untested" else "uncovered"
    if now == "unsupported":
        return "dropped"
    return "mended" if before in _FAULTY else "other" if before in _FINE else "gained"


def _only_in(report: Report, other: Report, backends: list[str]) -> list[str]:
    causes = {finding["cause"] for finding in other["findings"]}
    return [f["title"] for f in report["findings"] if f["backend"] in backends and f["cause"] not in causes]


def sections(changes: dict[str, Any]) -> list[tuple[str, list[str]]]:
    """Headings, each with its lines, for the forms that people read."""
    groups = {
        "Versions": [f"{label}: {old} → {new}" for label, (old, new) in changes["versions"].items()],
        "New findings": changes["new_findings"],
        "Findings not seen again": changes["findings_not_seen_again"],
    }
    for kind, heading in KINDS.items():
        groups[heading] = [describe(change) for change in changes["cells"] if change["kind"] == kind]
    return [(heading, lines) for heading, lines in groups.items() if lines]


def nothing_text(changes: dict[str, Any]) -> str:
    return "Nothing changed." if changes["backends"] else "The earlier run has none of these backends."
