"""``circlecheck compare``."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path

from circlecheck.cli import arguments
from circlecheck.summary.status import ExitStatus

_STATUS = {"agree": ExitStatus.OK, "differ": ExitStatus.FINDINGS, "undetermined": ExitStatus.UNJUDGED}


def _pair(text: str) -> tuple[str, str]:
    first, _, second = text.partition("=")
    if not (first and second):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form FIRST=SECOND")
    return first, second


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", type=Path, metavar="BEFORE", help="a .tflite, .circle or .onnx file")
    add("after", type=Path, metavar="AFTER", help="what a converter, optimiser or quantizer made of it")
    add(
        "--inputs",
        type=Path,
        action="append",
        default=[],
        metavar="X.npz",
        help="for BEFORE; one sample, or many along the first axis; repeatable (default: look for a difference)",
    )
    add(
        "--pair",
        type=_pair,
        action="append",
        default=[],
        metavar="FIRST=SECOND",
        help="pair two inputs or outputs by their names; SECOND@0,2,3,1 also orders FIRST's axes; repeatable",
    )
    add("--seed", type=int, default=0, metavar="S", help="for the seeded inputs (default: 0)")
    add("--out", type=Path, default=arguments.DEFAULT_OUT, metavar="DIR", help="default: %(default)s")
    arguments.add_json(parser)


def execute(args: argparse.Namespace) -> int:
    from circlecheck.cli.progress import showing_progress
    from circlecheck.comparing.cut_out import write_cut_out
    from circlecheck.comparing.models import compare_models
    from circlecheck.files.documents import to_json, write_document
    from circlecheck.files.npz import load_npz
    from circlecheck.oracle.errors import NotExportable
    from circlecheck.oracle.files import ensure_writable, write_file
    from circlecheck.reporting import comparison_page, comparison_text

    inputs = [load_npz(path, "inputs") for path in args.inputs]
    ensure_writable(args.out)
    with showing_progress("comparing"):
        comparison, parting = compare_models(args.before, args.after, inputs, dict(args.pair), args.seed)
    if parting and (difference := comparison.difference):
        formats = args.before.suffix[1:].lower(), args.after.suffix[1:].lower()
        with contextlib.suppress(NotExportable):
            difference.folder, difference.command = write_cut_out(parting, formats, args.out)
    page = args.out / "comparison.html"
    write_document(args.out / "comparison.json", comparison)
    write_file(page, comparison_page.render(comparison, parting))
    print(to_json(comparison) if args.json else comparison_text.render(comparison, page))
    return _STATUS[comparison.verdict]
