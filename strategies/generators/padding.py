"""Operators that add elements around a tensor or between its elements."""

from __future__ import annotations

import math

from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import kinds, layouts
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.source import Weights

_AMOUNTS = Weights({0: 30, 1: 38, 2: 18, 3: 9, 5: 3, 9: 2})


def _room(d: Draft) -> int:
    """About the most elements of a result."""
    return d.scale.elements * 10 // 3


def _amounts(d: Draft, dims: Static, most: list[int] | None = None) -> Tensor:
    # Images are mostly padded in height and width, which is what gets fused into a convolution.
    image = len(dims) == 4 and d.source.chance(0.5)
    table, grown = [[0, 0] for _ in dims], list(dims)
    for axis in (1, 2) if image else d.source.permutation(len(dims)):
        if image or not d.source.chance(0.25):
            for side in (0, 1):
                amount = d.source.weighted(_AMOUNTS)
                table[axis][side] = amount if most is None else min(amount, most[axis])
            grown[axis] += sum(table[axis])
        if math.prod(grown) > _room(d) // 3:
            break
    tensor = d.ints(table, layouts.index_type(d, 0.15))
    return tensor if dims else d.ints(d.values[tensor].value.reshape(0, 2), tensor.dtype)


def _filler(d: Draft, kind: Kind, x: Tensor) -> Tensor:
    return d.fresh(
        kind, (1,) if d.source.chance(0.2) else (), quant=x.quant, constant=not d.source.chance(0.3)
    )


@generator("PAD", kinds=kinds.EVERY, weight=1.3)
@generator("PADV2", kinds=kinds.EVERY, weight=0.7)
def pad(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=layouts.usual_ranks(d, 0 if d.source.chance(0.2) else 1, 5))
    d.emit(op, x, _amounts(d, d.shape_of(x)), *([_filler(d, kind, x)] if op == "PADV2" else []))


@generator("MIRROR_PAD", kinds=kinds.NUMBERS, weight=0.7)
def mirror_pad(d: Draft, op: str, kind: Kind) -> None:
    x, mode = d.operand(kind, ranks=(1, 7), empty=False), d.source.choice(("REFLECT", "SYMMETRIC"))
    dims = d.shape_of(x)
    d.emit(op, x, _amounts(d, dims, [size - (mode == "REFLECT") for size in dims]), mode=mode)


@generator("DILATE", kinds=kinds.EVERY, weight=0.3)
def dilate(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    dims = d.shape_of(x)
    room, steps = _room(d) // max(1, math.prod(dims)), [1] * len(dims)
    for axis in d.source.permutation(len(dims)):
        steps[axis] = d.source.integer(1, max(1, min(room, 4)))
        room //= steps[axis]
    d.emit(op, x, d.ints(steps), _filler(d, kind, x))
