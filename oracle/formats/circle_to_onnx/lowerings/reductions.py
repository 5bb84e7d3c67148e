"""Reductions over axes, and the running sum."""

from __future__ import annotations

from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import DType, Node, Tensor

_ARITHMETIC = {"SUM": "ReduceSum", "MEAN": "ReduceMean", "REDUCE_PROD": "ReduceProd"}
_EXTREMES = {
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "REDUCE_ANY": "ReduceMax",
    "REDUCE_ALL": "ReduceMin",
}


def _distinct_axes(b: Emitter, axes: Tensor, rank: int) -> tuple[str, bool]:
    """ONNX takes a vector without repeats. Also tells whether it may be empty."""
    if axes.data is not None:
        listed = list({axis % rank: axis for axis in axes.data.ravel().tolist()}.values())
        return b.ints(listed), not listed
    vector = b.reshape(b.cast(axes, DType.INT64), [-1])
    if axes.shape in ((), (1,)):
        return vector, False
    return b.op("Unique", b.op("Mod", vector, b.ints(rank))), True


def _working_type(b: Emitter, x: Tensor, *too_narrow: int) -> DType:
    """int32 in place of the integers that an ONNX operator does not take."""
    dtype = b.dtype(x)
    return DType.INT32 if dtype.is_integer and dtype.bits in too_narrow else dtype


@lowering(*_ARITHMETIC, *_EXTREMES)
def reduction(b: Emitter, node: Node, x: Tensor, axes: Tensor) -> str:
    if not b.rank(x):
        return b.op("Identity", x)
    listed, may_be_empty = _distinct_axes(b, axes, b.rank(x))
    dtype = _working_type(b, x, 8, 16) if node.op in _ARITHMETIC else _working_type(b, x, 16)
    result = b.op(
        (_ARITHMETIC | _EXTREMES)[node.op],
        b.cast(x, dtype),
        listed,
        keepdims=node.options["keep_dims"],
        noop_with_empty_axes=may_be_empty or None,
    )
    if dtype is not b.dtype(x) and node.op in _EXTREMES:
        # Of no elements the result is the type's limit.
        result = b.op("Clip", result, b.const(x.dtype.min, dtype), b.const(x.dtype.max, dtype))
    return result if dtype is b.dtype(x) else b.cast(result, x.dtype)


@lowering("ARG_MAX", "ARG_MIN")
def search(b: Emitter, node: Node, x: Tensor, axis: Tensor) -> str:
    ordered = b.cast(x, DType.INT32) if x.dtype is DType.BOOL else x
    op_type = "ArgMax" if node.op == "ARG_MAX" else "ArgMin"
    index = b.op(op_type, ordered, axis=b.values(axis).item(), keepdims=0)
    return index if node.outputs[0].dtype is DType.INT64 else b.cast(index, DType.INT32)


@lowering("CUMSUM")
def cumsum(b: Emitter, node: Node, x: Tensor, axis: Tensor) -> str:
    dtype = _working_type(b, x, 8, 16)
    result = b.op(
        "CumSum", b.cast(x, dtype), axis if axis.shape == () else b.reshape(axis, []), **node.options
    )
    return result if dtype is b.dtype(x) else b.cast(result, x.dtype)
