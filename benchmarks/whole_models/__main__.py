"""False alarms and caught faults of the whole-model check, beside allclose and cosine similarity.

    python -m benchmarks.whole_models --models FOLDER [--inputs 20] [--seed 0] [--jobs N] [--keep FOLDER]

It counts and does not time. The exit status is 1 if there is a false alarm.
"""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.whole_models import tables
from benchmarks.whole_models.judges import all_rows
from benchmarks.whole_models.runs import Job
from circlecheck.backends.registry import BUILTINS


def main() -> int:
    general = ",".join(name for name in BUILTINS if not name.startswith("lrn-"))
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", type=Path, nargs="+", required=True, help="folders or model files")
    parser.add_argument("--inputs", type=int, default=20, help="seeded inputs for each model")
    parser.add_argument("--seed", type=int, default=0, help="tune on another than 0")
    parser.add_argument("--backends", default=general, help="by default all that start here")
    parser.add_argument("--jobs", type=int, default=1, help="models to work on at once")
    parser.add_argument(
        "--keep", type=Path, help="a folder to resume from; delete its .json files to judge its runs again"
    )
    args = parser.parse_args()
    found = [file for path in args.models for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    paths = [path for path in found if path.suffix in (".tflite", ".circle", ".onnx")]
    if not paths or args.inputs < 2 or args.jobs < 1:
        parser.error("needs a model file, at least 2 inputs and at least 1 job")
    jobs = [Job(path, args.seed, args.inputs, tuple(args.backends.split(",")), args.keep) for path in paths]
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        rows = [row for part in pool.map(all_rows, jobs) for row in part]
    tables.print_totals("All models", rows)
    judged = {row.model for row in rows if not row.fault and row.verdict == "pass"}
    tables.print_totals("Models with outputs that can be judged", [r for r in rows if r.model in judged])
    tables.print_models(rows)
    tables.print_mismatches(rows)
    return int(any(row.verdict == "mismatch" and not (row.fault or row.wrong_step) for row in rows))


if __name__ == "__main__":
    sys.exit(main())
