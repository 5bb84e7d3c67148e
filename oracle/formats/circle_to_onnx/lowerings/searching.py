"""Operators that rank, find or classify elements by their values."""

from __future__ import annotations

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.indices import int64, unsqueeze
from circlecheck.oracle.ir import DType, Node, Tensor


@lowering("TOPK_V2")
def top_k(b: Emitter, node: Node, x: Tensor, k: Tensor) -> list[str]:
    values, indices = b.ops("TopK", 2, x, int64(b, k, [1]))
    return [values, b.cast(indices, node.outputs[1].dtype)]


@lowering("UNIQUE")
def unique(b: Emitter, node: Node, x: Tensor) -> list[str]:
    values, _, inverse = b.ops("Unique", 3, x, sorted=0)
    return [values, b.cast(inverse, node.outputs[1].dtype)]


@lowering("WHERE")
def where(b: Emitter, node: Node, condition: Tensor) -> str:
    if not b.rank(condition):
        raise NotExportable("ONNX runtimes disagree on the shape of NonZero of a scalar")
    places, dtype = b.op("Transpose", b.op("NonZero", condition), perm=[1, 0]), node.outputs[0].dtype
    return places if dtype is DType.INT64 else b.cast(places, dtype)


@lowering("BUCKETIZE")
def bucketize(b: Emitter, node: Node, x: Tensor) -> str:
    dtype = DType.FLOAT32 if b.dtype(x) is DType.FLOAT32 else DType.FLOAT64
    reached = b.op(
        "GreaterOrEqual", unsqueeze(b, b.cast(x, dtype), -1), b.const(node.options["boundaries"], dtype)
    )
    return b.op("ReduceSum", b.cast(reached, node.outputs[0].dtype), b.ints([b.rank(x)]), keepdims=0)
