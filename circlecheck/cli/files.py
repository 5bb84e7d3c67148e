"""What ``eval`` and ``judge`` share: a case from a model file and an inputs file."""

from __future__ import annotations

import argparse

from circlecheck.files.models import case_of, open_model
from circlecheck.files.npz import load_npz
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ir import DType
from circlecheck.oracle.ops import Settings


def case_from_files(args: argparse.Namespace) -> Case:
    model, _ = open_model(args.model)
    return case_of(model, load_npz(args.inputs, "inputs") if args.inputs else {}, args.signature)


def declared_settings(args: argparse.Namespace) -> Settings:
    return Settings(DType.of(args.working_precision) if args.working_precision else None, args.rounding)
