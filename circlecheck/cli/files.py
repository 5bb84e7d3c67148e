"""What the commands without a backend share: a case from files, and the declarations from options."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from circlecheck.files.models import case_of, open_model
from circlecheck.files.npz import load_npz
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ops import Settings

if TYPE_CHECKING:
    from circlecheck.packs.layout import Manifest


def case_from_files(args: argparse.Namespace) -> Case:
    model, _ = open_model(args.model)
    return case_of(model, load_npz(args.inputs, "inputs") if args.inputs else {}, args.signature)


def declared_settings(args: argparse.Namespace) -> Settings:
    return Settings.declared(
        precision=args.working_precision,
        rounding=args.rounding,
        accumulator=args.accumulator,
        algorithms=args.algorithm,
    )


def declare(manifest: Manifest, args: argparse.Namespace) -> None:
    """Put what the options declare of a device in the place of what its pack does."""
    manifest.precision = args.working_precision or manifest.precision
    manifest.rounding = args.rounding or manifest.rounding
    manifest.accumulator = args.accumulator or manifest.accumulator
    manifest.algorithms = args.algorithm or manifest.algorithms
