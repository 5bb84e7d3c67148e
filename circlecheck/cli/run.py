"""``circlecheck run``."""

from __future__ import annotations

import argparse
import contextlib
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from circlecheck.cli import arguments

if TYPE_CHECKING:
    from circlecheck.backends import BackendSpec
    from circlecheck.oracle.cases.case import Case
    from circlecheck.oracle.ir import Array, Graph
    from circlecheck.summary.summary import Summary
    from circlecheck.targets.live import LiveTargets


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a .tflite, .circle or .onnx file")
    parser.add_argument("--inputs", type=Path, metavar="X.npz", help="default: seeded values")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="for the seeded inputs (default: 0)")
    parser.add_argument(
        "--samples",
        type=arguments.positive,
        metavar="N",
        help="how many seeded inputs (default: 3; 1 for a large model, up to 10 for tiny inputs)",
    )
    arguments.add_signature(parser, "each of them; with --inputs, the main graph")
    arguments.add_backends(parser, timeout=120)
    arguments.add_ledger(parser)
    arguments.add_results(parser)


def execute(args: argparse.Namespace) -> int:
    from circlecheck.targets.live import LiveTargets

    # The backends start while the rest is imported.
    with LiveTargets(_specs(args), args.rounding) as targets:
        from circlecheck.cli.console import finish

        summary = _check(args, targets)
    summary.save(args.out)
    return finish(summary, args)


def _check(args: argparse.Namespace, targets: LiveTargets) -> Summary:
    from circlecheck.cli.progress import showing_progress
    from circlecheck.oracle.files import ensure_writable
    from circlecheck.oracle.formats.registry import FORMATS
    from circlecheck.pipeline.conversion_check import check_conversion
    from circlecheck.pipeline.model_check import check_model
    from circlecheck.pipeline.pipeline import Pipeline
    from circlecheck.strategies.limits import NO_LIMITS
    from circlecheck.summary.summary import Details, Summary
    from circlecheck.summary.tally import Tally

    started = time.monotonic()
    summary = Summary(command="run", fail_on=args.fail_on, details=Details(model=args.model.name))
    entry_points, ledger = _entry_points(args, summary.notes), arguments.load_ledger(args)
    ensure_writable(args.out)
    summary.cases = len(entry_points)
    summary.operators = sum(len(cases[0].graph.nodes) for cases in entry_points)
    dialect = entry_points[0][0].model.dialect
    for label, target in targets.by_label.items():
        # Of the default backends, only those that read the model's own operators say anything of the file.
        required = bool(args.backend) or FORMATS[target.info.format].dialect == dialect
        summary.backends[label] = Tally.of(target.info, required=required)
        if beyond := next(filter(None, (target.limits.problem(cases[0]) for cases in entry_points)), ""):
            summary.notes.append(f"{label} is given a model beyond its limits: {beyond}.")
            target.limits = NO_LIMITS
        pipeline = Pipeline(target, ledger)
        check = check_conversion if target.info.output_format else check_model
        with showing_progress(label):
            for cases in entry_points:
                summary.add(label, check(pipeline, cases), args.out)
        pipeline.groups.annotate(summary.findings.values())
    summary.seconds = time.monotonic() - started
    return summary


def _specs(args: argparse.Namespace) -> list[BackendSpec]:
    """The backends. On an .onnx file they run with their runtimes' defaults, as those who deploy it do."""
    from circlecheck.oracle.formats.registry import marked_format

    is_onnx = args.model.suffix.lower() == ".onnx"
    # A pipe cannot be read twice, and a file that cannot be read is refused later.
    with contextlib.suppress(OSError):
        if args.model.is_file():
            with args.model.open("rb") as file:
                is_onnx = marked_format(file.read(64)) == "onnx"
    return [replace(spec, with_defaults=is_onnx) for spec in arguments.backend_specs(args)]


def _entry_points(args: argparse.Namespace, notes: list[str]) -> list[list[Case]]:
    from circlecheck.files.models import cases_of_file
    from circlecheck.oracle.errors import InputError
    from circlecheck.strategies.model_inputs import clipping_notes, seeded_input_sets, usual_set_count

    def seeded(graph: Graph) -> list[list[Array]]:
        return seeded_input_sets(graph, abs(args.seed), args.samples or usual_set_count(graph))

    if args.inputs and args.samples:
        raise InputError("--samples is for seeded inputs; leave out either it or --inputs")
    every = args.signature is None and args.inputs is None
    entry_points = cases_of_file(args.model, args.inputs, args.signature, seeded, every_signature=every)
    if args.inputs:
        notes += clipping_notes(entry_points[0][0].graph, entry_points[0][0].inputs)
    return entry_points
