"""Finds the record of a node, or of a name that a user typed."""

from __future__ import annotations

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Node, Tensor
from circlecheck.oracle.ir.dialects import DIALECTS, dialect_of
from circlecheck.oracle.ops.record import OPS, Op, onnx_dialect, record_at
from circlecheck.oracle.ops.traits import NO_TRAITS, TRAITS, Traits


def records(dialect: str) -> dict[str, Op]:
    """The newest record of each of a dialect's operators, by name."""
    if dialect not in DIALECTS:
        raise InputError(f"unknown dialect {dialect!r}; choose {' or '.join(DIALECTS)}")
    return OPS if dialect == "circle" else onnx_dialect().newest_records()


def find_op(name: str, dialect: str = "circle") -> Op:
    """The record for a name that a user typed. A name that both dialects know is that of ``dialect``."""
    typed = name.strip()
    if exact := _spelt(typed, dialect):
        return exact
    spellings: dict[str, Op] = {}
    for each in (dialect, *DIALECTS):
        # A bare name that ONNX Runtime's domain has too means the standard operator.
        for op in sorted(records(each).values(), key=lambda op: not op.name.startswith("onnx.")):
            spellings.setdefault(op.name.upper(), op)
            spellings.setdefault(op.name.rpartition(".")[2].upper(), op)
    if typed.upper() in spellings:
        return spellings[typed.upper()]
    # Conv2D and FullyConnected, as frameworks spell CONV_2D and FULLY_CONNECTED.
    for spelling, op in spellings.items():
        if spelling.replace("_", "") == typed.upper().replace("_", "").replace("-", ""):
            return op
    import difflib

    close = difflib.get_close_matches(typed.upper(), spellings, 1)
    hint = f"did you mean {spellings[close[0]].name}? " if close else ""
    listing = "circlecheck ops" if dialect == "circle" else f"circlecheck ops --dialect {dialect}"
    raise InputError(f"unknown operator {name!r}; {hint}`{listing}` lists them all")


def _spelt(name: str, dialect: str) -> Op | None:
    """The record of a full name, found without loading a dialect that is not asked for."""
    if dialect_of(name) == "onnx":
        return record_at(name)
    return OPS.get(name.upper()) if dialect == "circle" else None


def record_of(node: Node) -> Op | None:
    """A node's record; ``None`` for an operator that the oracle does not know."""
    return record_at(node.op, node.version)


def traits_of(op: str) -> Traits:
    """The traits of an operator, by its name. An unknown operator has none."""
    if op not in TRAITS and dialect_of(op) == "onnx":
        onnx_dialect()
    return TRAITS.get(op, NO_TRAITS)


def named_operands(node: Node, *names: str | None) -> list[Tensor]:
    """Those of a node's operands that are present and have one of these names in its record."""
    record = record_of(node)
    pairs = zip(record.operands if record else (), node.inputs, strict=False)
    return [tensor for name, tensor in pairs if tensor is not None and name in names]
