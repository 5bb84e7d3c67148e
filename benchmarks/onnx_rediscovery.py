"""Which reported faults of ONNX Runtime and OpenVINO a native campaign without the ledger finds again, and when.

    python -m benchmarks.onnx_rediscovery [--time 20m] [--jobs 2] [--reported FOLDER]

FOLDER has cases.tsv, and a folder with a model and its inputs for each fault. Each undisputed one is replayed
to learn the ledger entries that explain it. It is found again when one of them explains a finding, or when a
finding has its operators and it has all that the finding needs.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path

from benchmarks.campaigns import Campaign, add_arguments, report_target
from benchmarks.rediscovery import marks
from circlecheck.backends import BackendSpec
from circlecheck.files.models import cases_of_file
from circlecheck.findings.folder import load_case
from circlecheck.pipeline.config import Config
from circlecheck.shrinking.peculiarities import peculiarities
from circlecheck.targets.live import LiveTargets

BACKENDS = {"onnxruntime": "onnxruntime", "OpenVINO": "openvino-onnx"}
TARGET = 0.8


def undisputed_faults(folder):
    """The backend that each fault was reported on."""
    with open(folder / "cases.tsv", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["disputable"] == "no"]
    named = {row["case"]: row["fails_on"].split()[0] for row in rows if row["case"].startswith("onnx_")}
    return {case: BACKENDS[runtime] for case, runtime in named.items() if runtime in BACKENDS}


def is_instance(case, record):
    same_operators = [node.op for node in case.graph.nodes] == list(record.ops)
    return same_operators and bool(record.needs) and set(record.needs) <= set(peculiarities(case))


def report(campaign, targets, folder):
    findings = [
        (record, marks(targets[record.backend.name], load_case(Path(path))[0]))
        for path, record in campaign.state.summary.findings.items()
    ]
    faults, found = undisputed_faults(folder), 0
    for name, backend in faults.items():
        ((case,),) = cases_of_file(folder / name / "model.onnx", folder / name / "inputs.npz", None, None)
        wanted = marks(targets[backend], case)
        own = [(each, seen) for each, seen in findings if each.backend.name == backend and wanted]
        record = next((each for each, seen in own if wanted & seen or is_instance(case, each)), None)
        found += record is not None
        if record:
            print(
                f"{name:36}{campaign.found_after[record.name]:5.0f} s, case {record.origin.case:<7}{record.name}"
            )
        else:
            print(f"{name:36}missed{'' if wanted else ' (it does not show here)'}")
    report_target(f"share of the {len(faults)} faults found again", found / len(faults), at_least=TARGET)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add_arguments(parser, time="20m")
    parser.add_argument("--reported", type=Path, default=Path("../shared/reported"), metavar="FOLDER")
    args = parser.parse_args()
    if not (args.reported / "cases.tsv").is_file():
        sys.exit(f"{args.reported} has no cases.tsv; give the folder of reported faults with --reported")
    specs = tuple(BackendSpec(name, timeout=10) for name in BACKENDS.values())
    config = Config(specs, args.seed, built_in_ledger=False, dialect="onnx")
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Campaign(config, args.out or Path(scratch))
        campaign.run(args.jobs, cases=args.cases, seconds=None if args.cases else args.time)
        summary = campaign.state.summary
        print(
            f"{summary.cases:,} cases in {campaign.cpu_seconds:.0f} CPU seconds, {len(summary.findings)} findings"
        )
        with LiveTargets(specs) as targets:
            report(campaign, targets.by_label, args.reported)


if __name__ == "__main__":
    main()
