"""Operators that join tensors, repeat one or take one apart."""

from __future__ import annotations

from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.indices import int64, moving, unsqueeze
from circlecheck.oracle.ir import Node, Tensor


@lowering("CONCATENATION")
def concatenation(b: Emitter, node: Node, *parts: Tensor) -> str:
    return b.activation(b.op("Concat", *parts, axis=node.options["axis"]), node)


@moving("PACK")
def pack(b: Emitter, node: Node, *parts: Tensor) -> str:
    axis = node.options["axis"]
    return b.op("Concat", *[unsqueeze(b, part, axis) for part in parts], axis=axis)


@moving("UNPACK")
def unpack(b: Emitter, node: Node, x: Tensor) -> list[str]:
    axis, count = node.options["axis"], node.options["num"]
    pieces = b.ops("Split", count, x, axis=axis, num_outputs=count)
    return [b.op("Squeeze", piece, b.ints([axis])) for piece in pieces]


@lowering("SPLIT")
def split(b: Emitter, node: Node, split_dim: Tensor, x: Tensor) -> list[str]:
    axis, count = b.values(split_dim).item(), node.options["num_splits"]
    if x.shape and x.shape[axis] == 0:
        # num_outputs may not exceed the axis.
        return b.ops("Split", count, x, b.ints([0] * count), axis=axis)
    return b.ops("Split", count, x, axis=axis, num_outputs=count)


@lowering("SPLIT_V")
def split_v(b: Emitter, node: Node, x: Tensor, size_splits: Tensor, split_dim: Tensor) -> list[str]:
    axis = b.values(split_dim).item()
    known = [piece.shape[axis] if piece.shape else None for piece in node.outputs]
    if None in known:
        sizes = int64(b, size_splits)
        whole = b.op("Gather", b.op("Shape", x), b.ints(axis))
        rest = b.op("Sub", whole, b.op("ReduceSum", b.op("Max", sizes, b.ints(0))))
        sizes = b.op("Where", b.op("Less", sizes, b.ints(0)), rest, sizes)
    else:
        sizes = b.ints(known)
    return b.ops("Split", len(known), x, sizes, axis=axis)


@lowering("TILE")
def tile(b: Emitter, node: Node, x: Tensor, multiples: Tensor) -> str:
    return b.op("Identity", x) if x.shape == () else b.op("Tile", x, int64(b, multiples))
