"""Shapes aimed at where kernels break: vector widths, high ranks, equal axes and empty tensors."""

from __future__ import annotations

import functools
import math

from circlecheck.strategies.scales import LARGE, LARGE_TENSOR, SMALL, Scale
from circlecheck.strategies.source import Source, Weights

MAX_RANK = 7
MAX_ELEMENTS = SMALL.elements

_SIZES: dict[int, float] = {1: 14, 2: 22, 3: 20, 4: 12, 5: 7, 6: 3, 7: 3, 8: 4, 9: 2.5, 10: 1, 12: 1, 13: 1}
_SIZES |= dict.fromkeys((15, 16, 17), 1.4) | dict.fromkeys((24, 31, 32, 33), 0.6)
_SIZES |= dict.fromkeys((49, 63, 64, 65), 0.35) | dict.fromkeys((100, 127, 128, 129, 257, 513, 1025), 0.2)
_RANKS = {1: 15, 2: 24, 3: 19, 4: 29, 0: 3, 5: 5, 6: 3, 7: 2}
#: Around the edges of tiles and of narrow counters, and the widths of deployed layers.
_LONG_SIZES: dict[int, float] = {
    129: 3,
    127: 1,
    128: 1,
    224: 1,
    255: 1,
    256: 1,
    257: 3,
    320: 1,
    384: 1,
    511: 0.5,
}
_LONG_SIZES |= {
    512: 1,
    513: 2,
    768: 1,
    1000: 1,
    1023: 0.5,
    1024: 1,
    1025: 3,
    1280: 2,
    2048: 2,
    2049: 2,
    4096: 3,
}
SHORTEST_LONG, LONGEST = min(_LONG_SIZES), max(_LONG_SIZES)
#: The elements of a large tensor. Most are just large enough, since time grows with them.
_LARGE_COUNTS = Weights({LARGE_TENSOR + 1: 40, 72_000: 40, 2 * LARGE_TENSOR + 1: 15, 4 * LARGE_TENSOR + 1: 5})


@functools.cache
def _sizes(low: int, high: int) -> Weights[int]:
    return Weights({size: odds for size, odds in _SIZES.items() if low <= size <= high} or {low: 1})


@functools.cache
def _ranks(low: int, high: int) -> Weights[int]:
    return Weights({rank: odds for rank, odds in _RANKS.items() if low <= rank <= high} or {low: 1})


def dim(source: Source, low: int = 1, high: int = MAX_ELEMENTS) -> int:
    return source.weighted(_sizes(low, high))


def shape(
    source: Source,
    min_rank: int = 0,
    max_rank: int = MAX_RANK,
    *,
    empty: bool = True,
    elements: int = MAX_ELEMENTS,
) -> tuple[int, ...]:
    rank = source.weighted(_ranks(min_rank, max_rank))
    if rank > 1 and source.chance(0.12):
        # With equal axes, a kernel that takes the wrong one still runs.
        return (dim(source, 1, max(1, int(elements ** (1 / rank)))),) * rank
    dims: list[int] = []
    for remaining in reversed(range(rank)):
        # From the last axis, where vector widths matter; leave the others room to exceed 1.
        room = elements // math.prod(dims) >> max(0, remaining - 1)
        dims.insert(0, dim(source, 1, max(1, room)))
    if rank and empty and source.chance(0.02):
        dims[source.integer(0, rank - 1)] = 0
    return tuple(dims)


def long_dim(source: Source, low: int = 1, high: int = LONGEST) -> int | None:
    """The size of an axis in a deployed model; ``None`` if there is none from ``low`` to ``high``."""
    odds = {size: share for size, share in _LONG_SIZES.items() if low <= size <= high}
    return source.weighted(odds) if odds else None


def deployed_width(source: Source, scale: Scale, each: int, most: int) -> int | None:
    """A long size up to ``most``; at the large scale, one that makes a large tensor with ``each`` for a unit."""
    most = min(most, scale.elements // each)
    least = LARGE_TENSOR // each + 1
    if scale is LARGE and least <= most:
        return long_dim(source, least, min(most, 2 * least)) or min(most, least + source.integer(0, 2))
    return long_dim(source, high=most)


def deployed_shape(
    source: Source, scale: Scale, min_rank: int = 0, max_rank: int = MAX_RANK, times: int = 1
) -> tuple[int, ...]:
    """A shape with a long axis; at the large scale, one that makes a large tensor when repeated ``times``."""
    if max_rank == 0:
        return ()
    rank = source.weighted(_ranks(max(1, min_rank), max_rank))
    dims = list(shape(source, rank, rank, empty=False, elements=24))
    # Kernels tile the last axes most.
    first, *others = sorted(range(rank), key=lambda axis: source.fraction() / (1 + axis))
    dims[first] = 1
    if scale is not LARGE:
        dims[first] = long_dim(source, high=scale.elements // times // math.prod(dims)) or SHORTEST_LONG
        return tuple(dims)
    count = -(-source.weighted(_LARGE_COUNTS) // times)
    if others and source.chance(0.85):
        dims[first] = long_dim(source, high=count // math.prod(dims)) or 1
        first = others[0]
        dims[first] = 1
    dims[first] = -(-count // math.prod(dims))
    return tuple(dims)


def broadcastable(source: Source, other: tuple[int, ...], max_rank: int = MAX_RANK) -> tuple[int, ...]:
    """A shape that broadcasts with ``other``: the same, a scalar, a part of it, or one that extends it."""
    style = source.integer(0, 9)
    if style < 4:
        return other
    if style == 4:
        return (1,) * source.choice((0, 0, 1, min(len(other) + 1, max_rank)))
    if style == 5:
        return other[-1:]
    if style < 9 or math.prod(other) > MAX_ELEMENTS // 4:
        return tuple(
            1 if source.chance(0.4) else size for size in other[source.integer(0, len(other)) // 2 :]
        )
    grown = tuple(source.integer(1, 3) if size == 1 else 1 if source.chance(0.3) else size for size in other)
    return (source.integer(1, 3), *grown) if len(other) < max_rank and source.chance(0.4) else grown
