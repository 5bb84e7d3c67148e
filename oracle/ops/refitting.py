"""The refits that dialects share. A refit keeps an operand valid while its node is shrunk."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import Array, Node
from circlecheck.oracle.ops.traits import Contents, Shapes


def contents(node: Node, index: int) -> Array:
    """An operand's values; ``LookupError`` if they are not known."""
    tensor = node.inputs[index]
    if tensor is None or tensor.data is None:
        raise LookupError
    return tensor.data


def reshape(node: Node, old: Shapes, new: Shapes) -> Contents:
    """A second operand that spells a shape, as like the former result's as the elements that are left allow."""
    left = math.prod(new[0])
    dims: list[int] = []
    for size in reversed(node.outputs[0].shape or ()):
        dims.insert(0, math.gcd(size or 0, left) if left else min(size or 0, 1))
        left //= dims[0] or 1
    if left:
        dims[-1] *= left
    return {1: np.where(contents(node, 1) == -1, -1, dims)}
