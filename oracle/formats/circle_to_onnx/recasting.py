"""Lets one operator use the lowering of another that computes the same thing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from circlecheck.oracle.ir import Node, Tensor
from circlecheck.oracle.ops.record import OPS


def recast(node: Node, op: str, inputs: Sequence[Tensor | None] | None = None, **options: Any) -> Node:
    """A node of another operator, with the same outputs."""
    return Node(op, list(node.inputs if inputs is None else inputs), node.outputs, OPS[op].defaults | options)
