"""Which known faults of LiteRT and onnxruntime a campaign without the ledger finds again, and when.

    python -m benchmarks.rediscovery [--time 30m] [--jobs 2] [--faults FOLDER]

FOLDER has cases.tsv, and a model with its inputs for each fault under cases/. A TF Lite case is replayed to
learn the ledger entries that explain it; an ONNX case has its entry named below. The fault is found again
when the same entry explains one of the campaign's findings.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.campaigns import Campaign, add_arguments, report_target
from circlecheck.backends import BackendSpec
from circlecheck.files.models import open_model
from circlecheck.findings.folder import load_case
from circlecheck.ledger import Ledger
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.formats.registry import keep_original
from circlecheck.pipeline.config import Config
from circlecheck.pipeline.triage import cores
from circlecheck.shrinking.peculiarities import peculiarities
from circlecheck.targets.live import LiveTargets

BACKENDS = {
    "xnn": "litert",
    "opt": "litert-builtin",
    "ref": "litert-ref",
    "ortall": "onnxruntime",
    "ort0": "onnxruntime-noopt",
}
TARGETS = {"litert": 12, "onnxruntime": 5}
ONNX_ENTRIES = {
    "onnx_cast_div_mul_rejected": "onnxruntime-cast-div-mul-dangling",
    "onnx_div_mul_integer": "onnxruntime-div-mul-integers",
    "onnx_layernorm_pattern_pow4": "onnxruntime-norm-ignores-exponent",
    "onnx_reducesum_int64": "onnxruntime-reduce-int64-in-double",
    "onnx_relu_clip_float64_rejected": "onnxruntime-relu-clip-float64",
    "onnx_rms_pattern_no_keepdims": "onnxruntime-norm-ignores-keep-dims",
    "onnx_transpose_matmul_vector": "onnxruntime-transpose-matmul-vector",
}


def clear_faults(folder):
    """The backends that each clear fault shows on."""
    with open(folder / "cases.tsv", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["strength"] == "clear"]
    found = {row["case"]: [BACKENDS[n] for n in row["fails_on"].split(",") if n in BACKENDS] for row in rows}
    return {name: backends for name, backends in found.items() if backends}


def marks(runner, case):
    """The ledger entries that explain a case's failure, or else its operators and traits."""
    result = runner.check(case)
    if not result.failed:
        return set()
    ledger = Ledger.load().of(runner.info)
    found = [(core.result, ledger.explain(core.result)) for core in cores(runner, result)]
    unknown = {
        (core.verdict, *(node.op for node in core.case.graph.nodes), *sorted(peculiarities(core.case)))
        for core, entries in found
        if not entries
    }
    return {
        entry.id for core, entries in found if core.verdict == result.verdict for entry in entries
    } or unknown


def marks_of_fault(folder, runners):
    if not (folder / "model.tflite").exists():
        return {ONNX_ENTRIES[folder.name]} if folder.name in ONNX_ENTRIES else set()
    model, data = open_model(folder / "model.tflite")
    with np.load(folder / "inputs.npz") as arrays:
        case = Case.of(model, [arrays[key] for key in arrays.files])
    keep_original(case, data)
    return {mark for runner in runners for mark in marks(runner, case)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add_arguments(parser, time="30m")
    parser.add_argument("--faults", type=Path, default=Path("../shared/faults"), metavar="FOLDER")
    args = parser.parse_args()
    if not (args.faults / "cases.tsv").is_file():
        sys.exit(f"{args.faults} has no cases.tsv; give the folder of known faults with --faults")
    specs = tuple(BackendSpec(name, timeout=10) for name in BACKENDS.values())
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Campaign(Config(specs, args.seed, built_in_ledger=False), args.out or Path(scratch))
        campaign.run(args.jobs, cases=args.cases, seconds=None if args.cases else args.time)
        summary = campaign.state.summary
        print(f"{summary.cases:,} cases in {summary.seconds:.0f} s, {len(summary.findings)} findings")
        with LiveTargets(specs) as runners:
            report(campaign, runners.by_label, args.faults)


def report(campaign, runners, folder):
    findings = [
        (record, marks(runners[record.backend.name], load_case(Path(path))[0]))
        for path, record in campaign.state.summary.findings.items()
    ]
    entries = {mark for _, found in findings for mark in found if isinstance(mark, str)}
    others = sum(not any(isinstance(mark, str) for mark in found) for _, found in findings)
    print(f"they show {len(entries)} ledger entries; {others} show none\n")
    counts = {runtime: [0, 0] for runtime in TARGETS}
    for name, backends in clear_faults(folder).items():
        wanted = marks_of_fault(folder / "cases" / name, [runners[backend] for backend in backends])
        record = next((record for record, found in findings if wanted & found), None)
        count = counts[backends[0].partition("-")[0]]
        count[0] += record is not None
        count[1] += 1
        if record:
            when = f"{campaign.found_after[record.name]:5.0f} s, case {record.origin.case:<8}"
            print(f"{name:34}{when}{record.name}")
        else:
            print(f"{name:34}missed{'' if wanted else ' (no case of ours is known to show it)'}")
    for runtime, (found, total) in counts.items():
        report_target(f"clear {runtime} faults found again, of {total}", found, at_least=TARGETS[runtime])


if __name__ == "__main__":
    main()
