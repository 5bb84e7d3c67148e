"""``circlecheck judge``."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from circlecheck.cli import arguments


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a .tflite or .circle file")
    parser.add_argument("--inputs", type=Path, metavar="X.npz")
    parser.add_argument("--outputs", type=Path, metavar="Y.npz", help="what the backend gave")
    arguments.add_signature(parser)
    arguments.add_declarations(parser)
    arguments.add_json(parser)


def execute(args: argparse.Namespace) -> int:
    from circlecheck.accounting import count_outputs
    from circlecheck.arrays import conform, in_order, load_npz
    from circlecheck.cli.console import finish
    from circlecheck.cli.files import case_from_files, declared_settings
    from circlecheck.judging import judge_case
    from circlecheck.models import public_names
    from circlecheck.oracle.errors import InputError
    from circlecheck.results import Summary

    started = time.monotonic()
    if args.outputs is None:
        raise InputError("give the backend's results with --outputs Y.npz")
    case = case_from_files(args)
    graph = case.graph
    given = in_order(
        graph.outputs, load_npz(args.outputs, "outputs"), "output", public_names(case.model, graph, "outputs")
    )
    actual = [conform(t, x, "output", check_shape=False) for t, x in zip(graph.outputs, given, strict=True)]
    result = judge_case(case, [actual], declared_settings(args))
    summary = Summary("judge", 1, len(graph.nodes), time.monotonic() - started)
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
