"""Finds the record of a node, or of a name that a user typed."""

from __future__ import annotations

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Node, Tensor
from circlecheck.oracle.ops.record import OPS, Op
from circlecheck.oracle.ops.traits import NO_TRAITS, TRAITS, Traits


def find_op(name: str) -> Op:
    """The record for a name that a user typed."""
    op = OPS.get(name) or OPS.get(name.strip().upper())
    if op is None:
        import difflib

        close = difflib.get_close_matches(name.upper(), OPS, 1)
        hint = f"did you mean {close[0]}? " if close else ""
        raise InputError(f"unknown operator {name!r}; {hint}`circlecheck ops` lists them all")
    return op


def record_of(node: Node) -> Op | None:
    """A node's record; ``None`` for an operator that the oracle does not know."""
    return OPS.get(node.op)


def traits_of(op: str) -> Traits:
    """The traits of an operator, by its name. An unknown operator has none."""
    return TRAITS.get(op, NO_TRAITS)


def named_operands(node: Node, *names: str | None) -> list[Tensor]:
    """Those of a node's operands that are present and have one of these names in its record."""
    record = record_of(node)
    pairs = zip(record.operands if record else (), node.inputs, strict=False)
    return [tensor for name, tensor in pairs if tensor is not None and name in names]
