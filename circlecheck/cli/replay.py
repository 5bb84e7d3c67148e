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
    from circlecheck.findings.folder import load_case
    from circlecheck.judging.measurement import measure_outputs
    from circlecheck.ledger import Ledger
    from circlecheck.pipeline.report import plain_report
    from circlecheck.summary.summary import Summary
    from circlecheck.summary.tally import Tally
    from circlecheck.targets.live import LiveTargets

    started = time.monotonic()
    case, record = load_case(args.finding)
    own = replace(record.backend.to_spec(), timeout=args.timeout, memory_mb=args.memory)
    summary = Summary(command="replay", cases=1, operators=len(case.graph.nodes), notes=[repr(case), ""])
    specs = arguments.backend_specs(args) if args.backend else [own]
    with LiveTargets(specs, args.rounding or record.rounding) as targets:
        for label, target in targets.by_label.items():
            result = target.check(case)
            summary.backends[label] = Tally.of(target.info, required=True)
            summary.add(label, plain_report(result, measure_outputs(result)))
            summary.notes.append(": ".join(filter(None, (label, result.verdict, result.message))))
            if not result.failed:
                continue
            # A replay asks whether the fault still shows, so the ledger explains but does not excuse.
            for entry in Ledger.load().of(target.info).explain(result):
                summary.notes.append(f"This is a known fault ({entry.id}): {entry.reason}")
            if args.json:
                summary.findings[str(args.finding)] = record
    summary.seconds = time.monotonic() - started
    return finish(summary, args)
