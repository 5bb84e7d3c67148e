"""``circlecheck report``."""

from __future__ import annotations

import argparse
from pathlib import Path

from circlecheck.cli import arguments


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="*",
        type=Path,
        default=[arguments.DEFAULT_OUT],
        metavar="RUN",
        help=f"the --out folder of a run; several are added up (default: {arguments.DEFAULT_OUT})",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: the first run's folder")
    parser.add_argument(
        "--since", type=Path, metavar="DIR", help="an earlier run, or its report.json, to compare with"
    )
    parser.add_argument("--json", action="store_true", help="print report.json")


def execute(args: argparse.Namespace) -> int:
    from circlecheck.reporting.digest import earlier
    from circlecheck.reporting.files import write_reports

    first = args.runs[0]
    out = args.out or (first if first.is_dir() else first.parent)
    paths = write_reports(args.runs, out, earlier(args.since) if args.since else None)
    print((out / "report.json").read_text("utf-8").rstrip() if args.json else "\n".join(map(str, paths)))
    return 0
