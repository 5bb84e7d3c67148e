"""Conformance reports, made from the folders that runs leave behind."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from circlecheck.oracle.files import write_file
from circlecheck.reporting import changes, digest, junit, markdown, page
from circlecheck.summary.summary import Summary

__all__ = ["write_reports"]


def write_reports(
    runs: Summary | Sequence[Path], out: Path, previous: Summary | Path | None = None
) -> list[Path]:
    """Write report.html, report.md, report.json and junit.xml into ``out``, and return their paths.

    :param runs: run folders, which are added up, or the summary of the run in ``out``.
    :param previous: an earlier run, or its report.json, to compare with.
    """
    loaded = [(runs, out)] if isinstance(runs, Summary) else digest.load_runs(runs)
    report, folders = digest.digest(loaded, out)
    if previous is not None:
        report["changes"] = changes.compare(digest.earlier(previous), report)
    texts = {
        "report.html": page.render(report, folders),
        "report.md": markdown.render(report),
        "report.json": json.dumps(report, indent=1) + "\n",
        "junit.xml": junit.render(report),
    }
    for name, text in texts.items():
        write_file(out / name, text)
    return [out / name for name in texts]
