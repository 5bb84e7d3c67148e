"""``circlecheck eval``."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from circlecheck.cli import arguments


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a .tflite or .circle file")
    parser.add_argument("--inputs", type=Path, required=True, metavar="X.npz")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="Y.npz", help="gets arr_0, lower_0, upper_0, ..."
    )
    arguments.add_signature(parser)
    arguments.add_declarations(parser)


def execute(args: argparse.Namespace) -> int:
    import numpy as np

    from circlecheck.cli.files import case_from_files, declared_settings
    from circlecheck.files.npz import expected_arrays, npz_bytes
    from circlecheck.oracle.cases.expectation import expect
    from circlecheck.oracle.errors import InputError
    from circlecheck.oracle.files import write_file
    from circlecheck.oracle.ir.text import printable
    from circlecheck.oracle.numerics import acceptance

    case, settings = case_from_files(args), declared_settings(args)
    if args.out.exists() and (args.out.samefile(args.inputs) or args.out.samefile(args.model)):
        raise InputError(f"--out {args.out} would overwrite what is being read; give another name")
    expectation = expect(case, settings)
    outputs = [(tensor, expectation.values[0].get(tensor)) for tensor in case.graph.outputs]
    write_file(args.out, npz_bytes(expected_arrays(outputs)))
    for op, why in {node.op: why for node, why in expectation.unevaluated.items()}.items():
        print(f"circlecheck: no answer for {op}: {why}", file=sys.stderr)
    for index, (tensor, interval) in enumerate(outputs):
        with np.errstate(all="ignore"):
            known = acceptance.determined(interval, tensor, settings.precision) if interval else None
        share = (
            "not even its shape is"
            if known is None
            else f"{np.count_nonzero(known):,} of {known.size:,} elements"
        )
        print(f"arr_{index} = {printable(tensor.name)}: {share} determined")
    no_answer = expectation.unevaluated and all(x is None or x.unknown().all() for _, x in outputs)
    return 3 if no_answer else 0
