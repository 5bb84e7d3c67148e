"""Operators that read or write at indices. An index out of range has no defined result."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Array, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import scatter
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.movement import mover, ranked, scalar, single, trusted, unknown, vector
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import BOOLS, REALS, dims, operand, require, same


def gather_axes(node: Node, params_rank: int, indices_rank: int) -> tuple[int, int]:
    """A GATHER's axis and batch_dims, both counted from the front."""
    axis, batch = shapes.normalize_axis(node.options["axis"], params_rank), node.options["batch_dims"]
    batch += indices_rank * (batch < 0)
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
    before, size, after = params.shape[:axis], params.shape[axis], params.shape[axis + 1 :]
    shape = (*before, *indices.shape[batch:], *after)
    index, doubtful = trusted(ctx, indices, size)
    if not size and index.size:
        return unknown(ctx, shape)
    if batch:
        batches = math.prod(before[:batch])
        flat = (batches, math.prod(before[batch:]), size, math.prod(after))
        picks = (
            np.arange(batches)[:, None],
            slice(None),
            index.reshape(batches, math.prod(index.shape[batch:])),
        )
        result = params.map(lambda array: array.reshape(flat)[picks].swapaxes(1, 2).reshape(shape))
    else:
        result = params[(slice(None),) * axis + (index, ...)]
    if doubtful is None:
        return result
    spread = (slice(None),) * batch + (None,) * (axis - batch) + (...,) + (None,) * len(after)
    return result.undetermined_where(doubtful[spread])


def _flat_places(ctx: Context, indices: Interval, sizes: tuple[int, ...]) -> tuple[Array, Array | None]:
    """Rows of coordinates as places in a flattened array of ``sizes``, and the doubtful ones, if any."""
    index, doubtful = trusted(ctx, indices, np.array(sizes, np.int64))
    strides = np.array([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], np.intp)
    return np.asarray(index @ strides), None if doubtful is None else np.asarray(doubtful.any(-1))


def _gathered_nd(node: Node) -> Shape:
    params, (*places, depth) = dims(node), ranked(node, 1, 1)
    if depth is None:
        return None
    require(depth <= len(params), f"indices have {depth} coordinates, but params has rank {len(params)}")
    return (*places, *params[depth:])


@mover("GATHER_ND", "params indices", "GatherNdOptions", shape=_gathered_nd, integers="indices")
def gather_nd(ctx: Context, params: Interval, indices: Interval) -> Interval:
    sizes, rest = params.shape[: indices.shape[-1]], params.shape[indices.shape[-1] :]
    places, doubtful = _flat_places(ctx, indices, sizes)
    if 0 in sizes and places.size:
        return unknown(ctx, (*places.shape, *rest))
    result = params.map(lambda array: array.reshape((math.prod(sizes), *rest))[places, ...])
    return result if doubtful is None else result.undetermined_where(doubtful[(..., *[None] * len(rest))])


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
    new = tuple(shape.value.tolist())
    sizes, rest = new[: indices.shape[-1]], new[indices.shape[-1] :]
    places, doubtful = _flat_places(ctx, indices, sizes)
    if doubtful is not None:
        return unknown(ctx, new)
    rows = updates.map(lambda array: array.reshape((places.size, *rest)))
    return scatter.summed(ctx, rows, places.ravel(), math.prod(sizes)).map(lambda array: array.reshape(new))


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
    ctx: Context, indices: Interval, shape: Interval, entries: Interval, default: Interval
) -> Interval:
    new = tuple(shape.value.tolist())
    rows = indices if len(indices.shape) == 2 else indices.map(lambda array: array.reshape(-1, 1))
    places, doubtful = _flat_places(ctx, rows, new)
    if doubtful is not None:
        return unknown(ctx, new)
    if ctx["validate_indices"] and (places[1:] <= places[:-1]).any():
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
