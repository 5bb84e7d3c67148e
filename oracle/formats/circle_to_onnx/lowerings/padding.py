"""Operators that add elements around a tensor or between its elements."""

from __future__ import annotations

from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.indices import (
    FIRST,
    as_scalar,
    cut,
    moving,
    pads,
    reshape_partial,
    stored_zero,
    unsqueeze,
)
from circlecheck.oracle.ir import Node, Tensor
from circlecheck.oracle.ops.operands import times, with_dim


@lowering("PAD")
def pad(b: Emitter, node: Node, x: Tensor, paddings: Tensor, value: Tensor | None) -> str:
    if x.shape == ():
        return b.op("Identity", x)
    return b.op("Pad", x, pads(b, paddings), value and as_scalar(b, value))


@moving("PADV2")
def pad_with_value(b: Emitter, node: Node, x: Tensor, paddings: Tensor, value: Tensor | None) -> str:
    if x.shape == ():
        return b.op("Identity", x)
    return b.op("Pad", x, pads(b, paddings), as_scalar(b, value) if value else stored_zero(b, x))


@moving("MIRROR_PAD")
def mirror_pad(b: Emitter, node: Node, x: Tensor, paddings: Tensor) -> str:
    if node.options["mode"] == "REFLECT" and x.shape != ():
        return b.op("Pad", x, pads(b, paddings), mode="reflect")
    result = b.op("Identity", x)
    for axis, (before, after) in enumerate(b.values(paddings).tolist()):
        head = [cut(b, result, axis, before - 1, FIRST, -1)] if before else []
        tail = [cut(b, result, axis, -1, -1 - after, -1)] if after else []
        if head or tail:
            result = b.op("Concat", *head, result, *tail, axis=axis)
    return result


@moving("DILATE")
def dilate(b: Emitter, node: Node, x: Tensor, dilations: Tensor, value: Tensor) -> str:
    result, shape = b.op("Identity", x), x.shape or (None,) * b.rank(x)
    for axis, step in enumerate(b.values(dilations).tolist()):
        size = shape[axis]
        if step > 1 and size != 0:
            # Give every element its followers, then drop those of the last.
            amounts, new_axis = b.ints([0, step - 1]), b.ints([axis + 1])
            result = b.op("Pad", unsqueeze(b, result, axis + 1), amounts, as_scalar(b, value), new_axis)
            result = cut(
                b, reshape_partial(b, result, with_dim(shape, axis, times(size, step))), axis, 0, 1 - step
            )
            shape = with_dim(shape, axis, size and (size - 1) * step + 1)
    return result
