"""Operators that cut out, overwrite or reverse a part of a tensor."""

from __future__ import annotations

from circlecheck.oracle.ir import DType
from circlecheck.strategies import kinds, layouts
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.layouts import ALL_KINDS
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.source import Source, Weights

_STRIDES = Weights({1: 50, 2: 20, -1: 14, 3: 6, -2: 6, -3: 2, 7: 2})
#: Plain slices are what converters mostly write, and all that some delegates take.
_STYLES = Weights({"plain": 35, "masked": 25, "strided": 25, "offset": 7, "new axes": 8})


def _window(source: Source, size: int, empty: float) -> tuple[int, int]:
    """A start and a length inside an axis."""
    if size == 0 or source.chance(empty):
        return (source.integer(0, size) if source.chance(0.5) else 0), 0
    if not source.chance(0.6):
        return 0, size
    length = size - source.integer(0, size - 1)
    return source.integer(0, size - length), length


@generator("SLICE", kinds=ALL_KINDS, weight=1.2)
def slice_(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=layouts.usual_ranks(d, 0 if d.source.chance(0.2) else 1, 5))
    begins, sizes = [], []
    for whole in d.shape_of(x):
        begin, size = _window(d.source, whole, 0.012)
        begins.append(begin)
        sizes.append(-1 if begin + size == whole and d.source.chance(0.3) else size)
    dtype = layouts.index_type(d, 0.2)
    d.emit(op, x, d.ints(begins, dtype), d.ints(sizes, dtype))


def _spelled(source: Source, index: int, size: int) -> int:
    """A bound from -1 to ``size``, counted from either end and sometimes far outside."""
    if index < 0 or index >= size:
        far = source.choice((0, 0, 0, 0, 1, 5, 2**31 - 1))
        return max(-size - 1 - far, -(2**31)) if index < 0 else min(size + far, 2**31 - 1)
    return index - size if source.chance(0.25) else index


def _entry(source: Source, size: int, style: str) -> tuple[int, int, int, set[str]]:
    """One axis of a STRIDED_SLICE: begin, end, stride and the masks that are set for it."""
    if size and style not in ("plain", "offset") and source.chance(0.15):
        index = _spelled(source, source.integer(0, size - 1), size)
        return index, source.choice((index + 1, index + 1, 0)), 1, {"shrink_axis_mask"}
    first, length = _window(source, size, 0.02)
    stride = source.weighted(_STRIDES) if style not in ("plain", "masked") else 1
    begin, end = (first, first + length) if stride > 0 else (first + length - 1, first - 1)
    if style == "offset":
        if end < 0:
            begin, end, stride = first, first + length, -stride
        return (begin - size if begin < size and source.chance(0.2) else begin), end - begin, stride, set()
    if source.chance(0.025):
        # Both are empty. An end of 0 is also what stands under a mask, so kernels may take it for "all".
        begin, end = (end, begin) if source.chance(0.4) else (begin, 0)
    bounds, masks = [], set()
    for mask, bound in (("begin_mask", begin), ("end_mask", end)):
        if style != "plain" and source.chance(0.3):
            masks.add(mask)
            # What a mask hides is 0 as converters write it, or a value that would change the result.
            bound = bound if source.chance(0.5) else 0
        bounds.append(_spelled(source, bound, size))
    return bounds[0], bounds[1], stride, masks


@generator("STRIDED_SLICE", kinds=ALL_KINDS, weight=2)
def strided_slice(d: Draft, op: str, kind: Kind) -> None:
    x, source = d.operand(kind, ranks=layouts.usual_ranks(d, 1, 5)), d.source
    style = source.weighted(_STYLES)
    entries = [_entry(source, size, style) for size in d.shape_of(x)]
    if style in ("masked", "strided", "new axes") and source.chance(0.25):
        start = source.integer(0, len(entries))
        if source.chance(0.6):
            entries[start : source.integer(start, len(entries))] = [(0, 0, 1, {"ellipsis_mask"})]
        else:
            del entries[max(start, 1) :]
    if style == "new axes":
        for _ in range(max(1, min(source.integer(1, 2), 5 - len(d.shape_of(x))))):
            entries.insert(source.integer(0, len(entries)), (0, source.integer(0, 1), 1, {"new_axis_mask"}))
    begins, ends, strides, masks = zip(*entries, strict=True)
    options = {
        name: sum(1 << i for i, each in enumerate(masks) if name in each) for name in set().union(*masks)
    }
    d.emit(op, x, d.ints(begins), d.ints(ends), d.ints(strides), offset=style == "offset", **options)


@generator("DYNAMIC_UPDATE_SLICE", kinds=kinds.EVERY, weight=0.6)
def dynamic_update_slice(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(0 if d.source.chance(0.2) else 1, 7), constant=0.05)
    windows = [_window(d.source, size, 0.005) for size in d.shape_of(x)]
    update = layouts.sibling(d, kind, x, tuple(length for _, length in windows))
    # A start outside the tensor is clamped.
    starts = [start + (d.source.integer(-6, 6) if d.source.chance(0.15) else 0) for start, _ in windows]
    d.emit(op, x, update, layouts.given(d, starts, layouts.index_type(d, 0.15), 0.6))


@generator("REVERSE_V2", kinds=kinds.EVERY, weight=0.6)
def reverse(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    rank = len(d.shape_of(x))
    first = d.source.integer(0, rank - 1)
    # TF Lite reverses only neighbouring axes.
    axes = list(range(first, d.source.integer(first, rank - 1) + 1 if d.source.chance(0.35) else first + 1))
    if d.source.chance(0.06):
        axes = d.source.permutation(rank)[: d.source.integer(0, rank)]
    d.emit(op, x, d.ints([axis - rank * d.source.chance(0.25) for axis in axes], DType.INT32))


@generator("REVERSE_SEQUENCE", kinds=kinds.EVERY, weight=0.4)
def reverse_sequence(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(2, 7))
    dims = d.shape_of(x)
    batch, time = d.source.permutation(len(dims))[:2]
    lengths = layouts.indices(d, (dims[batch],), dims[time] + 1, layouts.index_type(d, 0.4))
    d.emit(op, x, lengths, seq_dim=time, batch_dim=batch)
