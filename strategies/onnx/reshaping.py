"""Operators that give a tensor's elements another shape or order."""

from __future__ import annotations

import math

from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import layouts, shapes
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.onnx.operands import has_attribute
from circlecheck.strategies.onnx.structure import (
    MOVED_KINDS,
    listed,
    options_of,
    signed,
    some_axes,
)
from circlecheck.strategies.recipes import generator

#: Between channels first and last, and those of attention.
_USUAL_ORDERS = ((0, 2, 3, 1), (0, 3, 1, 2), (0, 2, 1, 3), (0, 1, 3, 2))


@generator("onnx.Flatten", kinds=MOVED_KINDS, weight=0.6)
def flatten(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, ranks=(1, 7))
    rank = len(d.shape_of(x))
    axis = 1 if d.source.chance(0.3) else d.source.integer(0, rank)
    d.emit(op, x, axis=signed(d, axis, rank) if axis < rank else axis)


def _with_axes(d: Draft, op: str, x: Tensor, axes: list[int], rank: int) -> None:
    axes = [signed(d, axis, rank) for axis in axes]
    if has_attribute(d, op, "axes"):
        d.emit(op, x, axes=tuple(axes))
    else:
        d.emit(op, x, listed(d, axes))


@generator("onnx.Squeeze", kinds=MOVED_KINDS, weight=0.7)
def squeeze(d: Draft, op: str, kind: Kind) -> None:
    def shape() -> Static:
        dims = list(d.shape(0, 4))
        for _ in range(d.source.integer(1, 3)):
            dims.insert(d.source.integer(0, len(dims)), 1)
        return tuple(dims)

    opsets.need(d, op, kind.dtype)
    x = layouts.fitting(d, kind, lambda dims: 1 in dims, shape)
    dims = d.shape_of(x)
    if d.source.chance(0.2):
        d.emit(op, x)
    else:
        ones = [axis for axis, size in enumerate(dims) if size == 1]
        _with_axes(d, op, x, [ones[index] for index in some_axes(d, len(ones))], len(dims))


@generator("onnx.Unsqueeze", kinds=MOVED_KINDS, weight=0.8)
def unsqueeze(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, ranks=(0, 6))
    old = len(d.shape_of(x))
    rank = min(shapes.MAX_RANK, old + d.source.choice((1, 1, 2, 2, 3)))
    _with_axes(d, op, x, d.source.permutation(rank)[: rank - old], rank)


@generator("onnx.Transpose", kinds=MOVED_KINDS, weight=2)
def transpose(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind)
    rank = len(d.shape_of(x))
    if not rank or d.source.chance(0.12):
        d.emit(op, x)
    elif rank == 4 and d.source.chance(0.5):
        d.emit(op, x, perm=d.source.choice(_USUAL_ORDERS))
    else:
        d.emit(op, x, perm=tuple(d.source.permutation(rank)))


@generator("onnx.Expand", kinds=MOVED_KINDS, weight=0.8)
def expand(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.reuse(kind, lambda dims: True)
    if x is None:
        x = d.fresh(kind, [1 if d.source.chance(0.4) else size for size in d.shape(0, 5)])
    dims = d.shape_of(x)
    room = max(1, 4 * d.scale.elements // max(1, math.prod(dims)))
    target = []
    for size in (1,) * min(d.source.choice((0, 0, 1, 2)), shapes.MAX_RANK - len(dims)) + dims:
        if size == 1:
            target.append(0 if d.source.chance(0.01) else d.dim(1, room))
            room //= max(1, target[-1])
        else:
            # The operand's size wins over a 1.
            target.append(1 if d.source.chance(0.3) else size)
    skipped = d.source.integer(0, len(target)) if d.source.chance(0.2) else 0
    d.emit(op, x, listed(d, target[skipped:]))


@generator("onnx.DepthToSpace", "onnx.SpaceToDepth", kinds=MOVED_KINDS, weight=0.4)
def blocks(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    block = d.source.choice((2, 2, 2, 3, 3, 4, 1))
    units = (1, block**2, 1, 1) if op == "onnx.DepthToSpace" else (1, 1, block, block)

    def fits(dims: Static) -> bool:
        return len(dims) == 4 and all(size % unit == 0 for size, unit in zip(dims, units, strict=True))

    def shape() -> Static:
        counts = d.repeated_shape(4, 4, block**2, shapes.MAX_ELEMENTS // block**2)
        return tuple(count * unit for count, unit in zip(counts, units, strict=True))

    x = layouts.fitting(d, kind, fits, shape)
    d.emit(op, x, **options_of(d, op, blocksize=block, mode=d.source.choice(("DCR", "CRD"))))
