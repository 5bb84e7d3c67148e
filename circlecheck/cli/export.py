"""``circlecheck export``."""

from __future__ import annotations

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from circlecheck.cli import arguments

if TYPE_CHECKING:
    from circlecheck.oracle.cases.case import Case

_DEFAULT_CASES, _DEFAULT_WINDOW = 500, 4
_FOR_RANDOM, _FOR_A_MODEL = ("cases", "ops", "dtypes", "max_ops"), ("inputs", "signature", "window")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        nargs="?",
        type=Path,
        metavar="MODEL",
        help="a .tflite or .circle file (default: random cases)",
    )
    add(
        "--out",
        type=Path,
        default=Path("circlecheck-pack"),
        metavar="DIR",
        help="a new folder (default: %(default)s)",
    )
    add(
        "--format",
        choices=("tflite", "circle", "onnx"),
        help="what the device reads (default: MODEL's, or tflite)",
    )
    add("--seed", type=int, default=0, metavar="S", help="default: 0")
    add("--cases", type=arguments.positive, metavar="N", help=f"random entries (default: {_DEFAULT_CASES})")
    add("--ops", type=arguments.names, metavar="ADD,MUL", help="use only these operators")
    add(
        "--dtypes",
        type=arguments.names,
        metavar="float32,int8",
        help="only these; qint8 is quantized int8 alone",
    )
    add("--max-ops", type=arguments.positive, metavar="N", help="default: single operators, then graphs of 5")
    add("--inputs", type=Path, metavar="X.npz", help="for MODEL (default: seeded values)")
    add(
        "--window",
        type=arguments.positive,
        metavar="N",
        help=f"operators in a window of MODEL (default: {_DEFAULT_WINDOW})",
    )
    arguments.add_signature(parser)
    arguments.add_declarations(parser)
    arguments.add_json(parser)


def execute(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from circlecheck.oracle.errors import InputError
    from circlecheck.packs import Pack, model_entries, random_entries

    for name in _FOR_RANDOM if args.model else _FOR_A_MODEL:
        if getattr(args, name) is not None:
            needs = "is for random cases; leave out either it or MODEL" if args.model else "needs a MODEL"
            raise InputError(f"--{name.replace('_', '-')} {needs}")
    pack = Pack(args.out, args.format or "tflite", args.working_precision, args.rounding)
    notes: list[str] = []
    count = None
    if args.model:
        case, own_format = _case(args)
        pack.format, pack.origin = args.format or own_format, {"model": args.model.name}
        entries = model_entries(case, pack.format, args.window or _DEFAULT_WINDOW, notes)
    else:
        count = args.cases or _DEFAULT_CASES
        pack.origin = {"seed": args.seed, "ops": args.ops, "dtypes": args.dtypes, "max_ops": args.max_ops}
        entries = random_entries(count, args.seed, pack.format, args.ops, args.dtypes, args.max_ops)
    pack.write(tqdm(entries, total=count, unit=" entries", disable=None, leave=False))
    roles = Counter(row["role"] for row in pack.rows)
    if args.json:
        print(json.dumps({"format_version": 1, "pack": str(args.out), "entries": roles, "notes": notes}))
    else:
        listing = ", ".join(f"{number} {role}" for role, number in roles.items())
        print(*notes, f"Wrote {len(pack.rows)} entries to {args.out} ({listing}).", sep="\n")
        print(f"On the device: sh {args.out}/run.sh RESULTS PROGRAM")
        print(f"Then:          circlecheck judge {args.out} --outputs RESULTS")
    return 0


def _case(args: argparse.Namespace) -> tuple[Case, str]:
    from circlecheck.files.matching import graph_inputs
    from circlecheck.files.models import entry_graph, open_model, public_names
    from circlecheck.files.npz import load_npz
    from circlecheck.oracle.cases.case import Case
    from circlecheck.oracle.formats import detect_format
    from circlecheck.oracle.formats.registry import keep_original
    from circlecheck.strategies.model_inputs import seeded_inputs

    model, data = open_model(args.model)
    graph = entry_graph(model, args.signature)
    if args.inputs:
        inputs = graph_inputs(graph, load_npz(args.inputs, "inputs"), public_names(model, graph, "inputs"))
    else:
        inputs = seeded_inputs(graph, abs(args.seed))
    case = Case.of(model if graph is model.graph else graph, inputs)
    if graph is model.graph:
        keep_original(case, data)
    return case, detect_format(data)
