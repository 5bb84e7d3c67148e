"""``circlecheck show``."""

from __future__ import annotations

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a .tflite, .circle or .onnx file")


def execute(args: argparse.Namespace) -> int:
    from circlecheck.oracle.errors import CheckFailure, InputError
    from circlecheck.oracle.formats import load_model
    from circlecheck.oracle.ir.text import format_model
    from circlecheck.oracle.passes import validate

    model = load_model(args.model)
    # Printed first: the text is what one needs to mend an invalid model.
    print(format_model(model))
    try:
        validate(model)
    except CheckFailure as failure:
        raise InputError(f"{args.model} is not a valid model: {failure}") from None
    return 0
