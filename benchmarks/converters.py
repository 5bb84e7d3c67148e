"""What a campaign finds in each built-in converter, and how many faults of the ledger that shows.

python -m benchmarks.converters [--time 10m] [--converter NAME] [--out FOLDER]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.campaigns import Campaign, add_arguments, report_target
from benchmarks.grouping import causes
from circlecheck.backends import BackendSpec
from circlecheck.backends.registry import CONVERTERS
from circlecheck.pipeline.config import Config
from circlecheck.summary.summary import Summary

TARGET = 30


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, time="10m")
    parser.add_argument("--converter", action="append", help="repeatable (default: all)")
    args = parser.parse_args()
    print(
        "| Tool | Cases | Findings | Faults in the ledger | Findings that it lacks |\n|---|--:|--:|--:|--:|"
    )
    total = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.converter or CONVERTERS:
            specs, out = (BackendSpec(name, timeout=10),), (args.out or Path(scratch)) / name
            campaign = Campaign(Config(specs, args.seed, dialect=None, built_in_ledger=False), out)
            campaign.run(args.jobs, cases=args.cases, seconds=None if args.cases else args.time)
            summary = Summary.load(out)
            by_cause, unexplained = causes(summary, specs)
            total += len(by_cause)
            counts = summary.cases, len(summary.findings), len(by_cause), len(unexplained)
            print(f"| {name} | {' | '.join(f'{count:,}' for count in counts)} |", flush=True)
    report_target("distinct faults", total, at_least=TARGET)


if __name__ == "__main__":
    main()
