"""Operators that change, permute or read a shape."""

from __future__ import annotations

from circlecheck.oracle.dialects.circle.reshaping import has_shape_operand, option_target
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.indices import int64, reshape_partial
from circlecheck.oracle.ir import DType, Node, Tensor


@lowering("RESHAPE")
def reshape(b: Emitter, node: Node, x: Tensor, shape: Tensor | None) -> str:
    if shape is None or not has_shape_operand(node):
        target = option_target(node)
    elif shape.data is not None:
        target = shape.data.tolist()
    elif 0 in (x.shape or ()) + (x.shape_hint or ()):
        raise NotExportable("Reshape cannot take 0 and -1 together, as a computed shape may hold")
    else:
        return b.op("Reshape", x, int64(b, shape), allowzero=1)
    if 0 in target and -1 in target:
        return reshape_partial(b, x, b.shape(node.outputs[0]))
    return b.reshape(x, target)


@lowering("SQUEEZE")
def squeeze(b: Emitter, node: Node, x: Tensor) -> str:
    axes = list(node.options["squeeze_dims"] or ())
    if len(axes) > 1:
        axes = list({axis % b.rank(x): axis for axis in axes}.values())
    return b.op("Squeeze", x, b.ints(axes) if axes else None)


@lowering("EXPAND_DIMS")
def expand_dims(b: Emitter, node: Node, x: Tensor, axis: Tensor) -> str:
    return b.op("Unsqueeze", x, int64(b, axis, [1]))


@lowering("TRANSPOSE")
def transpose(b: Emitter, node: Node, x: Tensor, perm: Tensor) -> str:
    axes = b.values(perm).tolist()
    return b.op("Transpose", x, perm=[axis % len(axes) for axis in axes]) if axes else b.op("Identity", x)


@lowering("SHAPE", stored=True)
def shape_of(b: Emitter, node: Node, x: Tensor) -> str:
    shape = b.op("Shape", x)
    return shape if node.options["out_type"] is DType.INT64 else b.cast(shape, DType.INT32)


@lowering("RANK", stored=True)
def rank_of(b: Emitter, node: Node, x: Tensor) -> str:
    return b.cast(b.op("Size", b.op("Shape", x)), DType.INT32)


@lowering("BROADCAST_TO")
def broadcast_to(b: Emitter, node: Node, x: Tensor, shape: Tensor) -> str:
    return b.op("Expand", x, int64(b, shape))


@lowering("BROADCAST_ARGS", stored=True)
def broadcast_args(b: Emitter, node: Node, *operands: Tensor) -> str:
    length = max(b.shape(tensor)[0] for tensor in operands)
    first, second = (
        b.op("Concat", b.like([1] * (length - b.shape(tensor)[0]), tensor), tensor, axis=0)
        for tensor in operands
    )
    return b.op("Where", b.op("Equal", first, b.like(1, operands[0])), second, first)
