"""``circlecheck export``."""

from __future__ import annotations

import argparse
import json
import shlex
from collections import Counter
from pathlib import Path

from circlecheck.cli import arguments

_DEFAULT_CASES, _DEFAULT_WINDOW = 500, 4
_FOR_RANDOM = ("cases", "dialect", "opset", "ops", "dtypes", "max_ops", "sizes", "limits")
_FOR_A_MODEL = ("inputs", "signature", "window")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        nargs="?",
        type=Path,
        metavar="MODEL",
        help="a .tflite, .circle or .onnx file (default: random cases)",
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
        help="what the device reads (default: MODEL's; or tflite, and onnx for ONNX's operators)",
    )
    add("--seed", type=int, default=0, metavar="S", help="default: 0")
    add("--cases", type=arguments.positive, metavar="N", help=f"random entries (default: {_DEFAULT_CASES})")
    arguments.add_operators(parser, "circle")
    add(
        "--dtypes",
        action=arguments.Names,
        metavar="float32,int8",
        help="only these; qint8 is quantized int8 alone",
    )
    add("--max-ops", type=arguments.positive, metavar="N", help="default: single operators, then graphs of 5")
    arguments.add_sizes(parser)
    arguments.add_limits(parser)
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

    from circlecheck.cli.files import declare
    from circlecheck.files.models import cases_of_file
    from circlecheck.oracle.errors import InputError
    from circlecheck.oracle.formats.registry import native
    from circlecheck.packs import Pack, model_entries, random_entries
    from circlecheck.packs.layout import Manifest
    from circlecheck.strategies.dialects import chosen_dialect
    from circlecheck.strategies.model_inputs import seeded_inputs
    from circlecheck.summary.summary import Details

    for name in _FOR_RANDOM if args.model else _FOR_A_MODEL:
        if getattr(args, name) is not None:
            needs = "is for random cases; leave out either it or MODEL" if args.model else "needs a MODEL"
            raise InputError(f"--{name.replace('_', '-')} {needs}")
    manifest = Manifest(format=args.format or "tflite", entries=[])
    declare(manifest, args)
    notes: list[str] = []
    count = None
    if args.model:
        ((case,),) = cases_of_file(
            args.model, args.inputs, args.signature, lambda graph: [seeded_inputs(graph, abs(args.seed))]
        )
        manifest.format = args.format or native(case, args.model.suffix[1:].lower())[0]
        manifest.origin = Details(model=args.model.name)
        entries = model_entries(case, manifest.format, args.window or _DEFAULT_WINDOW, notes)
    else:
        count = args.cases or _DEFAULT_CASES
        dialect = chosen_dialect(args.ops, args.dialect, args.opset)
        if dialect == "onnx":
            if args.format not in (None, "onnx"):
                raise InputError(f"a .{args.format} file cannot hold ONNX's operators; leave out --format")
            manifest.format = "onnx"
        manifest.origin = Details(
            seed=args.seed,
            dialect=dialect,
            opset=args.opset,
            ops=args.ops,
            dtypes=args.dtypes,
            max_ops=args.max_ops,
        )
        entries = random_entries(
            count,
            args.seed,
            manifest.format,
            args.ops,
            args.dtypes,
            args.max_ops,
            sizes=args.sizes or "mixed",
            dialect=dialect,
            opset=args.opset,
            limits=arguments.read_limits(args.limits),
        )
    pack = Pack(args.out, manifest)
    pack.write(tqdm(entries, total=count, unit=" entries", disable=None, leave=False))
    roles = Counter(row.role for row in manifest.entries)
    if args.json:
        print(json.dumps({"format_version": 1, "pack": str(args.out), "entries": roles, "notes": notes}))
    else:
        listing = ", ".join(f"{number} {role}" for role, number in roles.items())
        print(*notes, f"Wrote {len(manifest.entries)} entries to {args.out} ({listing}).", sep="\n")
        print(f"On the device: sh {shlex.quote(str(args.out / 'run.sh'))} RESULTS PROGRAM")
        print(f"Then:          circlecheck judge {shlex.quote(str(args.out))} --outputs RESULTS")
    return 0
