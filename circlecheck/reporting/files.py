"""Writes a report in all its forms."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from circlecheck.files.documents import to_json
from circlecheck.oracle.files import write_file
from circlecheck.reporting import changes, digest, junit, markdown, page
from circlecheck.reporting.record import Report


def write_reports(runs: Sequence[Path], out: Path, previous: Report | None = None) -> list[Path]:
    """Write report.html, report.md, report.json and junit.xml into ``out``, and return their paths.

    :param runs: run folders, which are added up.
    :param previous: an earlier report to compare with.
    """
    report, folders = digest.digest(digest.load_runs(runs), out)
    report.notes += [note for run in runs for note in _other_findings(run, folders.values())]
    if previous:
        report.changes = changes.compare(previous, report)
    texts = {
        "report.html": page.render(report, folders),
        "report.md": markdown.render(report),
        "report.json": to_json(report, indent=1) + "\n",
        "junit.xml": junit.render(report),
    }
    for name, text in texts.items():
        write_file(out / name, text)
    return [out / name for name in texts]


def _other_findings(run: Path, reported: Collection[Path]) -> list[str]:
    """A note on the findings in a run's folder that its summary does not list, since another run wrote them."""
    names = {folder.name for folder in reported}
    others = sorted(
        path.parent.name for path in run.glob("findings/*/finding.json") if path.parent.name not in names
    )
    if not others:
        return []
    return [
        f"{run} also holds findings of another campaign or run, which this report leaves out: {', '.join(others)}"
    ]
