"""``circlecheck eval``."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from circlecheck.cli import arguments

if TYPE_CHECKING:
    from circlecheck.oracle.cases.spread_outputs import ExpectedOutput


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a .tflite, .circle or .onnx file")
    parser.add_argument("--inputs", type=Path, required=True, metavar="X.npz")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="Y.npz", help="gets arr_0, lower_0, upper_0, ..."
    )
    arguments.add_signature(parser)
    arguments.add_declarations(parser)


def execute(args: argparse.Namespace) -> int:
    from circlecheck.cli.files import case_from_files, declared_settings
    from circlecheck.cli.progress import showing_progress
    from circlecheck.files.npz import npz_bytes
    from circlecheck.judging.whole_model import expected_outputs
    from circlecheck.oracle.cases.expectation import expect
    from circlecheck.oracle.cases.spread_outputs import expected_of
    from circlecheck.oracle.errors import InputError
    from circlecheck.oracle.files import write_file
    from circlecheck.oracle.ir.text import printable

    case, settings = case_from_files(args).again(by_spread=True), declared_settings(args)
    if args.out.exists() and (args.out.samefile(args.inputs) or args.out.samefile(args.model)):
        raise InputError(f"--out {args.out} would overwrite what is being read; give another name")
    with showing_progress(args.model.name):
        write_file(args.out, npz_bytes(expected_outputs(case, settings)))
    for op, why in {node.op: why for node, why in expect(case, settings).unevaluated.items()}.items():
        print(f"circlecheck: no answer for {op}: {why}", file=sys.stderr)
    outputs = expected_of(case, settings)
    for index, output in enumerate(outputs):
        print(f"arr_{index} = {printable(output.tensor.name)}: {_share(output)}")
    determined = sum(output.determined.sum() for output in outputs)
    undetermined = sum((~output.determined).sum() for output in outputs)
    return 3 if undetermined and undetermined >= determined else 0


def _share(output: ExpectedOutput) -> str:
    if output.interval is None:
        return "not even its shape is determined"
    share = f"{output.determined.sum():,} of {output.determined.size:,} elements determined"
    if output.spread is None:
        return share
    return f"{share}, {output.by_spread.sum():,} of them by the sampled spread, which is an estimate"
