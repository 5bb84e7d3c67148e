"""Circle's binary-coded operators: each row of a matrix is a few scaled rows of signs, summed."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.dialects.circle.options import ACTIVATION
from circlecheck.oracle.ir import Dim, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, integers, sums
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import DTypeRule, define
from circlecheck.oracle.ops.rules import agreed, dims, operand, optional, require
from circlecheck.oracle.semantics import binary_codes
from circlecheck.oracle.semantics.activations import activate


def _dtype(floats: tuple[int, ...], words: tuple[int, ...]) -> DTypeRule:
    def rule(node: Node) -> DType:
        agreed(node, floats, {DType.FLOAT32})
        agreed(node, words, {DType.INT32})
        return DType.FLOAT32

    return rule


def _matrix_shape(node: Node, scales: int, binary: int, clusters: int) -> tuple[Dim, Dim]:
    planes, words = dims(node, binary, 2)
    planes = shapes.merge_dim(planes, dims(node, scales, 1)[0], "the numbers of planes and of scales")
    shapes.merge_dim(dims(node, clusters, 2)[1], 2, "the length of a cluster and 2")
    columns = None if words is None else words * binary_codes.WORD_BITS
    table = operand(node, clusters).data
    if table is None:
        return None, columns
    pairs = table.tolist()
    require(all(bits > 0 and rows >= 0 for bits, rows in pairs), "a cluster needs bits, and no negative size")
    shapes.merge_dim(
        planes, sum(bits * rows for bits, rows in pairs), "the planes stored and those of the clusters"
    )
    return sum(rows for _, rows in pairs), columns


def _fully_connected_shape(node: Node) -> Shape:
    rows, columns = _matrix_shape(node, 1, 2, 4)
    hidden, batch = dims(node, 0, 2)
    size = node.options["weights_hidden_size"]
    shapes.merge_dim(hidden, size, "the input's first dimension and weights_hidden_size")
    require(columns is None or size <= columns, f"weights_binary has only {columns} of {size} columns")
    if optional(node, 3):
        rows = shapes.merge_dim(rows, dims(node, 3, 1)[0], "the numbers of rows and of biases")
    return rows, batch


@define(
    "BCQ_FULLY_CONNECTED",
    "input weights_scales weights_binary bias? weights_clusters",
    dtype=_dtype((0, 1, 3), (2, 4)),
    shape=_fully_connected_shape,
    table="BCQFullyConnectedOptions",
    options={"weights_hidden_size": 0, "activation": ACTIVATION},
    structural="weights_clusters",
    integers="weights_binary",
)
def fully_connected(
    ctx: Context,
    x: Interval,
    scales: Interval,
    binary: Interval,
    bias: Interval | None,
    clusters: Interval,
    *,
    activation: str,
) -> Interval:
    hidden = x.shape[0]
    weights = binary_codes.matrix(scales, binary, clusters, hidden, ctx.precision)[:, :hidden]
    total = sums.bilinear(lambda a, w: w @ a, x, weights, bias and bias[:, None], hidden, ctx.precision)
    return activate(total, activation, ctx.precision)


def _gather_shape(node: Node) -> Shape:
    matrix, axis = _matrix_shape(node, 0, 1, 3), shapes.normalize_axis(node.options["axis"], 2)
    return (*matrix[:axis], *dims(node, 2), *matrix[axis + 1 :])


@define(
    "BCQ_GATHER",
    "input_scales input_binary indices input_clusters",
    dtype=_dtype((0,), (1, 3)),
    shape=_gather_shape,
    table="BCQGatherOptions",
    options={"input_hidden_size": 0, "axis": 0},
    structural="input_clusters",
    integers="input_binary indices",
)
def gather(
    ctx: Context, scales: Interval, binary: Interval, indices: Interval, clusters: Interval, *, axis: int
) -> Interval:
    matrix, axis = binary_codes.matrix(scales, binary, clusters, 1, ctx.precision), axis % 2
    outside = (indices.lower < 0) | (indices.upper >= matrix.shape[axis])
    if outside.any():
        ctx.undefined("an index is out of range")
    if not matrix.shape[axis]:
        return Interval.anything(ctx.shape, ctx.dtype)
    picked = matrix.map(lambda array: array.take(np.where(outside, 0, indices.value).astype(np.intp), axis))
    picked.depth = 0
    unclear = outside | integers.inexact(indices)
    return picked.undetermined_where(unclear if axis else unclear[..., None])
