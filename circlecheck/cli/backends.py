"""``circlecheck backends``."""

from __future__ import annotations

import argparse
import json
from typing import Any

from circlecheck.cli import arguments


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--converters", action="store_true", help="list the built-in converters instead")
    arguments.add_json(parser)


def execute(args: argparse.Namespace) -> int:
    from circlecheck.backends import DEFAULT_BACKENDS, list_backends
    from circlecheck.reporting.console import table

    rows: list[dict[str, Any]] = [
        row | {"default": row["name"] in DEFAULT_BACKENDS}
        for row in list_backends(converters=args.converters)
    ]
    if args.json:
        print(json.dumps(rows))
        return 0
    heading = ["converter" if args.converters else "backend", "format", "version", ""]
    print(table([heading, *map(_line, rows)], left=4))
    return 0


def _line(row: dict[str, Any]) -> list[str]:
    name, format = row["name"] + (" (default)" if row["default"] else ""), row["format"] or ""
    if not row["installed"]:
        return [name, format, "not installed", row["install"]]
    return [name, format, row["version"] or "", row["description"]]
