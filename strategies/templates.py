"""Pieces that patterns are written with."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import Tensor
from circlecheck.strategies.draft import Draft


def number(d: Draft, value: float, like: Tensor, odd: float = 0.05) -> Tensor:
    """A constant of one element. With the chance ``odd`` it has a rank, even one above that of ``like``."""
    rank = len(d.shape_of(like))
    ones = (1,) * d.source.choice((1, rank, rank + 1, rank + 1)) if d.source.chance(odd) else ()
    return d.constant(np.full(ones, value), like.dtype)


def commuted(d: Draft, op: str, x: Tensor, y: Tensor, chance: float = 0.3) -> Tensor:
    """A binary node with its operands in either order, which a matcher must tell apart or allow for."""
    result: Tensor = d.emit(op, *((y, x) if d.source.chance(chance) else (x, y)))
    return result
