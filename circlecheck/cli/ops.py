"""``circlecheck ops``."""

from __future__ import annotations

import argparse
import json

from circlecheck.cli import arguments


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_json(parser)
    parser.add_argument("--markdown", action="store_true", help="print the table of the documentation")


def execute(args: argparse.Namespace) -> int:
    from circlecheck.cli.console import table
    from circlecheck.reporting.operator_table import COLUMNS, markdown, operator_rows

    rows = operator_rows()
    if args.json:
        print(json.dumps(rows))
    elif args.markdown:
        print(markdown(rows), end="")
    else:
        lines = [
            [row["op"], *("yes" if row[column] else "-" for column in COLUMNS), row["note"]] for row in rows
        ]
        totals = [f"{len(rows)} operators", *(sum(row[column] for row in rows) for column in COLUMNS), ""]
        print(table([["op", *COLUMNS, ""], *lines, totals], left=6))
    return 0
