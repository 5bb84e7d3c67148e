"""How many planted faults a native campaign finds, with all of them on at once.

python -m benchmarks.planted_onnx Runtime|Optimiser [--time 5m] [--jobs 2]

A fault is found if one of the findings fails with that fault alone, and passes with none.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.campaigns import Campaign, add_arguments, report_target
from benchmarks.planted_onnx import tools
from circlecheck.backends import BackendSpec
from circlecheck.findings.folder import load_case
from circlecheck.pipeline.config import Config
from circlecheck.targets.live import LiveTarget

TARGET = 27


def first_seen(campaign, spec, faults):
    """For each fault that is found, after how many seconds."""
    seconds = {}
    with LiveTarget(BackendSpec(spec.name, {"faults": ""})) as sound, LiveTarget(spec) as target:
        for folder, record in campaign.state.summary.findings.items():
            case, after = load_case(Path(folder))[0], campaign.found_after[record.name]
            if not sound.check(case).failed:
                for fault in faults:
                    outcome = target.submit(case, options={"faults": fault}) or target.collect(case)
                    if target.judge(case, outcome).failed:
                        seconds[fault] = min(after, seconds.get(fault, after))
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=("Runtime", "Optimiser"))
    add_arguments(parser, time="5m")
    args = parser.parse_args()
    spec, faults = BackendSpec(f"{tools.__name__}:{args.tool}", timeout=10), getattr(tools, args.tool).faults
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Campaign(Config((spec,), args.seed, dialect="onnx"), args.out or Path(scratch))
        campaign.run(args.jobs, cases=args.cases, seconds=None if args.cases else args.time)
        seconds = first_seen(campaign, spec, faults)
    summary = campaign.state.summary
    print(f"{summary.cases:,} cases, {len(summary.findings)} findings")
    print(f"within a minute: {sum(after <= 60 for after in seconds.values())}")
    print("missed:", ", ".join(sorted(faults.keys() - seconds.keys())) or "none")
    report_target(f"faults found of {len(faults)}", len(seconds), at_least=TARGET)


if __name__ == "__main__":
    main()
