"""Operators that cut a part out of a tensor, or add elements around it."""

from __future__ import annotations

import math

from circlecheck.oracle.ir import DType
from circlecheck.strategies import kinds, layouts
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.onnx.operands import has_attribute, without_trailing_gaps
from circlecheck.strategies.onnx.structure import (
    MOVED_KINDS,
    index_type,
    listed,
    signed,
    some_axes,
)
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.source import Weights

_STEPS = Weights({1: 45, 2: 18, -1: 18, 3: 6, -2: 7, -3: 3, 100: 1.5, -100: 1.5})
_PAD_MODES = Weights({"constant": 45, "reflect": 22, "edge": 18, "wrap": 15})
_AMOUNTS = Weights({1: 40, 0: 20, 2: 22, 3: 12, 5: 4, 9: 2})
_PAD_AXES_OPSET, _WRAP_OPSET = 18, 19


def _ends(d: Draft, size: int, step: int, dtype: DType) -> tuple[int, int]:
    """A start and an end, in any of their spellings. Few slices are empty."""
    source = d.source
    if not size or source.chance(0.08):
        return source.integer(-size - 2, size + 2), source.choice(
            (source.integer(-size - 2, size + 2), dtype.max)
        )
    low, high = sorted((source.integer(0, size - 1), source.integer(0, size - 1)))
    low, high = 0 if source.chance(0.35) else low, size - 1 if source.chance(0.35) else high
    before, after = (-size - 1, -size - 3, dtype.min, -dtype.max), (size, size + 2, dtype.max, 2**31 - 1)
    start, end = (low, high + 1) if step > 0 else (high, low - 1)
    if start == (0 if step > 0 else size - 1) and source.chance(0.25):
        start = source.choice(before if step > 0 else after)
    elif source.chance(0.3):
        start -= size
    if end in (-1, size):
        return start, source.choice(after if step > 0 else before)
    return start, end - size if source.chance(0.35) else end


@generator("onnx.Slice", kinds=MOVED_KINDS, weight=2)
def slice_(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, ranks=(1, 7))
    dims, in_options = d.shape_of(x), has_attribute(d, op, "starts")
    names_axes, has_steps = not d.source.chance(0.2), not in_options and d.source.chance(0.65)
    axes = some_axes(d, len(dims)) if names_axes else list(range(len(dims)))
    dtype = DType.INT64 if in_options else index_type(d)
    steps = [d.source.weighted(_STEPS) if has_steps else 1 for _ in axes]
    starts, ends = zip(
        *(_ends(d, dims[axis], step, dtype) for axis, step in zip(axes, steps, strict=True)), strict=True
    )
    named = tuple(signed(d, axis, len(dims)) for axis in axes)
    if in_options:
        d.emit(op, x, starts=starts, ends=ends, axes=named if names_axes else None)
        return
    lists = [listed(d, starts, dtype), listed(d, ends, dtype)]
    optional = [d.ints(named, dtype) if names_axes else None, d.ints(steps, dtype) if has_steps else None]
    d.emit(op, x, *lists, *without_trailing_gaps(optional))


def _sides(d: Draft, size: int, mode: str, crops: bool) -> list[int]:
    """The amounts before and after an axis."""
    sides = [d.source.weighted(_AMOUNTS) for _ in range(2)]
    for side in range(2):
        if crops and size > 1 and d.source.chance(0.4):
            sides[side] = -d.source.integer(1, min(3, size - 1))
            size += sides[side]
    if mode == "reflect" or (mode != "constant" and not size):
        return [min(amount, max(0, size - 1)) for amount in sides]
    return sides


def _pads(d: Draft, dims: Static, axes: list[int], mode: str) -> list[int]:
    crops, room = d.source.chance(0.2), 4 * d.scale.elements / max(1, math.prod(dims))
    is_image = len(dims) > 2 and len(axes) == len(dims) and d.source.chance(0.6)
    pairs = []
    for axis in axes:
        sides = _sides(d, dims[axis], mode, crops)
        growth = (dims[axis] + sum(sides)) / max(1, dims[axis])
        if (is_image and axis < 2) or growth > room:
            sides, growth = [0, 0], 1
        room /= max(1, growth)
        pairs.append(sides)
    return [sides[side] for side in range(2) for sides in pairs]


@generator("onnx.Pad", kinds=MOVED_KINDS, weight=1.5)
def pad(d: Draft, op: str, kind: Kind) -> None:
    opset, source = opsets.need(d, op, kind.dtype), d.source
    x = d.operand(kind, ranks=(1, 6))
    dims, mode = d.shape_of(x), source.weighted(_PAD_MODES)
    if mode == "wrap" and opset < _WRAP_OPSET:
        mode = "reflect"
    names_axes = opset >= _PAD_AXES_OPSET and source.chance(0.4)
    axes = some_axes(d, len(dims)) if names_axes else list(range(len(dims)))
    pads, has_value = _pads(d, dims, axes, mode), source.chance(0.6 if mode == "constant" else 0.1)
    if has_attribute(d, op, "pads"):
        d.emit(
            op, x, mode=mode, pads=tuple(pads), value=source.choice((1.5, -2.0, 0.1)) if has_value else 0.0
        )
        return
    value = d.fresh(kind, (), constant=source.chance(0.7)) if has_value else None
    # ONNX's own checker refuses constant axes of int32.
    named = d.ints([signed(d, axis, len(dims)) for axis in axes], DType.INT64) if names_axes else None
    d.emit(op, x, listed(d, pads), *without_trailing_gaps([value, named]), mode=mode)


@generator("onnx.Crop", kinds=(kinds.FLOAT32,), weight=0.1)
def crop(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, ranks=(4, 4), empty=False)
    sizes = d.shape_of(x)[2:]
    top, left = before = [d.source.integer(0, size - 1) for size in sizes]
    bottom, right = (d.source.integer(0, size - 1 - cut) for size, cut in zip(sizes, before, strict=True))
    kept = tuple(d.source.integer(1, size - cut) for size, cut in zip(sizes, before, strict=True))
    d.emit(op, x, border=(left, top, right, bottom), scale=kept if d.source.chance(0.3) else None)


@generator("onnx.CenterCropPad", kinds=(*kinds.FLOATS, *kinds.INTS, kinds.UINT8), weight=0.25)
def center_crop_pad(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, ranks=(1, 5), empty=False)
    dims, names_axes = d.shape_of(x), d.source.chance(0.6)
    axes = some_axes(d, len(dims)) if names_axes else list(range(len(dims)))
    sizes = [max(1, dims[axis] + d.source.integer(-5, 3)) for axis in axes]
    named = tuple(signed(d, axis, len(dims)) for axis in axes) if names_axes else None
    d.emit(op, x, d.ints(sizes, index_type(d)), axes=named)


@generator("onnx.Trilu", kinds=MOVED_KINDS, weight=0.4)
def trilu(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, ranks=(2, 5))
    rows, columns = d.shape_of(x)[-2:]
    k = d.source.choice((1, -1, 0, d.source.integer(-rows - 1, columns + 1)))
    diagonal = [layouts.given(d, k, DType.INT64, 0.3)] if d.source.chance(0.75) else []
    d.emit(op, x, *diagonal, upper=d.source.choice((1, 0)))
