"""Operators that trade blocks of space for depth or for batch."""

from __future__ import annotations

import math

from circlecheck.strategies import kinds, layouts
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.source import Weights

_BLOCKS = Weights({2: 60, 3: 22, 4: 10, 1: 8})


def _scaled(d: Draft, scales: Static) -> Static:
    dims = d.repeated_shape(len(scales), len(scales), math.prod(scales), 1500 // math.prod(scales))
    return tuple(size * scale for size, scale in zip(dims, scales, strict=True))


@generator("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", kinds=kinds.NUMBERS, weight=0.5)
def depth_and_space(d: Draft, op: str, kind: Kind) -> None:
    def scales(size: int) -> Static:
        return (1, 1, 1, size * size) if op == "DEPTH_TO_SPACE" else (1, size, size, 1)

    def sizes(dims: Static) -> list[int]:
        candidates = (drawn, 2, 3, 4) if len(dims) == 4 else ()
        return [
            size for size in candidates if not any(a % b for a, b in zip(dims, scales(size), strict=True))
        ]

    drawn = d.source.weighted(_BLOCKS)
    x = layouts.fitting(d, kind, lambda dims: bool(sizes(dims)), lambda: _scaled(d, scales(drawn)))
    d.emit(op, x, block_size=sizes(d.shape_of(x))[0])


def _ranks(d: Draft) -> tuple[int, int]:
    """TF Lite takes one or two spatial axes, followed by the depth."""
    return (2, 6) if d.source.chance(0.04) else (3, 4)


@generator("SPACE_TO_BATCH_ND", kinds=kinds.NUMBERS, weight=0.5)
def space_to_batch(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=_ranks(d))
    dims = d.shape_of(x)
    block, paddings = [], []
    for size in dims[1 : max(2, len(dims) - 1)]:
        step = 1 if d.source.chance(0.15) else d.source.weighted(_BLOCKS)
        total = -size % step + step * d.source.chance(0.3)
        before = d.source.integer(0, total)
        block.append(step)
        paddings.append((before, total - before))
    d.emit(op, x, d.ints(block), d.ints(paddings))


@generator("BATCH_TO_SPACE_ND", kinds=kinds.NUMBERS, weight=0.5)
def batch_to_space(d: Draft, op: str, kind: Kind) -> None:
    low, high = _ranks(d)
    x = layouts.fitting(
        d,
        kind,
        lambda dims: low <= len(dims) <= high and dims[0] != 1,
        lambda: _scaled(d, (d.source.choice((2, 4, 4, 6, 9)), *[1] * d.source.integer(low - 1, high - 1))),
    )
    batch, *sizes = d.shape_of(x)
    count = max(1, len(sizes) - 1)
    block, crops = [1] * count, [(0, 0)] * count
    for axis in d.source.permutation(count):
        block[axis] = layouts.pick_divisor(d.source, batch, 4)
        batch //= block[axis]
        whole = sizes[axis] * block[axis]
        if whole and d.source.chance(0.5):
            total = whole if d.source.chance(0.02) else d.source.integer(0, min(whole - 1, 5))
            before = d.source.integer(0, total)
            crops[axis] = (before, total - before)
    d.emit(op, x, d.ints(block), d.ints(crops))
