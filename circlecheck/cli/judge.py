"""``circlecheck judge``."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from circlecheck.cli import arguments


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a .tflite or .circle file, or a pack's folder"
    )
    parser.add_argument("--inputs", type=Path, metavar="X.npz")
    parser.add_argument(
        "--outputs",
        type=Path,
        metavar="Y.npz",
        help="what the backend gave; for a pack, the folder of results (default: the pack)",
    )
    arguments.add_signature(parser)
    arguments.add_declarations(parser)
    parser.add_argument(
        "--name", help="for a pack, the backend's name in reports and ledgers (default: device)"
    )
    arguments.add_ledger(parser)
    arguments.add_results(parser)


def execute(args: argparse.Namespace) -> int:
    return _judge_pack(args) if args.model.is_dir() or args.model.name == "pack.json" else _judge_model(args)


def _judge_pack(args: argparse.Namespace) -> int:
    from circlecheck.cli.console import finish
    from circlecheck.oracle.errors import InputError
    from circlecheck.oracle.files import ensure_writable
    from circlecheck.packs import Pack, judge_pack

    if args.inputs or args.signature:
        raise InputError("a pack brings its own inputs; leave out --inputs and --signature")
    pack = Pack.load(args.model)
    pack.precision, pack.rounding = args.working_precision or pack.precision, args.rounding or pack.rounding
    ledger = arguments.load_ledger(args)
    ensure_writable(args.out)
    summary = judge_pack(pack, args.outputs or pack.folder, args.name or "device", ledger, args.out)
    summary.save(args.out)
    return finish(summary, args)


def _judge_model(args: argparse.Namespace) -> int:
    from circlecheck.cli.console import finish
    from circlecheck.cli.files import case_from_files, declared_settings
    from circlecheck.files.models import outputs_of
    from circlecheck.files.npz import load_npz
    from circlecheck.judging.verdicts import judge_case
    from circlecheck.oracle.errors import InputError
    from circlecheck.pipeline.accounting import count_outputs
    from circlecheck.summary.summary import Summary

    started = time.monotonic()
    if args.name or args.ledger or args.write_ledger or args.out != arguments.DEFAULT_OUT:
        raise InputError(
            "--name, --out and ledgers are for packs; leave them out, or use `circlecheck export MODEL`"
        )
    if args.outputs is None:
        raise InputError("give the backend's results with --outputs Y.npz")
    case = case_from_files(args)
    actual = outputs_of(case, load_npz(args.outputs, "outputs"))
    result = judge_case(case, [actual], declared_settings(args))
    summary = Summary("judge", 1, len(case.graph.nodes), time.monotonic() - started)
    tally = summary.tallies[args.outputs.name]
    tally.verdicts[result.verdict] += 1
    count_outputs(tally, result)
    summary.notes = [output.describe() for output in result.wrong_outputs]
    if result.verdict == "undetermined":
        summary.notes.append(
            "Intervals widen with depth. `circlecheck export MODEL` lets a device be judged step by step."
        )
        tally.count_reason("undetermined", "graph", result.reason)
    return finish(summary, args)
