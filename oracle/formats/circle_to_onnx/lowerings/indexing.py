"""Operators that read or write at indices."""

from __future__ import annotations

from circlecheck.oracle.dialects.circle.indexing import gather_axes
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.indices import (
    as_scalar,
    full,
    int64,
    moving,
    permuted,
    unsqueeze,
)
from circlecheck.oracle.ir import DType, Node, Tensor


@moving("GATHER")
def gather(b: Emitter, node: Node, params: Tensor, indices: Tensor) -> str:
    if not node.options["batch_dims"]:
        index = indices if indices.dtype in (DType.INT32, DType.INT64) else int64(b, indices)
        return b.op("Gather", params, index, axis=node.options["axis"])
    rank, index_rank = b.rank(params), b.rank(indices)
    axis, batch = gather_axes(node, rank, index_rank)
    # GatherND picks along the axis that follows the batch.
    order = [*range(batch), axis, *range(batch, axis), *range(axis + 1, rank)]
    moved = permuted(b, params, order)
    result = b.op("GatherND", moved, unsqueeze(b, int64(b, indices), -1), batch_dims=batch)
    after = index_rank + axis - batch
    order = [
        *range(batch),
        *range(index_rank, after),
        *range(batch, index_rank),
        *range(after, after + rank - axis - 1),
    ]
    return permuted(b, result, order)


def _coordinates(b: Emitter, indices: Tensor) -> str:
    if indices.shape and indices.shape[-1] == 0:
        raise NotExportable("ONNX needs at least one coordinate an index")
    return int64(b, indices)


@lowering("GATHER_ND")
def gather_nd(b: Emitter, node: Node, params: Tensor, indices: Tensor) -> str:
    return b.op("GatherND", params, _coordinates(b, indices))


@lowering("SCATTER_ND")
def scatter_nd(b: Emitter, node: Node, indices: Tensor, updates: Tensor, shape: Tensor) -> str:
    zeros = full(b, int64(b, shape), 0, b.dtype(updates))
    return b.op("ScatterND", zeros, _coordinates(b, indices), updates, reduction="add")


@moving("SPARSE_TO_DENSE")
def sparse_to_dense(
    b: Emitter, node: Node, indices: Tensor, shape: Tensor, values: Tensor, default: Tensor
) -> str:
    rows = unsqueeze(
        b, _coordinates(b, indices) if b.rank(indices) == 2 else int64(b, indices), *range(b.rank(indices), 2)
    )
    entries = b.read(values) if b.rank(values) else b.op("Expand", values, b.op("Shape", rows, end=1))
    return b.op("ScatterND", b.op("Expand", as_scalar(b, default), int64(b, shape)), rows, entries)
