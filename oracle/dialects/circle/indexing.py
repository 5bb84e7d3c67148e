"""Operators that read or write at indices. An index out of range has no defined result."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.dialects.circle.common import mover
from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Array, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import ranked, single, vector
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import BOOLS, REALS, dims, operand, require, same
from circlecheck.oracle.semantics import indexing
from circlecheck.oracle.semantics.indexing import scalar


def gather_axes(node: Node, params_rank: int, indices_rank: int) -> tuple[int, int]:
    """A GATHER's axis and batch_dims, both counted from the front."""
    axis, batch = shapes.normalize_axis(node.options["axis"], params_rank), node.options["batch_dims"]
    if batch < 0:
        batch += indices_rank
    if not 0 <= batch <= min(axis, indices_rank):
        raise RuleViolation(
            f"batch_dims {node.options['batch_dims']} does not fit axis {axis} "
            f"and indices of rank {indices_rank}"
        )
    return axis, batch


def _gathered(node: Node) -> Shape:
    params, indices = dims(node), dims(node, 1)
    axis, batch = gather_axes(node, len(params), len(indices))
    common = [shapes.merge_dim(params[i], indices[i], "batch dimensions") for i in range(batch)]
    return (*common, *params[batch:axis], *indices[batch:], *params[axis + 1 :])


@mover(
    "GATHER",
    "params indices",
    "GatherOptions",
    shape=_gathered,
    options={"axis": 0, "batch_dims": 0},
    integers="indices",
)
def gather(ctx: Context, params: Interval, indices: Interval) -> Interval:
    axis, batch = gather_axes(ctx.node, len(params.shape), len(indices.shape))
    return indexing.gather(params, indices, axis, batch, ctx.dtype, ctx.undefined)


def _gathered_nd(node: Node) -> Shape:
    params, (*places, depth) = dims(node), ranked(node, 1, 1)
    if depth is None:
        return None
    require(depth <= len(params), f"indices have {depth} coordinates, but params has rank {len(params)}")
    return (*places, *params[depth:])


@mover("GATHER_ND", "params indices", "GatherNdOptions", shape=_gathered_nd, integers="indices")
def gather_nd(ctx: Context, params: Interval, indices: Interval) -> Interval:
    return indexing.gather_nd(params, indices, ctx.dtype, ctx.undefined)


def _scattered(node: Node) -> Shape:
    shape = tuple(vector(node, 2, least=0))
    if operand(node, 0).shape is not None:
        *places, depth = ranked(node, 0, 1)
        if depth is not None:
            require(depth <= len(shape), f"indices have {depth} coordinates, but shape has rank {len(shape)}")
            shapes.merge((*places, *shape[depth:]), operand(node, 1).shape)
    return shape


@define(
    "SCATTER_ND",
    "indices updates shape",
    dtype=same(1, allow=REALS | BOOLS),
    shape=_scattered,
    table="ScatterNdOptions",
    structural="shape",
    integers="indices shape",
)
def scatter_nd(ctx: Context, indices: Interval, updates: Interval, shape: Interval) -> Interval:
    return indexing.scatter_add(
        indices, updates, tuple(shape.value.tolist()), ctx.dtype, ctx.precision, ctx.undefined
    )


def _dense(node: Node) -> Shape:
    single(node, 3)
    shape = tuple(vector(node, 1, least=0))
    indices, entries = operand(node, 0).shape, operand(node, 2).shape
    if indices is not None:
        require(len(indices) <= 2, f"indices must have rank 0, 1 or 2, not {len(indices)}")
        count, depth = (*indices, 1, 1)[:2]
        shapes.merge_dim(depth, len(shape), "the number of coordinates and the output's rank")
        if entries:
            shapes.merge_dim(count, dims(node, 2, 1)[0], "the numbers of indices and of values")
    return shape


@mover(
    "SPARSE_TO_DENSE",
    "indices output_shape values default_value",
    "SparseToDenseOptions",
    dtype=same(2, 3),
    shape=_dense,
    options={"validate_indices": False},
    structural="output_shape",
    integers="indices output_shape",
)
def sparse_to_dense(
    ctx: Context,
    indices: Interval,
    shape: Interval,
    entries: Interval,
    default: Interval,
    *,
    validate_indices: bool,
) -> Interval:
    new = tuple(shape.value.tolist())
    rows = indices if len(indices.shape) == 2 else indices.map(lambda array: array.reshape(-1, 1))
    places, doubtful = indexing.flat_places(rows, new, ctx.undefined)
    if doubtful is not None:
        return Interval.anything(new, ctx.dtype)
    if validate_indices and (places[1:] <= places[:-1]).any():
        ctx.undefined("indices are repeated or out of order")

    def write(values: Array, filler: Array) -> Array:
        result = np.full(math.prod(new), filler, filler.dtype)
        result[places] = values
        return result.reshape(new)

    # Which of two values for one place wins is not defined.
    contested = np.bincount(places, minlength=math.prod(new)).reshape(new) > 1
    return Interval.combine(write, entries, scalar(default)).undetermined_where(
        contested & bool(entries.shape)
    )
