"""Operators that change, permute or read a shape."""

from __future__ import annotations

import math

from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import kinds, layouts, shapes
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.layouts import ALL_KINDS
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.source import Weights

#: RESHAPE is the glue before convolutions and matrix products.
_TARGET_RANKS = Weights({2: 24, 4: 42, 3: 20, 1: 6, 5: 4, 6: 2, 7: 1, 0: 1})
_LAYOUT_CHANGES = ([0, 3, 1, 2], [0, 2, 3, 1], [0, 2, 1, 3], [0, 1, 3, 2])


def new_shape(d: Draft, old: Static) -> list[int]:
    """Another shape with as many elements."""
    rank, count = d.source.weighted(_TARGET_RANKS), math.prod(old)
    if rank == 0 and count == 1:
        return []
    style = d.source.integer(0, 3) if old and rank > 1 and count else 0
    if style == 1:
        return [*layouts.factors(d.source, count // old[-1], rank - 1), old[-1]]
    if style == 2:
        return [1, *layouts.factors(d.source, count, rank - 1)]
    return layouts.factors(d.source, count, max(rank, 1))


def reshaped(d: Draft, x: Tensor, shape: list[int]) -> Tensor:
    """Emit a RESHAPE in one of the ways that converters write it."""
    target = list(shape)
    if target and d.source.chance(0.3):
        axis = d.source.integer(0, len(target) - 1)
        # Beside a 0, a -1 stands for what the other axes leave, which may not be this size.
        if 0 not in target or target[axis] == 0:
            target[axis] = -1
    style = d.source.integer(0, 9)
    if style == 9 and target != [0]:
        return d.emit("RESHAPE", x, new_shape=target)
    return d.emit("RESHAPE", x, d.ints(target), new_shape=target if style > 5 else None)


@generator("RESHAPE", kinds=ALL_KINDS, weight=4)
def reshape(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    reshaped(d, x, new_shape(d, d.shape_of(x)))


def _with_ones(d: Draft) -> Static:
    if d.scale.is_deployed:
        dims = d.shape(1, 5)
        place = d.source.integer(0, len(dims))
        return *dims[:place], 1, *dims[place:]
    return tuple(1 if d.source.chance(0.4) else size for size in d.shape(1))


@generator("SQUEEZE", kinds=ALL_KINDS, weight=0.7)
def squeeze(d: Draft, op: str, kind: Kind) -> None:
    anything = d.source.chance(0.3)
    x = layouts.fitting(d, kind, lambda dims: anything or 1 in dims, lambda: _with_ones(d))
    dims = d.shape_of(x)
    ones = [axis for axis in reversed(range(len(dims))) if dims[axis] == 1 and d.source.chance(0.6)]
    axes = [axis - len(dims) * d.source.chance(0.3) for axis in ones]
    d.emit(op, x, squeeze_dims=axes if d.source.chance(0.3) else axes[::-1])


@generator("EXPAND_DIMS", kinds=ALL_KINDS, weight=1.2)
def expand_dims(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(0, 6) if d.source.chance(0.5) else (1, 3))
    axis = d.axis(len(d.shape_of(x)) + 1)
    d.emit(op, x, d.ints([axis] if d.source.chance(0.2) else axis, layouts.index_type(d, 0.1)))


def permutation(d: Draft, rank: int) -> list[int]:
    if rank == 4 and d.source.chance(0.5):
        return list(d.source.choice(_LAYOUT_CHANGES))
    perm = d.source.permutation(rank)
    return perm[::-1] if perm == sorted(perm) and d.source.chance(0.8) else perm


@generator("TRANSPOSE", kinds=ALL_KINDS, weight=2)
def transpose(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=layouts.usual_ranks(d, 0 if d.source.chance(0.3) else 2, 6), constant=0.02)
    perm = permutation(d, len(d.shape_of(x)))
    if d.source.chance(0.1):
        perm = [axis - len(perm) * d.source.chance(0.5) for axis in perm]
    d.emit(op, x, d.ints(perm))


@generator("SHAPE", "RANK", kinds=kinds.EVERY, weight=0.15)
def read_shape(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, d.operand(kind), **({"out_type": layouts.index_type(d)} if op == "SHAPE" else {}))


@generator("BROADCAST_TO", kinds=ALL_KINDS, weight=0.7)
def broadcast_to(d: Draft, op: str, kind: Kind) -> None:
    x = layouts.fitting(d, kind, lambda dims: math.prod(dims) <= d.scale.elements, lambda: _with_ones(d))
    old = d.shape_of(x)
    added = d.source.integer(0, min(2, shapes.MAX_RANK - len(old))) if len(old) < shapes.MAX_RANK else 0
    room, target = 2 * d.scale.elements // max(1, math.prod(old)), []
    for size in reversed((1,) * added + old):
        if size == 1 and not d.source.chance(0.25):
            size = 0 if d.source.chance(0.01) else d.dim(1, max(1, min(room, 33)))
            room //= max(size, 1)
        target.append(size)
    d.emit(op, x, d.ints(target[::-1], layouts.index_type(d)))


@generator("BROADCAST_ARGS", kinds=kinds.INTS, weight=0.3)
def broadcast_args(d: Draft, op: str, kind: Kind) -> None:
    first = d.shape()
    pair = [first, shapes.broadcastable(d.source, first)]
    d.emit(op, *[layouts.given(d, pair[i], kind.dtype, 0.7) for i in d.source.permutation(2)])
