"""``circlecheck ops``."""

from __future__ import annotations

import argparse
import json

from circlecheck.cli import arguments
from circlecheck.oracle.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dialect", choices=("circle", "onnx"), default="circle", help="whose operators (default: circle)"
    )
    arguments.add_json(parser)
    parser.add_argument("--markdown", action="store_true", help="print the table of the documentation")


def execute(args: argparse.Namespace) -> int:
    from circlecheck.reporting.console import table
    from circlecheck.reporting.operator_table import COLUMNS, markdown, operator_rows

    if args.markdown and args.dialect != "circle":
        raise InputError("--markdown prints Circle's table only; leave out --dialect, or use --json")
    rows, columns = operator_rows(args.dialect), COLUMNS[args.dialect]
    if args.json:
        print(json.dumps(rows))
    elif args.markdown:
        print(markdown(rows), end="")
    else:
        lines = [
            [row["op"], *("yes" if row[column] else "-" for column in columns), row["note"]] for row in rows
        ]
        totals = [f"{len(rows)} operators", *(sum(row[column] for row in rows) for column in columns), ""]
        print(table([["op", *columns, ""], *lines, totals], left=6))
    return 0
