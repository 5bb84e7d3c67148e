"""``circlecheck judge``."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from circlecheck.cli import arguments


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a .tflite, .circle or .onnx file, or a pack's folder"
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
    from circlecheck.cli.files import declare
    from circlecheck.cli.progress import showing_progress
    from circlecheck.oracle.errors import InputError
    from circlecheck.oracle.files import ensure_writable
    from circlecheck.packs import Pack, judge_pack

    if args.inputs or args.signature:
        raise InputError("a pack brings its own inputs; leave out --inputs and --signature")
    pack = Pack.load(args.model)
    declare(pack.manifest, args)
    ledger = arguments.load_ledger(args)
    ensure_writable(args.out)
    with showing_progress(args.model.name):
        summary = judge_pack(pack, args.outputs or pack.folder, args.name or "device", ledger, args.out)
    summary.fail_on = args.fail_on
    summary.save(args.out)
    return finish(summary, args)


def _judge_model(args: argparse.Namespace) -> int:
    from dataclasses import replace

    from circlecheck.cli.console import finish
    from circlecheck.cli.files import case_from_files, declared_settings
    from circlecheck.cli.progress import showing_progress
    from circlecheck.files.models import outputs_of
    from circlecheck.files.npz import load_npz
    from circlecheck.judging.measurement import measure_outputs
    from circlecheck.judging.verdicts import judge_case
    from circlecheck.oracle.errors import InputError
    from circlecheck.pipeline.model_check import whole_model
    from circlecheck.pipeline.report import plain_report
    from circlecheck.strategies.model_inputs import clipping_notes
    from circlecheck.summary.summary import Summary
    from circlecheck.summary.tally import Tally

    started = time.monotonic()
    if args.name or args.ledger or args.write_ledger or args.out != arguments.DEFAULT_OUT:
        raise InputError(
            "--name, --out and ledgers are for packs; leave them out, or use `circlecheck export MODEL`"
        )
    if args.outputs is None:
        raise InputError("give the backend's results with --outputs Y.npz")
    case = case_from_files(args).again(by_spread=True)
    actual = outputs_of(case, load_npz(args.outputs, "outputs"))
    with showing_progress(args.outputs.name):
        result = judge_case(case, [actual], declared_settings(args))
    label = args.outputs.name
    summary = Summary(command="judge", cases=1, operators=len(case.graph.nodes))
    summary.backends[label] = Tally(name=label, required=True)
    # Which of a model's operators is at fault, its outputs alone cannot tell.
    summary.add(
        label, replace(plain_report(result, measure_outputs(result)), cells=(), whole=whole_model(result))
    )
    summary.notes += clipping_notes(case.graph, case.inputs)
    if result.verdict != "pass" and len(case.graph.nodes) > 1:
        summary.notes.append("`circlecheck export MODEL` lets a device be judged operator by operator.")
    if args.json:
        summary.notes[:0] = [output.describe() for output in result.wrong_outputs]
    summary.seconds = time.monotonic() - started
    return finish(summary, args)
