"""Operators that make a tensor from a description of it."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.indices import (
    as_scalar,
    full,
    int64,
    moving,
    stored_zero,
    unsqueeze,
)
from circlecheck.oracle.ir import DType, Node, Tensor

_RANGE_TYPES = (DType.FLOAT32, DType.FLOAT64, DType.INT16, DType.INT32, DType.INT64)


@lowering("FILL")
def fill(b: Emitter, node: Node, shape: Tensor, value: Tensor) -> str:
    if value.data is not None and b.dtype(value) is value.dtype:
        return full(b, int64(b, shape), value.data.item(), value.dtype)
    return b.op("Expand", as_scalar(b, value), int64(b, shape))


@lowering("ZEROS_LIKE")
def zeros_like(b: Emitter, node: Node, x: Tensor) -> str:
    return full(b, b.op("Shape", x), 0, b.dtype(x))


@lowering("RANGE", stored=True)
def range_(b: Emitter, node: Node, *operands: Tensor) -> str:
    if operands[0].dtype not in _RANGE_TYPES:
        raise NotExportable(f"Range does not take {operands[0].dtype}")
    return b.op("Range", *[as_scalar(b, tensor) for tensor in operands])


@lowering("ONE_HOT")
def one_hot(b: Emitter, node: Node, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> str:
    # ONNX's OneHot counts a negative index from the end, where ours gives no hot element.
    rank = b.rank(indices)
    axis = node.options["axis"] % (rank + 1)
    places = unsqueeze(
        b, b.op("Range", b.ints(0), int64(b, depth, ()), b.ints(1)), *range(1, rank - axis + 1)
    )
    hot = b.op("Equal", unsqueeze(b, int64(b, indices), axis), places)
    return b.op(
        "Gather", b.op("Concat", b.reshape(off, [1]), b.reshape(on, [1]), axis=0), b.cast(hot, DType.INT64)
    )


def _on_diagonal(b: Emitter, node: Node, diagonal: Tensor, elsewhere: str) -> str:
    rows, columns = (node.outputs[0].shape or (None, None))[-2:]
    if rows is None or columns is None:
        raise NotExportable("the size of the matrices must be known")
    spread = unsqueeze(b, diagonal, -1 if rows <= columns else -2)
    return b.op("Where", b.const(np.eye(rows, columns, dtype=bool)), spread, elsewhere)


@moving("MATRIX_DIAG")
def matrix_diag(b: Emitter, node: Node, diagonal: Tensor) -> str:
    return _on_diagonal(b, node, diagonal, stored_zero(b, diagonal))


@moving("MATRIX_SET_DIAG")
def matrix_set_diag(b: Emitter, node: Node, x: Tensor, diagonal: Tensor) -> str:
    return _on_diagonal(b, node, diagonal, b.read(x))
