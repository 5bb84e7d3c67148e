"""Operators that cut a part out of a tensor, or add elements around it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.dialects.onnx.structure import distinct_axes, entries, on_axes, zero_like
from circlecheck.oracle.ir import Dim, Dims, Node, Shape
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops import refitting
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import plus, ranked, single
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import UnknownRank, dims, optional, require
from circlecheck.oracle.ops.traits import Contents, Shapes, declare
from circlecheck.oracle.semantics import creation

#: A start, an end and a step, or the amounts before and after, for each axis. ``None`` is not known.
_ByAxis = list[tuple[Any, ...]]
_WHOLE = 0, 2**63, 1


def _slice_terms(node: Node, rank: int) -> _ByAxis:
    starts, ends, axes = entries(node, "starts") or [], entries(node, "ends") or [], entries(node, "axes")
    steps = entries(node, "steps") or [1] * len(starts)
    require(len(starts) == len(ends) == len(steps), "starts, ends and steps must have one length")
    require(0 not in steps, "a step is 0")
    if axes and None in axes:
        raise UnknownRank
    chosen = distinct_axes(range(len(starts)) if axes is None else axes, rank)
    return on_axes(chosen, list(zip(starts, ends, steps, strict=True)), [_WHOLE] * rank, "starts")


def _positions(size: int, start: int, end: int, step: int) -> range:
    """As Python slices, except that a backward slice from before the first element starts at that one."""
    return range(size)[max(start, -size) : end : step]


def _sliced(node: Node) -> Shape:
    old = dims(node)
    try:
        terms = _slice_terms(node, len(old))
    except UnknownRank:
        return (None,) * len(old)
    pairs = zip(old, terms, strict=True)
    return tuple(
        None if size is None or None in term else len(_positions(size, *term)) for size, term in pairs
    )


@onnx_op("Slice", shape=_sliced, structural="starts ends axes steps")
def slice_(ctx: Context, x: Interval, *_: Interval | None) -> Interval:
    terms = zip(x.shape, _slice_terms(ctx.concrete, len(x.shape)), strict=True)
    return x[(*(slice(max(start, -size), end, step) for size, (start, end, step) in terms), ...)]


def _amounts(node: Node, rank: int) -> _ByAxis:
    pads, axes = entries(node, "pads") or [], entries(node, "axes")
    if axes and None in axes:
        raise UnknownRank
    half, chosen = len(pads) // 2, distinct_axes(axes, rank)
    require(len(pads) == 2 * len(chosen), f"needs {2 * len(chosen)} pads, but has {len(pads)}")
    return on_axes(chosen, list(zip(pads[:half], pads[half:], strict=True)), [(0, 0)] * rank, "pads")


def _padded(node: Node) -> Shape:
    old = dims(node)
    if optional(node, 2):
        single(node, 2)
    try:
        amounts = _amounts(node, len(old))
    except UnknownRank:
        return (None,) * len(old)
    return tuple(plus(size, plus(*sides)) for size, sides in zip(old, amounts, strict=True))


def _cropped(x: Interval, amounts: Sequence[Sequence[int]]) -> Interval:
    """Take off the negative amounts."""
    sides = zip(x.shape, amounts, strict=True)
    return x[
        (*(slice(max(0, -before), max(0, size + min(0, after))) for size, (before, after) in sides), ...)
    ]


def _added(amounts: Sequence[Sequence[int]]) -> list[tuple[int, int]]:
    return [(max(0, before), max(0, after)) for before, after in amounts]


def _continued(x: Interval, amounts: Sequence[Sequence[int]], mode: Any) -> Interval:
    """Pad with the tensor's own elements."""
    for axis, (before, after) in enumerate(amounts):
        if before or after:
            sources = np.pad(np.arange(x.shape[axis]), (before, after), mode)
            x = x.map(functools.partial(np.take, indices=sources, axis=axis))
    return x


