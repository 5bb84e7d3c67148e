"""Functions of the bits of a value."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval, integers


def bitwise(function: Callable[..., Array], *operands: Interval) -> Interval:
    """A function in which every bit counts: undetermined wherever an operand is not exact."""
    return Interval(function(*[x.value for x in operands])).undetermined_where(integers.inexact(*operands))


def reinterpret(x: Interval, source: DType, target: DType, shape: tuple[int, ...]) -> Interval:
    """The bytes of ``x`` as elements of another type."""
    # A NaN has many patterns, and a computed zero two.
    open_bits = x.lower != x.upper
    if source.is_complex:
        open_bits = open_bits | (x.value.real == 0) | (x.value.imag == 0)
    elif source.is_float and not x.given:
        open_bits = open_bits | (x.value == 0)
    stored = x.value.astype(source.numpy).ravel().view(np.uint8)
    open_bytes = np.repeat(open_bits, source.bits // 8)
    if target is DType.BOOL:
        open_bytes, stored = open_bytes | (stored > 1), np.minimum(stored, 1)
    result = Interval.of(stored.view(target.numpy).reshape(shape), target)
    return result.undetermined_where(open_bytes.reshape(*shape, target.bits // 8).any(-1))


def wrap(x: Interval, dtype: DType) -> Interval:
    """Integers cut to the low bits that ``dtype`` holds, in two's complement."""

    def low_bits(array: Array) -> Array:
        spare = max(8 - dtype.bits, 0)
        return (array.astype(dtype.numpy) << spare) >> spare

    if x.exact:
        return x.map(low_bits)
    fits = (x.lower >= dtype.min) & (x.upper <= dtype.max)
    return x.map(low_bits).undetermined_where(~fits & (x.lower != x.upper))
