"""Choices that the generators of data movement share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds, shapes
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.source import Source

#: For operators that copy bytes whatever they mean.
ALL_KINDS = (*kinds.EVERY, kinds.COMPLEX64)


def factors(source: Source, count: int, rank: int) -> list[int]:
    """A shape of ``rank`` axes, at least one, that holds ``count`` elements."""
    if count == 0:
        dims = [source.integer(1, 4) for _ in range(rank)]
        dims[source.integer(0, rank - 1)] = 0
        return dims
    dims, prime = [1] * rank, 2
    while count > 1:
        if count % prime:
            prime = prime + 1 if prime * prime < count else count
        else:
            count //= prime
            dims[-1 - source.integer(0, rank - 1)] *= prime
    return dims


def divisors(size: int, most: int) -> list[int]:
    """Up to ``most``, with 1 last: it is the least interesting."""
    return [part for part in range(2, most + 1) if size % part == 0] + [1]


def pick_divisor(source: Source, size: int, most: int) -> int:
    parts = divisors(size, most)
    return 1 if len(parts) == 1 or source.chance(0.08) else source.choice(parts[:-1])


def usual_ranks(d: Draft, low: int, high: int) -> tuple[int, int]:
    """Ranks up to ``high``, where some runtime's kernel stops, and now and then beyond."""
    return low, shapes.MAX_RANK if d.source.chance(0.25) else high


def index_type(d: Draft, wide: float = 0.25, narrow: float = 0.0) -> DType:
    return DType.INT64 if d.source.chance(wide) else DType.INT16 if d.source.chance(narrow) else DType.INT32


def given(d: Draft, data: Any, dtype: DType, variable: float = 0.5) -> Tensor:
    """These values, as an input with the chance ``variable`` and else as a constant."""
    return d.input(data, dtype) if d.source.chance(variable) else d.constant(data, dtype)


def indices(d: Draft, shape: Static, sizes: Any, dtype: DType) -> Tensor:
    """Indices below ``sizes``, which broadcasts against ``shape``. Repeats are common."""
    return given(d, d.source.rng().random(shape) * sizes, dtype)


def fitting(d: Draft, kind: Kind, fits: Callable[[Static], bool], shape: Callable[[], Static]) -> Tensor:
    """A tensor of the graph that fits, or a new one of a shape that does."""
    return d.reuse(kind, fits) or d.fresh(kind, shape())


def sibling(d: Draft, kind: Kind, like: Tensor, shape: Static, constant: float = 0.3) -> Tensor:
    """Another operand with the quantization of ``like``; seldom ``like`` itself."""
    is_constant, avoid = d.source.chance(constant), None if d.source.chance(0.15) else like
    found = d.reuse(kind, lambda dims: dims == shape, quant=like.quant, constant=is_constant, avoid=avoid)
    return found or d.fresh(kind, shape, quant=like.quant, constant=is_constant)