@onnx_op(
    "Pad",
    since=2,
    shape=_padded,
    structural="pads axes",
    options={"mode": Choice("constant", "reflect", "edge", "wrap")},
)
def pad(
    ctx: Context, x: Interval, *operands: Interval | None, mode: str, value: float | None = None
) -> Interval:
    amounts = _amounts(ctx.concrete, len(x.shape))
    added = _added(amounts)
    if mode == "constant":
        filler = (
            operands[1]
            if value is None
            else arithmetic.rounded_once(arithmetic.constant(value), ctx.precision)
        )
        return _cropped(creation.padded(x, added, filler or zero_like(x)), amounts)
    # The text is silent, but ONNX's own tests crop first.
    core = _cropped(x, amounts)
    for size, sides in zip(core.shape, added, strict=True):
        require(size or not any(sides), f"cannot pad an empty axis in mode {mode}")
        if mode == "reflect" and max(sides) >= max(size, 1):
            # NumPy reflects again and again; PyTorch and TensorFlow refuse.
            ctx.undefined("it reflects more elements than an axis has")
    return _continued(core, added, mode)


def _crop_amounts(node: Node, sizes: Dims) -> _ByAxis:
    """A crop as negative pads. ``scale`` is the height and the width that it keeps."""
    border, kept = list(node.options["border"] or ()), node.options["scale"]
    require(len(border) == 4 and min(border) >= 0, "border must have four entries, none of them negative")
    left, top, right, bottom = border
    if not kept:
        return [(0, 0), (0, 0), (-top, -bottom), (-left, -right)]
    require(len(kept) == 2, "scale must have two entries")
    amounts: _ByAxis = [(0, 0), (0, 0)]
    for size, before, new in zip(sizes[2:], (top, left), kept, strict=True):
        require(size is None or before + new <= size, "the crop exceeds the image")
        amounts.append((-before, None if size is None else before + new - size))
    return amounts


def _crop_shape(node: Node) -> Shape:
    old = dims(node, 0, 4)
    return tuple(plus(size, plus(*sides)) for size, sides in zip(old, _crop_amounts(node, old), strict=True))


@onnx_op("Crop", shape=_crop_shape)
def crop(ctx: Context, x: Interval) -> Interval:
    return _cropped(x, _crop_amounts(ctx.node, x.shape))


def _centred_shape(node: Node) -> Dims:
    old = dims(node)
    axes = distinct_axes(node.options["axes"], len(old))
    unknown: list[Dim] = [None] * len(axes)
    sizes = unknown if dims(node, 1, 1) == (None,) else entries(node, "shape") or []
    return tuple(on_axes(axes, sizes, old, "shape"))


@onnx_op("CenterCropPad", shape=_centred_shape, structural="shape")
def center_crop_pad(ctx: Context, x: Interval, shape: Interval) -> Interval:
    amounts = []
    for old, new in zip(x.shape, ctx.shape, strict=True):
        before = int((new - old) / 2)
        amounts.append((before, new - old - before))
    return creation.padded(_cropped(x, amounts), _added(amounts), zero_like(x))


def _triangle_shape(node: Node) -> Shape:
    if optional(node, 1):
        single(node, 1)
    return ranked(node, 0, 2)


@onnx_op("Trilu", shape=_triangle_shape, structural="k")
def trilu(ctx: Context, x: Interval, k: Interval | None, *, upper: int) -> Interval:
    rows, columns = x.shape[-2:]
    diagonals, edge = np.arange(columns) - np.arange(rows)[:, None], k.value.item() if k else 0
    kept = diagonals >= edge if upper else diagonals <= edge
    return x.map(lambda array: np.where(kept, array, zero_like(x).value))


def _refit_pads(node: Node, old: Shapes, new: Shapes) -> Contents:
    pads = refitting.contents(node, 1)
    if node.options["mode"] != "reflect" or optional(node, 3):
        return {}
    return {1: np.minimum(pads, np.tile(np.subtract(new[0], 1).clip(0), 2))}


declare("onnx.Slice onnx.Pad onnx.Crop onnx.CenterCropPad onnx.Trilu", keeps_range=True)
declare("onnx.Slice onnx.Pad", mainstream=True, axis_operand="axes")
declare("onnx.Slice", slice_operands=("starts", "ends", "axes", "steps"))
declare("onnx.Pad", refit=_refit_pads)
