"""Works out the dialect of generated graphs from what a user asked for, and the opsets that ONNX has."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir.dialects import DIALECTS, dialect_of
from circlecheck.oracle.ops.registry import find_op


def chosen_dialect(ops: Iterable[str] | None, dialect: str | None, opset: int | None = None) -> str | None:
    """The dialect that some choices call for; ``None`` if they leave it open.

    A name that both dialects know is Circle's, unless ONNX is asked for.
    """
    if dialect not in (None, *DIALECTS):
        raise InputError(f"unknown dialect {dialect!r}; choose {' or '.join(DIALECTS)}")
    chosen = dialect
    if names := {find_op(name, dialect or "circle").name for name in ops or ()}:
        chosen = _common_dialect(names, dialect)
    if opset is None:
        return chosen
    if chosen == "circle":
        raise InputError("an opset is for ONNX's operators, and these are Circle's; give --dialect onnx")
    if opset not in (known := all_opsets()):
        raise InputError(f"opset {opset} cannot be generated; choose from {known[0]} to {known[-1]}")
    return "onnx"


def all_opsets() -> range:
    from circlecheck.oracle.dialects.onnx.records import NEWEST_OPSET, OLDEST_OPSET

    return range(OLDEST_OPSET, NEWEST_OPSET + 1)


def _common_dialect(names: Collection[str], asked: str | None) -> str:
    circle = sorted(name for name in names if dialect_of(name) == "circle")
    onnx = sorted(name for name in names if dialect_of(name) == "onnx")
    if circle and asked == "onnx":
        raise InputError(f"{circle[0]} is Circle's; `circlecheck ops --dialect onnx` lists ONNX's operators")
    if onnx and asked == "circle":
        raise InputError(f"{onnx[0]} is ONNX's; `circlecheck ops` lists Circle's operators")
    if circle and onnx:
        raise InputError(
            f"{circle[0]} is Circle's and {onnx[0]} is ONNX's, but a graph has one dialect; "
            "for ONNX's operators add --dialect onnx"
        )
    return "onnx" if onnx else "circle"
