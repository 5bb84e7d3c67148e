"""False alarms and caught faults of the whole-model check, beside allclose and cosine similarity.

    python -m benchmarks.whole_models --models FOLDER [--inputs 20] [--only NAME,...] [--jobs N]

It counts and does not time. The exit status is 1 if there is a false alarm.
"""

import argparse
import functools
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.whole_models import tables
from benchmarks.whole_models.judges import rows_of
from circlecheck.backends.registry import BUILTINS

#: The models on which the method and its threshold were worked out. All others are held out.
CALIBRATION = (
    "dtln_1_dynamic_range dynamic_shapes hand_recrop keyword_scrambled micro_speech_quantized mlperf_ad01_int8 "
    "mlperf_resnet_float mlperf_resnet_int8 mobilenet_v1_0.25_128_quant person_detect "
    "toy_model_with_kv_cache_multi_signature trained_lstm trained_lstm_int8"
)


def main() -> int:
    general = ",".join(name for name in BUILTINS if not name.startswith("lrn-"))
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", type=Path, nargs="+", required=True, help="folders or model files")
    parser.add_argument("--inputs", type=int, default=20, help="seeded inputs for each model")
    parser.add_argument("--only", default="", help="parts of the names of the models to take")
    parser.add_argument("--backends", default=general, help="by default all that start here")
    parser.add_argument("--jobs", type=int, default=1, help="models to work on at once")
    parser.add_argument("--keep", type=Path, help="a folder for each model's verdicts, to resume from")
    args = parser.parse_args()
    found = [file for path in args.models for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    paths = [
        path
        for path in found
        if path.suffix in (".tflite", ".circle") and any(part in path.name for part in args.only.split(","))
    ]
    if not paths or args.inputs < 2 or args.jobs < 1:
        parser.error("needs a .tflite or .circle file, at least 2 inputs and at least 1 job")
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        work = functools.partial(
            rows_of, count=args.inputs, backends=tuple(args.backends.split(",")), keep=args.keep
        )
        rows = [row for part in pool.map(work, paths) for row in part]
    seen = CALIBRATION.split()
    tables.print_totals("All models", rows)
    tables.print_totals("Calibration models", [row for row in rows if Path(row.model).stem in seen])
    tables.print_totals("Held-out models", [row for row in rows if Path(row.model).stem not in seen])
    tables.print_models(rows)
    tables.print_mismatches(rows)
    return int(any(row.verdict == "mismatch" and not (row.fault or row.wrong_step) for row in rows))


if __name__ == "__main__":
    sys.exit(main())
