"""``circlecheck suite``."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from circlecheck.cli import INTERRUPTED, arguments


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_backends(parser, timeout=10)
    parser.add_argument("--ops", type=arguments.names, metavar="ADD,MUL", help="check only these operators")
    parser.add_argument(
        "--profile",
        choices=("ci", "standard", "deep"),
        default="standard",
        help="24, 100 or 2,000 cases an operator (default: standard)",
    )
    parser.add_argument("--jobs", type=arguments.positive, default=1, metavar="N", help="needs pytest-xdist")
    parser.add_argument(
        "--since", type=Path, metavar="DIR", help="an earlier run to compare with in the report"
    )
    arguments.add_ledger(parser)
    arguments.add_results(parser)


def execute(args: argparse.Namespace) -> int:
    from circlecheck.cli.console import finish
    from circlecheck.oracle.errors import InputError
    from circlecheck.oracle.files import ensure_writable
    from circlecheck.reporting import write_reports
    from circlecheck.summary.summary import Summary

    command = _pytest_command(args)
    ensure_writable(args.out)
    previous = Summary.load(args.since) if args.since else None
    stored = args.out / "summary.json"
    before = stored.stat().st_mtime_ns if stored.exists() else None
    # The user's own plugins and settings have no say in a conformance run.
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    status = subprocess.call(command, stdout=sys.stderr, env=environment)
    if not stored.exists() or stored.stat().st_mtime_ns == before:
        raise InputError(f"the suite did not run (pytest's status was {status}); its output is above")
    summary = Summary.load(stored)
    pages = write_reports(summary, args.out, previous)
    summary.notes.append(f"Reports: {', '.join(map(str, pages))}")
    outcome = finish(summary, args)
    return INTERRUPTED if status == 2 else 1 if status == 1 else outcome


def _pytest_command(args: argparse.Namespace) -> list[str]:
    from circlecheck import conformance
    from circlecheck.oracle.errors import InputError
    from circlecheck.oracle.ops.registry import find_op
    from circlecheck.targets.live import LiveTargets

    specs, jobs = arguments.backend_specs(args), args.jobs
    arguments.load_ledger(args)
    if any(spec.options != specs[0].options for spec in specs):
        raise InputError("the suite gives all backends the same options; run it once for each backend")
    ops = [find_op(name).name for name in args.ops or ()]
    with contextlib.closing(LiveTargets(specs)) as runners:
        jobs = min(jobs, *(runner.info.max_jobs or jobs for runner in runners.by_label.values()))
    if jobs > 1 and importlib.util.find_spec("xdist") is None:
        raise InputError("--jobs needs pytest-xdist: pip install pytest-xdist")
    folder = Path(conformance.__file__).parent
    command = [
        sys.executable,
        "-m",
        "pytest",
        str(folder / "properties.py"),
        "-q",
        "--tb=no",
        "--no-header",
        "-rN",
    ]
    command += ["-c", os.devnull, f"--rootdir={folder}", "--noconftest", "--import-mode=importlib"]
    for plugin in ("no:cacheprovider", "circlecheck.pytest_plugin", "circlecheck.conformance.launcher"):
        command += ["-p", plugin]
    command += ["-p", "xdist.plugin", "-n", str(jobs)] * (jobs > 1)
    command += [f"--suite-profile={args.profile}", f"--suite-ops={','.join(ops)}"]
    command += [f"--circlecheck-backend={spec.name}" for spec in specs]
    command += [f"--circlecheck-option={key}={value}" for key, value in specs[0].options.items()]
    command += [f"--circlecheck-ledger={path}" for path in args.ledger]
    command += ["--circlecheck-no-ledger"] * args.no_ledger
    command += [f"--circlecheck-rounding={args.rounding}"] * bool(args.rounding)
    return [*command, f"--circlecheck-timeout={args.timeout}", f"--circlecheck-out={args.out}"]
