"""Operators that join tensors, repeat one or take one apart."""

from __future__ import annotations

import itertools
import math

from circlecheck.strategies import layouts
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets, quantization
from circlecheck.strategies.onnx.operands import has_attribute
from circlecheck.strategies.onnx.structure import MOVED_KINDS, listed, options_of, signed, untyped_results
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.source import Weights

_OTHERS = Weights({1: 55, 2: 22, 3: 9, 4: 5, 0: 5, 5: 2, 8: 2})
_MAX_PIECES = 6


@generator("onnx.Concat", kinds=(*MOVED_KINDS, *quantization.GROUP_KINDS), weight=2)
def concat(d: Draft, op: str, kind: Kind) -> None:
    opsets.need_kind(d, op, kind)
    x = d.operand(kind, ranks=(1, 7))
    dims, parts = d.shape_of(x), [x]
    axis = d.source.integer(0, len(dims) - 1)
    for _ in range(min(d.source.weighted(_OTHERS), max(1, 3 * d.scale.elements // max(1, math.prod(dims))))):
        shape = list(dims)
        if d.source.chance(0.6):
            shape[axis] = 0 if d.source.chance(0.04) else d.dim(1, dims[axis] + 3)
        is_rescaled = kind.quantized and d.source.chance(0.5)
        other = d.fresh(kind, shape) if is_rescaled else layouts.sibling(d, kind, x, tuple(shape), 0.25)
        parts.insert(d.source.integer(0, len(parts)), other)
    d.emit(op, *parts, axis=signed(d, axis, len(dims)))


def _even_count(d: Draft, op: str, size: int) -> int:
    """How many equal pieces to make. Where the node says how many, the last may be smaller."""
    uneven = [
        count
        for count in range(2, _MAX_PIECES + 1)
        if size % count and -(-size // count) * (count - 1) < size
    ]
    if uneven and has_attribute(d, op, "num_outputs") and d.source.chance(0.6):
        return d.source.choice(uneven)
    return layouts.pick_divisor(d.source, size, _MAX_PIECES)


@generator("onnx.Split", kinds=MOVED_KINDS)
def split(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, ranks=(1, 7))
    dims = d.shape_of(x)
    axis = max((d.source.integer(0, len(dims) - 1) for _ in range(2)), key=lambda each: dims[each] > 1)
    size, axis = dims[axis], signed(d, axis, len(dims))
    if size and d.source.chance(0.45):
        count = _even_count(d, op, size)
        d.emit(op, x, declared=untyped_results(count), **options_of(d, op, axis=axis, num_outputs=count))
        return
    cuts = sorted(d.source.integer(0, size) for _ in range(d.source.integer(1, _MAX_PIECES - 2)))
    sizes = [stop - start for start, stop in itertools.pairwise((0, *cuts, size))]
    if size and not d.source.chance(0.1):
        sizes = [each for each in sizes if each]
    if has_attribute(d, op, "split"):
        d.emit(op, x, declared=untyped_results(len(sizes)), axis=axis, split=tuple(sizes))
    else:
        d.emit(op, x, listed(d, sizes), declared=untyped_results(len(sizes)), axis=axis)


@generator("onnx.Tile", kinds=MOVED_KINDS, weight=0.5)
def tile(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, ranks=(1, 7))
    dims = d.shape_of(x)
    room, repeats = max(2, 4 * d.scale.elements // max(1, math.prod(dims))), [1] * len(dims)
    for axis in d.source.permutation(len(dims)):
        repeats[axis] = 0 if d.source.chance(0.01) else min(room, d.source.choice((1, 1, 2, 2, 3, 5)))
        room //= max(1, repeats[axis])
    d.emit(op, x, listed(d, repeats))
