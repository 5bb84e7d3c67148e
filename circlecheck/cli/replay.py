"""``circlecheck replay``."""

from __future__ import annotations

import argparse
import time
from dataclasses import replace
from pathlib import Path

from circlecheck.cli import arguments


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("finding", type=Path, metavar="FINDING", help="a folder under findings/")
    arguments.add_backends(parser, default="the one that it was found on", timeout=10)
    arguments.add_json(parser)


def execute(args: argparse.Namespace) -> int:
    from circlecheck.cli.console import finish
    from circlecheck.findings.folder import backend_of, load_case
    from circlecheck.ledger import Ledger
    from circlecheck.pipeline.accounting import count_outputs
    from circlecheck.summary.summary import Summary
    from circlecheck.targets.live import LiveTargets

    started = time.monotonic()
    case, record = load_case(args.finding)
    own = replace(backend_of(record), timeout=args.timeout, memory_mb=args.memory)
    summary = Summary("replay", 1, len(case.graph.nodes), notes=[repr(case), ""])
    specs = arguments.backend_specs(args) if args.backend else [own]
    with LiveTargets(specs, args.rounding or record.get("rounding")) as runners:
        for label, runner in runners.by_label.items():
            result = runner.check(case)
            summary.describe_backend(label, runner.info)
            summary.tallies[label].verdicts[result.verdict] += 1
            count_outputs(summary.tallies[label], result)
            summary.notes.append(f"{label}: {result.verdict}{': ' if result.message else ''}{result.message}")
            # A replay asks whether the fault still shows, so the ledger explains but does not excuse.
            for entry in Ledger.load().of(runner.info).explain(result) if result.failed else ():
                summary.notes.append(f"This is a known fault ({entry.id}): {entry.reason}")
            if result.failed:
                summary.findings[str(args.finding)] = record
    summary.seconds = time.monotonic() - started
    if not args.json:
        summary.findings = {}
    return finish(summary, args)
