"""Operators that cut out, overwrite or reverse a part of a tensor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle.common import mover
from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Array, Dim, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import ranked, vector
from circlecheck.oracle.ops.rules import dims, operand, require, same, values
from circlecheck.oracle.semantics import indexing


def _sliced(node: Node) -> Shape:
    shape = operand(node, 0).shape
    begins = vector(node, 1, None if shape is None else len(shape), least=0)
    sizes = vector(node, 2, len(begins), least=-1)
    result = []
    for axis, (whole, begin, size) in enumerate(zip(dims(node, 0, len(begins)), begins, sizes, strict=True)):
        if whole is not None and (begin or 0) + max(size or 0, 0) > whole:
            raise RuleViolation(
                f"begin {begin} and size {size} leave axis {axis}, which has {whole} elements"
            )
        result.append(size if size != -1 else None if whole is None or begin is None else whole - begin)
    return tuple(result)


@mover("SLICE", "input begin size", "SliceOptions", shape=_sliced, structural="begin size")
def slice_(ctx: Context, x: Interval, begin: Interval, size: Interval) -> Interval:
    spans = zip(begin.value.tolist(), size.value.tolist(), strict=True)
    return x[(*[slice(start, None if count == -1 else start + count) for start, count in spans], ...)]


def slice_layout(options: Mapping[str, Any], entries: int, rank: int) -> list[tuple[int | None, int | None]]:
    """What a STRIDED_SLICE does, in order, as (entry of begin, axis of the input).

    An axis without an entry is taken whole, and an entry without an axis is a new axis.
    """
    ellipses = [entry for entry in range(entries) if options["ellipsis_mask"] >> entry & 1]
    require(len(ellipses) < 2, "ellipsis_mask may have only one bit set")
    new = [
        entry for entry in range(entries) if options["new_axis_mask"] >> entry & 1 and entry not in ellipses
    ]
    spare = rank - (entries - len(ellipses) - len(new))
    if spare < 0:
        raise RuleViolation(f"slices {rank - spare} axes, but the input has rank {rank}")
    axes = iter(range(rank))
    layout: list[tuple[int | None, int | None]] = []
    for entry in range(entries):
        if entry in ellipses:
            layout += [(None, next(axes)) for _ in range(spare)]
        else:
            layout.append((entry, None if entry in new else next(axes)))
    return layout + [(None, axis) for axis in axes]


def slice_entry(
    options: Mapping[str, Any], entry: int, size: int, begin: int, end: int, stride: int
) -> int | slice:
    """One entry of a STRIDED_SLICE as an index into an axis of ``size``."""
    start = None if options["begin_mask"] >> entry & 1 else begin
    if options["shrink_axis_mask"] >> entry & 1:
        if not -size <= (start or 0) < size:
            raise RuleViolation(f"index {start or 0} is out of range for an axis of {size}")
        return start or 0
    if options["end_mask"] >> entry & 1:
        return slice(start, None, stride)
    if options["offset"]:
        start = slice(start, None, stride).indices(size)[0]
        # Kernels size the output by the offset alone, and nothing says what a window beyond the axis holds.
        if not (0 <= start + end <= size - (stride < 0) and start >= 0):
            raise RuleViolation(f"an offset of {end} from {begin} leaves an axis of {size}")
        end += start
    return slice(start, end, stride)


def _strided(node: Node) -> Shape:
    options = node.options
    begins = vector(node, 1)
    ends, strides = vector(node, 2, len(begins)), vector(node, 3, len(begins))
    old = dims(node)
    result: list[Dim] = []
    for entry, axis in slice_layout(options, len(begins), len(old)):
        if entry is None or axis is None:
            result.append(1 if axis is None else old[axis])
            continue
        size, stride, shrinks = old[axis], strides[entry], options["shrink_axis_mask"] >> entry & 1
        require(stride != 0, "a stride is 0")
        require(not shrinks or (stride or 1) > 0, "a shrunk axis must have a positive stride")
        begin = 0 if options["begin_mask"] >> entry & 1 else begins[entry]
        end = 0 if options["end_mask"] >> entry & 1 else ends[entry]
        if size is None or begin is None or end is None or stride is None:
            result += [] if shrinks else [None]
        elif isinstance(index := slice_entry(options, entry, size, begin, end, stride), slice):
            result.append(len(range(size)[index]))
    return tuple(result)


_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


@mover(
    "STRIDED_SLICE",
    "input begin end strides",
    "StridedSliceOptions",
    shape=_strided,
    options={**dict.fromkeys(_MASKS, 0), "offset": False},
    structural="begin end strides",
)
def strided_slice(ctx: Context, x: Interval, begin: Interval, end: Interval, strides: Interval) -> Interval:
    options = ctx.node.options
    entries = list(zip(begin.value.tolist(), end.value.tolist(), strides.value.tolist(), strict=True))
    index: list[Any] = []
    for entry, axis in slice_layout(options, len(entries), len(x.shape)):
        if entry is None or axis is None:
            index.append(None if axis is None else slice(None))
        else:
            index.append(slice_entry(options, entry, x.shape[axis], *entries[entry]))
    return x[(*index, ...)]


def _updated(node: Node) -> Shape:
    whole = dims(node)
    part = dims(node, 1, len(whole))
    vector(node, 2, len(whole))
    if any(a is not None and b is not None and a < b for a, b in zip(whole, part, strict=True)):
        raise RuleViolation(
            f"update {shapes.format_shape(part)} does not fit in {shapes.format_shape(whole)}"
        )
    return whole


@mover(
    "DYNAMIC_UPDATE_SLICE",
    "operand update start_indices",
    "DynamicUpdateSliceOptions",
    dtype=same(0, 1),
    shape=_updated,
    integers="start_indices",
)
def dynamic_update_slice(ctx: Context, x: Interval, update: Interval, start: Interval) -> Interval:
    def window(starts: Array) -> list[slice]:
        # A start is clamped so that the update fits.
        sides = zip(starts.tolist(), x.shape, update.shape, strict=True)
        return [slice(at := max(0, min(first, whole - part)), at + part) for first, whole, part in sides]

    def overwrite(array: Array, part: Array) -> Array:
        result = array.copy()
        result[tuple(window(start.value))] = part
        return result

    result = Interval.combine(overwrite, x, update)
    if start.exact or window(start.lower) == window(start.upper):
        return result
    reached = np.zeros(x.shape, bool)
    ends = zip(window(start.lower), window(start.upper), strict=True)
    reached[tuple(slice(first.start, last.stop) for first, last in ends)] = True
    return result.undetermined_where(reached)


def _distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    found = [shapes.normalize_axis(axis, rank) for axis in axes]
    if len(set(found)) != len(found):
        raise RuleViolation(f"axes {list(axes)} name an axis twice")
    return found


def _reversed(node: Node) -> Shape:
    dims(node, 1, 1)
    shape = dims(node)
    _distinct_axes(values(node, 1) or (), len(shape))
    return shape


@mover("REVERSE_V2", "tensor axis", "ReverseV2Options", shape=_reversed, structural="axis")
def reverse(ctx: Context, x: Interval, axis: Interval) -> Interval:
    axes = _distinct_axes(axis.value.tolist(), len(x.shape))
    return x[(*[slice(None, None, -1 if i in axes else 1) for i in range(len(x.shape))], ...)]


def _sequences(node: Node) -> Shape:
    shape = ranked(node, 0, 2)
    _, batch = _distinct_axes((node.options["seq_dim"], node.options["batch_dim"]), len(shape))
    shapes.merge_dim(shape[batch], dims(node, 1, 1)[0], "the batch and the number of seq_lengths")
    return shape


@mover(
    "REVERSE_SEQUENCE",
    "input seq_lengths",
    "ReverseSequenceOptions",
    shape=_sequences,
    options={"seq_dim": 0, "batch_dim": 0},
    integers="seq_lengths",
)
def reverse_sequence(
    ctx: Context, x: Interval, seq_lengths: Interval, *, seq_dim: int, batch_dim: int
) -> Interval:
    def along(array: Array, axis: int) -> Array:
        return array.reshape([len(array) if i == axis % len(x.shape) else 1 for i in range(len(x.shape))])

    lengths, doubtful = indexing.trusted(seq_lengths, x.shape[seq_dim] + 1, ctx.undefined)
    step, length = along(np.arange(x.shape[seq_dim]), seq_dim), along(lengths, batch_dim)
    source = np.where(step < length, length - 1 - step, step)
    result = x.map(lambda array: np.take_along_axis(array, source, seq_dim))
    return result if doubtful is None else result.undetermined_where(along(doubtful, batch_dim))
