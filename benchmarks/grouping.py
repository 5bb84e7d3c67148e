"""How many findings a campaign without the ledger makes for each cause. The ledger then names the causes.

python -m benchmarks.grouping [--time 10m] [--jobs 2] [--out FOLDER]
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.campaigns import Campaign, add_arguments, report_target
from circlecheck.backends import DEFAULT_BACKENDS, BackendSpec
from circlecheck.findings.folder import load_case
from circlecheck.findings.text import title
from circlecheck.ledger import Ledger
from circlecheck.pipeline.config import Config
from circlecheck.summary.summary import Summary
from circlecheck.targets.live import LiveTargets

TARGET = 1.5


def causes(summary, specs):
    """The findings of each cause, and those that no entry explains."""
    by_cause, unexplained, ledger = defaultdict(list), [], Ledger.load()
    with LiveTargets(specs) as targets:
        for folder, record in summary.findings.items():
            target = targets.by_label[record.backend.name]
            target.restart()
            result = target.check(load_case(Path(folder))[0])
            if result.failed and (entries := ledger.of(target.info).explain(result)):
                by_cause[entries[0].same_as or entries[0].id].append(record)
            else:
                unexplained.append(record)
    return by_cause, unexplained


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, time="10m")
    args = parser.parse_args()
    specs = tuple(BackendSpec(name, timeout=10) for name in DEFAULT_BACKENDS)
    with tempfile.TemporaryDirectory() as scratch:
        out = args.out or Path(scratch)
        campaign = Campaign(Config(specs, args.seed, dialect=None, built_in_ledger=False), out)
        campaign.run(args.jobs, cases=args.cases, seconds=None if args.cases else args.time)
        by_cause, unexplained = causes(Summary.load(out), specs)
    for cause, records in sorted(by_cause.items(), key=lambda item: -len(item[1])):
        if len(records) > 1:
            print(cause, *(f"  {title(record)}" for record in records), sep="\n")
    print(
        "Explained by no entry:", *(f"  {record.name}: {title(record)}" for record in unexplained), sep="\n"
    )
    explained = sum(map(len, by_cause.values()))
    print(f"{campaign.state.summary.cases:,} cases; {explained} findings for {len(by_cause)} causes")
    report_target("findings for each cause", explained / len(by_cause), at_most=TARGET)


if __name__ == "__main__":
    main()
