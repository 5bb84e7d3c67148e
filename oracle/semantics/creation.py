"""Makes tensors from descriptions of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from circlecheck.oracle import limits
from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Array, Dim, DType
from circlecheck.oracle.numerics import Interval, Precision, arithmetic
from circlecheck.oracle.semantics.indexing import scalar


def range_length(start: Any, limit: Any, delta: Any, dtype: DType) -> Dim:
    """How many steps lead from ``start`` up to ``limit``; ``None`` where that depends on how a runtime divides."""
    if not dtype.is_float:
        return -((start - limit) // delta)
    length = math.ceil((Fraction(limit) - Fraction(start)) / Fraction(delta))
    if length > limits.MAX_TENSOR_ELEMENTS:
        raise RuleViolation(f"has over {limits.MAX_TENSOR_ELEMENTS:,} elements")
    with np.errstate(all="ignore"):
        held = dtype.numpy.type
        lengths = np.ceil([float((held(limit) - held(start)) / held(delta)), (limit - start) / delta])
    return length if (lengths == length).all() else None


def progression(operands: Sequence[Interval], length: int, dtype: DType, precision: Precision) -> Interval:
    """The elements of a range, whose ``operands`` are its start, limit and step."""
    start, _, delta = (each.value.item() for each in operands)
    if not dtype.is_float:
        # Every element fits the type, so arithmetic modulo 2**64 is exact.
        wrapped = np.arange(length, dtype=np.uint64) * np.uint64(delta % 2**64) + np.uint64(start % 2**64)
        return Interval(wrapped.astype(dtype.numpy))
    steps = np.arange(length)
    offsets, result = Interval(steps * delta), Interval(start + steps * delta)
    if all(arithmetic.rounded_once(x, precision).exact for x in (offsets, result, *operands)):
        return result
    # A kernel may add delta again and again, and round each time.
    largest = np.maximum.accumulate(np.maximum(np.abs(result.value), np.abs(offsets.value)))
    growth = np.expm1((steps + 2) * precision.unit)
    return arithmetic.overflowing(result.widened(growth * largest + steps * precision.tiny), precision)


def one_hot(indices: Interval, depth: int, on: Interval, off: Interval, axis: int, dtype: DType) -> Interval:
    """``on`` at each index along a new axis, and ``off`` elsewhere."""
    axis = axis % (len(indices.shape) + 1)
    place = np.arange(depth).reshape((-1,) + (1,) * (len(indices.shape) - axis))
    index = indices[(slice(None),) * axis + (None, ...)]
    chosen = index.value == place
    result = Interval.combine(lambda a, b: np.where(chosen, a, b), scalar(on), scalar(off))
    if index.exact:
        return result
    either = (index.lower <= place) & (place <= index.upper) & (index.lower != index.upper)
    if dtype.is_complex or not dtype.is_numeric:
        return result.undetermined_where(either)
    return arithmetic.select(either, either, chosen, scalar(on), scalar(off))


def placed(x: Interval, filler: Interval, shape: Sequence[int], window: Sequence[slice]) -> Interval:
    """A tensor that holds ``x`` in a window, and ``filler`` elsewhere."""

    def place(array: Array, value: Array) -> Array:
        result = np.full(shape, value, array.dtype)
        result[tuple(window)] = array
        return result

    return Interval.combine(place, x, scalar(filler))


def padded(x: Interval, amounts: Sequence[Sequence[int]], filler: Interval) -> Interval:
    """Add ``filler`` before and after each axis."""
    sides = list(zip(x.shape, amounts, strict=True))
    shape = [before + size + after for size, (before, after) in sides]
    return placed(x, filler, shape, [slice(before, before + size) for size, (before, _) in sides])
