"""How a command that has a summary ends."""

from __future__ import annotations

import argparse

from circlecheck.files.documents import to_json
from circlecheck.reporting.console import render
from circlecheck.summary.summary import Summary


def finish(summary: Summary, args: argparse.Namespace) -> int:
    """Print a run's results, and give its exit status."""
    if getattr(args, "write_ledger", None):
        from circlecheck.findings.ledger_tools.writing import record_findings

        summary.notes += record_findings(args.write_ledger, list(summary.findings))
    summary = summary.completed()
    print(to_json(summary) if args.json else render(summary, getattr(args, "per_operator", False)))
    return summary.exit_status
