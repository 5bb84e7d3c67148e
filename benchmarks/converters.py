"""What a campaign finds in each built-in converter, and how many faults of the ledger that shows.

python -m benchmarks.converters [--time 10m] [--converter NAME] [--out FOLDER] [--nnsmith PYTHON]

NNSmith gets as many seconds of one core as the campaign's jobs have together. Its environment needs circlecheck
and the tools too. Its reports are replayed here, to tell the tool's faults from rounding and refusals.
"""

import argparse
import pickle
import tempfile
from pathlib import Path

from benchmarks.campaigns import Campaign, add_arguments, report_target
from benchmarks.grouping import causes
from benchmarks.nnsmith_runs import nnsmith
from benchmarks.rediscovery import marks
from circlecheck import load_model
from circlecheck.backends import BackendSpec
from circlecheck.backends.registry import CONVERTERS
from circlecheck.oracle.cases.case import Case
from circlecheck.pipeline.config import Config
from circlecheck.summary.summary import Summary
from circlecheck.targets.live import LiveTarget

TARGET = 30


def peer_counts(python, name, seconds):
    """NNSmith's cases, its reports, and the distinct faults of the tool among those."""
    with tempfile.TemporaryDirectory() as scratch, LiveTarget(BackendSpec(name, timeout=10)) as target:
        with nnsmith(python, name, seconds, Path(scratch)) as counts:
            pass
        reports, faults = sorted(Path(scratch).glob("fuzz/*/model.onnx")), set()
        for path in reports:
            feeds, model = pickle.loads(path.with_name("oracle.pkl").read_bytes())["input"], load_model(path)
            faults |= marks(target, Case.of(model, [feeds[tensor.name] for tensor in model.graph.inputs]))
    return counts["cases"], len(reports), len(faults)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, time="10m")
    parser.add_argument("--converter", action="append", help="repeatable (default: all)")
    parser.add_argument("--nnsmith", metavar="PYTHON", help="the interpreter of NNSmith's environment")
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
            if args.nnsmith and CONVERTERS[name].format == "onnx":
                cases, reports, faults = peer_counts(args.nnsmith, name, args.time * args.jobs)
                print(f"| NNSmith on {name} | {cases:,} | {reports:,} | {faults} | |", flush=True)
    report_target("distinct faults", total, at_least=TARGET)


if __name__ == "__main__":
    main()
