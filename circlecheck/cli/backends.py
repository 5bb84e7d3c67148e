"""``circlecheck backends``."""

from __future__ import annotations

import argparse
import json
from typing import Any

from circlecheck.cli import arguments


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_json(parser)


def execute(args: argparse.Namespace) -> int:
    from circlecheck.backends import DEFAULT_BACKENDS, list_backends
    from circlecheck.reporting.console import table

    rows: list[dict[str, Any]] = [
        row | {"default": row["name"] in DEFAULT_BACKENDS} for row in list_backends()
    ]
    if args.json:
        print(json.dumps(rows))
        return 0
    lines = [
        [
            row["name"] + (" (default)" if row["default"] else ""),
            row["format"] or "",
            row["version"] or "" if row["installed"] else "not installed",
            row["description"] if row["installed"] else row["install"],
        ]
        for row in rows
    ]
    print(table([["backend", "format", "version", ""], *lines], left=4))
    return 0
