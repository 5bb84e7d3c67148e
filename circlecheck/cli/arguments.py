"""Options that several commands share. Importing this loads nothing heavy."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from circlecheck.backends import BackendSpec
    from circlecheck.ledger import Ledger

DEFAULT_OUT = Path("circlecheck-out")
DEFAULT_MEMORY_MB = 4096
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def duration(text: str) -> float:
    """Seconds, from text such as ``90``, ``10m``, ``10 min`` or ``1h30m``."""
    part = (
        r"(\d+\.?\d*|\.\d+)\s*(?:(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?|(h)(?:rs?|ours?)?|(d)(?:ays?)?)\s*"
    )
    spelt = text.strip().lower() + ("s" if re.fullmatch(r"[\d.]+", text.strip()) else "")
    seconds = sum(float(number) * _UNITS["".join(unit)] for number, *unit in re.findall(part, spelt))
    if re.sub(part, "", spelt) or not seconds:
        raise argparse.ArgumentTypeError(f"{text!r} is no duration; write one like 90s, 10m or 1h30m")
    return seconds


def positive(text: str) -> int:
    if not re.fullmatch(r"0*[1-9]\d*(_\d+)*", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


class Names(argparse.Action):
    """A list separated by commas, to which the option adds each time that it is given."""

    def __call__(
        self, parser: object, args: argparse.Namespace, text: Any, option: str | None = None
    ) -> None:
        found = re.findall(r"[^,\s]+", text)
        if not found:
            raise argparse.ArgumentError(self, "the list is empty; separate names by commas")
        setattr(args, self.dest, (*(getattr(args, self.dest) or ()), *found))


def add_backends(
    parser: argparse.ArgumentParser, default: str = "onnxruntime and litert", timeout: float = 30
) -> None:
    parser.add_argument(
        "--backend",
        action="append",
        metavar="B",
        help="a built-in name, package.module:Class, cmd:COMMAND, litert-delegate:LIBRARY, "
        "onnxruntime-provider:NAME_OR_LIBRARY or onnx-backend:MODULE; add @PYTHON for another interpreter; "
        f"repeatable (default: {default})",
    )
    parser.add_argument(
        "--converter",
        action="append",
        dest="backend",
        metavar="C",
        help="an optimiser or converter to check in a backend's place, named as one is; repeatable",
    )
    parser.add_argument(
        "--backend-option",
        "--converter-option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="passed to the backends' configure(); B:KEY=VALUE is for the backend B alone",
    )
    parser.add_argument(
        "--timeout",
        type=duration,
        default=timeout,
        metavar="T",
        help=f"limit for one run (default: {timeout}s)",
    )
    parser.add_argument(
        "--memory",
        type=int,
        default=DEFAULT_MEMORY_MB,
        metavar="MB",
        help="a backend's memory cap; 0 for none (default: %(default)s)",
    )
    add_limits(parser)
    add_rounding(parser)


def add_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--limits",
        type=Path,
        metavar="FILE.toml",
        help="the ranks, sizes and options that the hardware takes",
    )


def add_rounding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rounding",
        choices=("single", "double"),
        help="demand the bit-exact fixed-point result of this method",
    )


def add_declarations(parser: argparse.ArgumentParser) -> None:
    """For commands that have no backend to ask."""
    add_rounding(parser)
    parser.add_argument(
        "--working-precision",
        choices=("float16", "bfloat16"),
        help="judge float32 operators by the bounds of this narrower type",
    )
    parser.add_argument(
        "--accumulator",
        choices=("float32", "float16", "bfloat16"),
        help="the type in which sums are accumulated",
    )
    parser.add_argument(
        "--algorithm",
        action="append",
        default=[],
        choices=("fft", "winograd"),
        help="accept the larger error of this convolution algorithm; repeatable",
    )


def add_operators(parser: argparse.ArgumentParser, default_dialect: str = "each backend's own") -> None:
    parser.add_argument(
        "--dialect",
        choices=("circle", "onnx"),
        help=f"whose operators the graphs have (default: that of --ops, or else {default_dialect})",
    )
    parser.add_argument("--opset", type=positive, metavar="N", help="the opset of ONNX graphs (default: any)")
    parser.add_argument("--ops", action=Names, metavar="ADD,MUL", help="use only these operators")


def add_sizes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sizes",
        choices=("small", "mixed", "deployed"),
        help="give no, some or all cases the sizes of deployed models (default: mixed)",
    )


def add_ledger(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-ledger", action="store_true", help="report the known faults of public runtimes too"
    )
    parser.add_argument(
        "--ledger",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a ledger of your own; repeatable",
    )


def add_results(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=DEFAULT_OUT, metavar="DIR", help=f"default: {DEFAULT_OUT}"
    )
    parser.add_argument(
        "--write-ledger", type=Path, metavar="FILE", help="add this run's findings to a ledger"
    )
    parser.add_argument(
        "--fail-on",
        type=str.lower,
        choices=("wrong", "crash", "extreme", "refusal", "digits"),
        help="fail only on findings of this harm or worse; the choices run from the worst (default: any)",
    )
    parser.add_argument("--per-operator", action="store_true", help="print the counts of every operator")
    add_json(parser)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON value")


def add_signature(parser: argparse.ArgumentParser, default: str = "the main graph") -> None:
    parser.add_argument("--signature", metavar="KEY", help=f"the signature to call (default: {default})")


def backend_specs(args: argparse.Namespace, dialect: str | None = None) -> tuple[BackendSpec, ...]:
    """The backends that were named, or else the default ones that can take the dialect."""
    from circlecheck.backends import BackendSpec
    from circlecheck.backends.registry import default_backends
    from circlecheck.oracle.errors import InputError

    chosen = list(dict.fromkeys(args.backend or default_backends(dialect)))
    options: dict[str, dict[str, str]] = {name: {} for name in chosen}
    for text in args.backend_option:
        key, equals, value = text.partition("=")
        scope, _, key = key.rpartition(":")
        if not equals or not key or (scope and scope not in options):
            raise InputError(
                f"--backend-option {text!r} must be KEY=VALUE, or B:KEY=VALUE with B a chosen backend"
            )
        for name in [scope] if scope else chosen:
            options[name][key] = value
    limits = read_limits(args.limits)
    return tuple(
        BackendSpec(name, options[name], args.timeout, args.memory, limits=limits) for name in chosen
    )


def read_limits(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    from circlecheck.files.documents import read_toml
    from circlecheck.strategies.limits import Limits

    limits = read_toml(path, "limits")
    Limits.parse(limits, f"limits {path}")
    return limits


def load_ledger(args: argparse.Namespace) -> Ledger:
    from circlecheck.ledger import Ledger

    return Ledger.load(args.ledger, built_in=not args.no_ledger)
