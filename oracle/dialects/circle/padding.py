"""Operators that add elements around a tensor or between its elements."""

from __future__ import annotations

from circlecheck.oracle.dialects.circle.common import mover, zero
from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Dim, Node, Shape
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import NUMERIC, pairs, plus, single, vector
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import dims, optional, same, values
from circlecheck.oracle.semantics.creation import padded, placed


def _padded_shape(node: Node) -> Shape:
    if optional(node, 2):
        single(node, 2)
    old = dims(node)
    return tuple(map(plus, old, pairs(node, 1, len(old))))


_PAD = {"dtype": same(0, 2, allow=NUMERIC), "shape": _padded_shape}


# TF Lite runs both with one kernel, so either may come with or without the value.
@mover("PAD", "input paddings constant_values?", "PadOptions", structural="paddings", **_PAD)
@mover("PADV2", "input paddings constant_values?", "PadV2Options", structural="paddings", **_PAD)
def pad(ctx: Context, x: Interval, paddings: Interval, value: Interval | None) -> Interval:
    return padded(x, paddings.value.tolist(), value or zero(ctx, x))


def _mirrored_shape(node: Node) -> Shape:
    result = _padded_shape(node)
    old, mode = dims(node), node.options["mode"]
    for index, amount in enumerate(values(node, 1) or ()):
        size = old[index // 2]
        if size is not None and amount > max(0, size - (mode == "REFLECT")):
            raise RuleViolation(f"cannot {mode} pad an axis of {size} elements by {amount}")
    return result


@mover(
    "MIRROR_PAD",
    "input paddings",
    "MirrorPadOptions",
    shape=_mirrored_shape,
    options={"mode": Choice("REFLECT", "SYMMETRIC")},
    structural="paddings",
)
def mirror_pad(ctx: Context, x: Interval, paddings: Interval, *, mode: str) -> Interval:
    for axis, (before, after) in enumerate(paddings.value.tolist()):
        if before or after:
            x = _mirrored(x, axis, before, after, mode == "REFLECT")
    return x


def _mirrored(x: Interval, axis: int, before: int, after: int, skip: bool) -> Interval:
    """With ``skip``, the edge itself is not repeated."""
    size = x.shape[axis]
    last = size - 1 - skip
    source = [*range(before - 1 + skip, skip - 1, -1), *range(size), *range(last, last - after, -1)]
    return x.map(lambda array: array.take(source, axis))


def _spread(size: Dim, step: Dim) -> Dim:
    return None if size is None or step is None else max(0, (size - 1) * step + 1)


def _dilated_shape(node: Node) -> Shape:
    single(node, 2)
    old = dims(node)
    return tuple(map(_spread, old, vector(node, 1, len(old), least=1)))


@mover(
    "DILATE",
    "input dilations padding_value",
    "DilateOptions",
    dtype=same(0, 2, allow=NUMERIC),
    shape=_dilated_shape,
    structural="dilations",
)
def dilate(ctx: Context, x: Interval, dilations: Interval, value: Interval) -> Interval:
    steps = dilations.value.tolist()
    shape = [_spread(size, step) or 0 for size, step in zip(x.shape, steps, strict=True)]
    return placed(x, value, shape, [slice(None, None, step) for step in steps])
