"""Operators that fetch rows of a table."""

from __future__ import annotations

import math

from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.indices import cut, full, int64, scatter_rows, unsqueeze
from circlecheck.oracle.ir import DType, Node, Tensor


@lowering("EMBEDDING_LOOKUP")
def embedding_lookup(b: Emitter, node: Node, lookup: Tensor, table: Tensor) -> str:
    rows, dtype = b.op("Gather", table, int64(b, lookup)), b.dtype(node.outputs[0])
    return rows if dtype is b.dtype(table) else b.cast(rows, dtype)


@lowering("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(
    b: Emitter, node: Node, ids: Tensor, indices: Tensor, dense_shape: Tensor, weights: Tensor, table: Tensor
) -> str:
    sizes, width = b.values(dense_shape).tolist()[:-1], b.shape(table)[1:]
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    bucket = b.op("ReduceSum", b.op("Mul", int64(b, indices), b.ints([*strides, 0])), b.ints([1]), keepdims=0)

    def total(rows: str, shape: tuple[int, ...]) -> str:
        return scatter_rows(
            b, full(b, b.ints((math.prod(sizes), *shape)), 0, table.dtype), bucket, rows, "add"
        )

    factors, column = unsqueeze(b, weights, *range(1, len(width) + 1)), (1,) * len(width)
    result = total(b.op("Mul", b.op("Gather", table, int64(b, ids)), factors), width)
    if node.options["combiner"] != "SUM":
        mean = node.options["combiner"] == "MEAN"
        norm = total(factors, column) if mean else b.op("Sqrt", total(b.op("Mul", factors, factors), column))
        members = total(full(b, b.op("Shape", factors), 1, table.dtype), column)
        result = b.op("Where", b.cast(members, DType.BOOL), b.op("Div", result, norm), result)
    return b.reshape(result, (*sizes, *width))


@lowering("HASHTABLE_LOOKUP", stored=True)
def hashtable_lookup(b: Emitter, node: Node, lookup: Tensor, key: Tensor, table: Tensor) -> list[str]:
    matches = b.cast(b.op("Equal", unsqueeze(b, lookup, 1), key), DType.INT32)
    # A first row of zeros, which wins unless a key matches.
    row = b.op("ArgMax", b.op("Pad", matches, b.ints([0, 1, 0, 0])), axis=1, keepdims=0)
    zeros = full(b, b.op("Shape", cut(b, table, 0, 0, 1)), 0, table.dtype)
    rows = b.op("Gather", b.op("Concat", zeros, table, axis=0), row)
    return [rows, b.cast(b.cast(row, DType.BOOL), DType.UINT8)]
