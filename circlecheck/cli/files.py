"""What ``eval`` and ``judge`` share: a case from a model file and an inputs file."""

from __future__ import annotations

import argparse

from circlecheck.arrays import graph_inputs, load_npz
from circlecheck.models import entry_graph, open_model, public_names
from circlecheck.oracle.case import Case, Invocation
from circlecheck.oracle.ir import DType
from circlecheck.oracle.ops import Settings


def case_from_files(args: argparse.Namespace) -> Case:
    model, _ = open_model(args.model)
    graph = entry_graph(model, args.signature)
    arrays = load_npz(args.inputs, "inputs") if args.inputs else {}
    return Case(
        model, [Invocation(graph_inputs(graph, arrays, public_names(model, graph, "inputs")), args.signature)]
    )


def declared_settings(args: argparse.Namespace) -> Settings:
    return Settings(DType.of(args.working_precision) if args.working_precision else None, args.rounding)
