"""Decides whose operators each backend's generated graphs have."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import structs

from circlecheck.backends.registry import BUILTINS, bare, is_plug_in
from circlecheck.ledger import Ledger
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.formats.registry import FORMATS
from circlecheck.oracle.ir.dialects import dialect_of
from circlecheck.pipeline.config import MIXED, Config
from circlecheck.strategies.plan import select_recipes
from circlecheck.targets.target import Target


def reads_onnx(target: Target) -> bool:
    return FORMATS[target.info.format].dialect == "onnx"


def default_dialect(target: Target, config: Config) -> str:
    """ONNX for a backend that reads it, unless its ``accepts``, budgets or ledger may speak of Circle's names."""
    if not reads_onnx(target):
        return "circle"
    if bare(target.spec.name) in BUILTINS or is_plug_in(target.spec.name) or target.info.output_format:
        return "onnx"
    has_circle_budgets = any(dialect_of(op) == "circle" for op in target.info.budgets)
    return "circle" if target.info.has_accepts or config.ledgers or has_circle_budgets else "onnx"


def with_dialects(config: Config, targets: Iterable[Target]) -> Config:
    """A configuration in which every backend has its dialect, and can read that."""
    targets = list(targets)
    if config.dialect is None:
        native = tuple(each.spec.name for each in targets if default_dialect(each, config) == "onnx")
        if not native or not _onnx_has_dtypes(config):
            return structs.replace(config, dialect="circle")
        if len(native) == len(targets):
            return structs.replace(config, dialect="onnx")
        return structs.replace(config, dialect=MIXED, native=native)
    for target in targets:
        if config.dialect_for(target.spec.name) == "onnx" and not reads_onnx(target):
            raise InputError(
                f"{target.info.name} reads .{target.info.format} files, which cannot hold ONNX's operators; "
                "choose another backend, or Circle's operators"
            )
    return config


def dialect_notes(config: Config, targets: Iterable[Target]) -> list[str]:
    """Remarks on the backends whose ledger entries are for native graphs, and which get none."""
    own = Ledger.load(config.ledgers, built_in=False)
    return [
        f"{target.info.name} got Circle's operators, exported to ONNX, but its ledger names ONNX's own; "
        "--dialect onnx generates those."
        for target in targets
        if config.dialect_for(target.spec.name) == "circle" and _names_onnx(own.of(target.info))
    ]


def _names_onnx(ledger: Ledger) -> bool:
    return any(dialect_of(op) == "onnx" for entry in ledger.entries for place in entry.ops for op in place)


def _onnx_has_dtypes(config: Config) -> bool:
    try:
        return bool(select_recipes(None, config.dtypes, "onnx"))
    except InputError:
        return False
