"""``circlecheck run``."""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING

from circlecheck.cli import arguments

if TYPE_CHECKING:
    from circlecheck.oracle.cases.case import Case


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a .tflite or .circle file")
    parser.add_argument("--inputs", type=Path, metavar="X.npz", help="default: seeded values")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="for the seeded inputs (default: 0)")
    arguments.add_signature(parser, "each of them; with --inputs, the main graph")
    arguments.add_backends(parser, timeout=120)
    arguments.add_ledger(parser)
    arguments.add_results(parser)


def execute(args: argparse.Namespace) -> int:
    from circlecheck.cli.console import finish
    from circlecheck.oracle.files import ensure_writable
    from circlecheck.pipeline.model_check import Inspection
    from circlecheck.summary.summary import Summary
    from circlecheck.targets.live import LiveTargets

    started = time.monotonic()
    with LiveTargets(arguments.backend_specs(args), args.rounding) as runners:
        cases, ledger = _cases(args), arguments.load_ledger(args)
        ensure_writable(args.out)
        summary = Summary("run", len(cases), sum(len(case.graph.nodes) for case in cases))
        summary.details["model"] = args.model.name
        for label, runner in runners.by_label.items():
            inspection = Inspection(summary, label, runner, ledger, args.out)
            for case in cases:
                inspection.check(case)
    summary.seconds = time.monotonic() - started
    summary.save(args.out)
    return finish(summary, args)


def _cases(args: argparse.Namespace) -> list[Case]:
    from circlecheck.files.matching import graph_inputs
    from circlecheck.files.models import entry_graph, open_model, public_names
    from circlecheck.files.npz import load_npz
    from circlecheck.oracle.cases.case import Case, Invocation
    from circlecheck.oracle.formats.registry import keep_original
    from circlecheck.strategies.model_inputs import seeded_inputs

    model, data = open_model(args.model)
    keys: list[str | None] = [args.signature]
    if args.signature is None and args.inputs is None:
        keys += [each.key for each in model.signatures if each.graph is not model.graph]
    cases = []
    for key in keys:
        graph = entry_graph(model, key)
        if args.inputs:
            inputs = graph_inputs(
                graph, load_npz(args.inputs, "inputs"), public_names(model, graph, "inputs")
            )
        else:
            inputs = seeded_inputs(graph, abs(args.seed))
        if graph is model.graph:
            cases.append(Case(model, [Invocation(inputs)]))
            keep_original(cases[-1], data)
        else:
            # As a model of its own, it also runs on backends that know no signatures.
            cases.append(Case.of(graph, inputs))
    return cases
