"""``circlecheck suite``."""

from __future__ import annotations

import argparse
import importlib.util
import os
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from circlecheck.cli import arguments
from circlecheck.summary.status import ExitStatus

if TYPE_CHECKING:
    from circlecheck.pipeline.config import Config
    from circlecheck.reporting.record import Report
    from circlecheck.summary.summary import Summary

_PYTEST_INTERRUPTED = 2


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_backends(parser, timeout=10)
    arguments.add_operators(parser)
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
    from circlecheck.reporting.digest import earlier
    from circlecheck.reporting.files import write_reports
    from circlecheck.summary.summary import Summary

    command = _pytest_command(args, _config(args))
    ensure_writable(args.out)
    previous = earlier(args.since) if args.since else None
    stored = args.out / "summary.json"
    before = stored.stat().st_mtime_ns if stored.exists() else None
    # The user's own plugins and settings have no say in a conformance run.
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    pytest_status = subprocess.call(command, stdout=sys.stderr, env=environment)
    if not stored.exists() or stored.stat().st_mtime_ns == before:
        raise InputError(f"the suite did not run (pytest's status was {pytest_status}); its output is above")
    summary = Summary.load(stored)
    summary.fail_on = args.fail_on
    if previous:
        _note_lost_support(summary, previous, args.out)
    summary.save(args.out)
    pages = write_reports([args.out], args.out, previous)
    summary.notes.append(f"Reports: {', '.join(map(str, pages))}")
    status = finish(summary, args)
    if pytest_status == _PYTEST_INTERRUPTED:
        return ExitStatus.INTERRUPTED
    # A test may fail with no finding, as when a ledger's entry no longer covers its reproducer.
    return status or pytest_status


def _note_lost_support(summary: Summary, previous: Report, out: Path) -> None:
    """Hold against each backend what it supported in an earlier run and now always refuses."""
    from circlecheck.reporting.changes import compare
    from circlecheck.reporting.digest import digest

    for change in compare(previous, digest([(summary, out)], out)[0]).cells:
        if change.kind == "dropped":
            why = "the earlier run supported it, but now it is always refused"
            summary.backends[change.backend].dropped[f"{change.op}:{change.dtype}"] = why


def _config(args: argparse.Namespace) -> Config:
    from circlecheck.oracle.ops.registry import find_op
    from circlecheck.pipeline.config import Config
    from circlecheck.strategies.dialects import chosen_dialect
    from circlecheck.strategies.plan import select_recipes

    dialect = chosen_dialect(args.ops, args.dialect, args.opset)
    if dialect == "onnx":
        select_recipes(args.ops, None, dialect, args.opset)  # refuses an operator that cannot be generated
    config = Config(
        arguments.backend_specs(args, dialect),
        dialect=dialect,
        opset=args.opset,
        ops=args.ops and tuple(find_op(name, dialect or "circle").name for name in args.ops),
        built_in_ledger=not args.no_ledger,
        ledgers=tuple(map(str, args.ledger)),
        rounding=args.rounding,
        backends_named=bool(args.backend),
        fail_on=args.fail_on,
    )
    config.load_ledger()  # so that a bad one is refused here, in one line
    return config


def _pytest_command(args: argparse.Namespace, config: Config) -> list[str]:
    from circlecheck import conformance
    from circlecheck.files.documents import to_json
    from circlecheck.oracle.errors import InputError
    from circlecheck.pipeline.dialects import with_dialects
    from circlecheck.targets.live import LiveTargets

    with LiveTargets(config.backends) as targets:
        config = with_dialects(config, targets.by_label.values())
        jobs = min(args.jobs, *(target.info.max_jobs or args.jobs for target in targets.by_label.values()))
    folder = Path(conformance.__file__).parent
    command = [sys.executable, "-m", "pytest", str(folder / "properties.py"), "-q", "--tb=no", "--no-header"]
    command += ["-rN", "-c", os.devnull, f"--rootdir={folder}", "--noconftest", "--import-mode=importlib"]
    for plugin in ("no:cacheprovider", "circlecheck.pytest_plugin", "circlecheck.conformance.launcher"):
        command += ["-p", plugin]
    if jobs > 1:
        if importlib.util.find_spec("xdist") is None:
            raise InputError("--jobs needs pytest-xdist: pip install pytest-xdist")
        command += ["-p", "xdist.plugin", "-n", str(jobs)]
    command += [f"--suite-profile={args.profile}", f"--suite-config={to_json(config)}"]
    return [*command, f"--circlecheck-out={args.out}"]
