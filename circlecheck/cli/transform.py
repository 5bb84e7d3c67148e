"""``circlecheck transform``."""

from __future__ import annotations

import argparse
import re
from pathlib import Path


def _precision(text: str) -> tuple[str, str]:
    source, _, target = text.partition(":")
    if not source or not target:
        raise argparse.ArgumentTypeError(f"{text!r} is not FROM:TO, such as int64:int32")
    return source, target


def _shape(text: str) -> tuple[str, tuple[int | None, ...]]:
    name, _, sizes = text.rpartition("=")
    items = [item.strip() for item in sizes.strip("[]() ").split(",")] if sizes.strip("[]() ") else []
    if not name or not all(re.fullmatch(r"[0-9]{1,10}|\?|-1", item) for item in items):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=SIZES, such as input=1,8,8,3 or input=4,?")
    return name, tuple(int(item) if item.isdigit() else None for item in items)


def _value(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not name or not path:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=FILE, such as length=length.npy")
    return name, Path(path)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a .tflite, .circle or .onnx file")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="MODEL2", help="a .tflite, .circle or .onnx file"
    )
    for flag, parse, metavar, text in (
        ("--precision", _precision, "FROM:TO", "replace a type everywhere, such as int64:int32"),
        ("--shape", _shape, "NAME=1,8,8,3", "pin an input's unknown sizes; ? leaves one open"),
        ("--value", _value, "NAME=V.npy", "turn an input into a constant"),
    ):
        parser.add_argument(
            flag, type=parse, action="append", default=[], metavar=metavar, help=f"{text}; may repeat"
        )
    parser.add_argument(
        "--keep-interface", action="store_true", help="keep the types of the inputs and outputs"
    )


def execute(args: argparse.Namespace) -> int:
    from circlecheck.cli.transform_file import transform_file

    lines = transform_file(
        args.model, args.out, args.precision, args.shape, args.value, keep_interface=args.keep_interface
    )
    print("\n".join(lines))
    return 0
