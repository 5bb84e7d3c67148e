"""Operators that read or write at indices. A negative index counts from the end, in every version."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.ir import Array, Dims, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import refitting
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import ranked, with_dim
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import UnknownRank, dims, operand, optional, require
from circlecheck.oracle.ops.traits import Contents, Range, Shapes, declare
from circlecheck.oracle.semantics import indexing, scattering

_REDUCTION = {"reduction": Choice("none", "add", "mul", "max", "min", "mean")}


def _from_front(indices: Interval, sizes: Any) -> Interval:
    """Indices that count from the front. One that may have either sign may be any."""
    wide = indices.map(lambda array: array.astype(np.int64))
    if not np.count_nonzero(wide.lower < 0):
        return wide
    moved = wide.map(lambda array: np.where(array < 0, array + sizes, array))
    if wide.exact:
        return moved
    either = (wide.lower < 0) & (wide.upper >= 0)
    lower = np.where(either, np.minimum(moved.lower, 0), moved.lower)
    return Interval(moved.value, lower, np.where(either, np.maximum(wide.upper, sizes - 1), moved.upper))


def _gathered(node: Node) -> Shape:
    data = ranked(node, 0, 1)
    axis = shapes.normalize_axis(node.options["axis"], len(data))
    return *data[:axis], *dims(node, 1), *data[axis + 1 :]


@onnx_op("Gather", shape=_gathered, integers="indices")
def gather(ctx: Context, data: Interval, indices: Interval, *, axis: int) -> Interval:
    index = _from_front(indices, data.shape[axis])
    return indexing.gather(data, index, axis % len(data.shape), 0, ctx.dtype, ctx.undefined)


def _element_indices(node: Node) -> Dims:
    """The shape of indices that each name one element."""
    data = ranked(node, 0, 1)
    indices, axis = dims(node, 1, len(data)), shapes.normalize_axis(node.options["axis"], len(data))
    for other, (size, count) in enumerate(zip(data, indices, strict=True)):
        fits = other == axis or size is None or count is None or count <= size
        require(fits, f"indices exceed the data along axis {other}")
    return indices


def _element_places(ctx: Context, data: Interval, indices: Interval, axis: int) -> tuple[Array, Array | None]:
    """Where in the flattened data each index points, and which of them are doubtful, if any."""
    size = data.shape[axis]
    index, doubtful = indexing.trusted(_from_front(indices, size), size, ctx.undefined)
    coordinates = list(np.indices(indices.shape, sparse=True))
    coordinates[axis] = index
    places = sum(each * math.prod(data.shape[at + 1 :]) for at, each in enumerate(coordinates))
    return np.asarray(places), doubtful


@onnx_op("GatherElements", shape=_element_indices, integers="indices")
def gather_elements(ctx: Context, data: Interval, indices: Interval, *, axis: int) -> Interval:
    places, doubtful = _element_places(ctx, data, indices, axis)
    if places.size and not data.value.size:
        return Interval.anything(places.shape, ctx.dtype)
    result = data.map(lambda array: array.ravel()[places])
    return result if doubtful is None else result.undetermined_where(doubtful)


def _slices(node: Node) -> Dims:
    """The shape of the slices that rows of coordinates name."""
    data, indices, batch = ranked(node, 0, 1), ranked(node, 1, 1), node.options.get("batch_dims", 0)
    require(0 <= batch < min(len(data), len(indices)), f"batch_dims {batch} is out of range")
    if indices[-1] is None:
        raise UnknownRank
    require(batch + indices[-1] <= len(data), f"the data has too few axes for {indices[-1]} coordinates")
    shapes.merge(data[:batch], indices[:batch])
    return *indices[:-1], *data[batch + indices[-1] :]


@onnx_op("GatherND", shape=_slices, integers="indices")
def gather_nd(ctx: Context, data: Interval, indices: Interval, *, batch_dims: int = 0) -> Interval:
    sizes = np.array(data.shape[batch_dims : batch_dims + indices.shape[-1]], np.int64)
    rows = _from_front(indices, sizes)
    if batch_dims:
        batch = np.moveaxis(np.indices(indices.shape[:-1])[:batch_dims], 0, -1)
        rows = rows.map(lambda array: np.concatenate([batch, array], -1))
    return indexing.gather_nd(data, rows, ctx.dtype, ctx.undefined)


def _scattered(updates_of: Callable[[Node], Dims]) -> Callable[[Node], Shape]:
    def rule(node: Node) -> Shape:
        with contextlib.suppress(UnknownRank):
            shapes.merge(updates_of(node), operand(node, 2).shape)
        return operand(node, 0).shape

    return rule


def _scatter(
    ctx: Context, data: Interval, updates: Interval, places: Array, axes: int, reduction: str
) -> Interval:
    """Write at places in the first ``axes`` axes of the data, flattened."""
    rest = data.shape[axes:]
    rows = data.map(lambda array: array.reshape(math.prod(data.shape[:axes]), *rest))
    new = updates.map(lambda array: array.reshape(places.size, *rest))
    result = scattering.scatter(rows, places.ravel(), new, reduction, ctx.dtype, ctx.precision, ctx.undefined)
    return result.map(lambda array: array.reshape(data.shape))


@onnx_op("Scatter", shape=_scattered(_element_indices), integers="indices")
@onnx_op("ScatterElements", shape=_scattered(_element_indices), integers="indices", options=_REDUCTION)
def scatter_elements(
    ctx: Context, data: Interval, indices: Interval, updates: Interval, *, axis: int, reduction: str = "none"
) -> Interval:
    places, doubtful = _element_places(ctx, data, indices, axis)
    if doubtful is not None:
        return Interval.anything(data.shape, ctx.dtype)
    return _scatter(ctx, data, updates, places, len(data.shape), reduction)


@onnx_op("ScatterND", shape=_scattered(_slices), integers="indices", options=_REDUCTION)
def scatter_nd(
    ctx: Context, data: Interval, indices: Interval, updates: Interval, *, reduction: str = "none"
) -> Interval:
    sizes = data.shape[: indices.shape[-1]]
    places, doubtful = indexing.flat_places(
        _from_front(indices, np.array(sizes, np.int64)), sizes, ctx.undefined
    )
    if doubtful is not None:
        return Interval.anything(data.shape, ctx.dtype)
    return _scatter(ctx, data, updates, places, len(sizes), reduction)


def _cache_shape(node: Node) -> Shape:
    cache = ranked(node, 0, 2)
    update, axis = dims(node, 1, len(cache)), shapes.normalize_axis(node.options["axis"], len(cache))
    require(axis, "axis must not be that of the batch")
    require(cache[axis] is None or (update[axis] or 0) <= (cache[axis] or 0), "the update exceeds the cache")
    if optional(node, 2):
        shapes.merge(dims(node, 2, 1), cache[:1])
    return shapes.merge(cache, with_dim(update, axis, None))


@onnx_op(
    "TensorScatter",
    shape=_cache_shape,
    integers="write_indices",
    options={"mode": Choice("linear", "circular")},
)
def tensor_scatter(
    ctx: Context, cache: Interval, update: Interval, starts: Interval | None, *, axis: int, mode: str
) -> Interval:
    batch, size = cache.shape[0], cache.shape[axis]
    starts = starts or Interval(np.zeros(batch, np.int64))
    positions = starts.value[:, None] + np.arange(update.shape[axis])
    if mode == "circular":
        positions %= max(size, 1)
    index, doubtful = indexing.trusted(Interval(positions), size, ctx.undefined)
    if doubtful is not None or not starts.is_point():
        return Interval.anything(cache.shape, ctx.dtype)

    def written(old: Array, new: Array) -> Array:
        result = old.copy()
        np.moveaxis(result, axis, 1)[np.arange(batch)[:, None], index] = np.moveaxis(new, axis, 1)
        return result

    return Interval.combine(written, cache, update)


def _reversed_shape(node: Node) -> Shape:
    batch, time = node.options["batch_axis"], node.options["time_axis"]
    require({batch, time} == {0, 1}, "batch_axis and time_axis must be 0 and 1, in either order")
    old = ranked(node, 0, 2)
    shapes.merge_dim(old[batch], dims(node, 1, 1)[0], "the batch and the number of lengths")
    return old


@onnx_op("ReverseSequence", shape=_reversed_shape, integers="sequence_lens")
def reverse_sequence(ctx: Context, x: Interval, lengths: Interval, *, time_axis: int) -> Interval:
    rows = x.map(lambda array: array.swapaxes(1, time_axis))
    batch, steps = rows.shape[:2]
    length, doubtful = indexing.trusted(lengths, steps + 1, ctx.undefined)
    time, last = np.arange(steps), length[:, None] - 1
    result = rows[np.arange(batch)[:, None], np.where(time <= last, last - time, time)]
    if doubtful is not None:
        result = result.undetermined_where(doubtful.reshape(batch, *[1] * (len(x.shape) - 1)))
    return result.map(lambda array: array.swapaxes(1, time_axis))


def _along_axis(node: Node, data: Any, indices: Any) -> Any:
    return data[node.options["axis"]]


def _of_coordinates(node: Node, data: Any, indices: Any) -> Any:
    batch = node.options.get("batch_dims", 0)
    return data[batch : batch + indices[-1]]


def _index_traits(sizes_of: Callable[[Node, Any, Any], Any]) -> dict[str, Any]:
    """The traits that keep the second operand within the sizes that it indexes."""

    def refit(node: Node, old: Shapes, new: Shapes) -> Contents:
        sizes = np.array(sizes_of(node, new[0], new[1]))
        return {1: refitting.contents(node, 1).clip(-sizes, sizes - 1)}

    def domain(node: Node) -> dict[int, Range]:
        try:
            return {1: Range(0, int(np.min(sizes_of(node, dims(node), operand(node, 1).shape))) - 1)}
        except (UnknownRank, TypeError, ValueError):
            # The sizes are not known.
            return {1: Range(0, 0)}

    return {"index_operand": "indices", "refit": refit, "domain": domain}


def _refit_lengths(node: Node, old: Shapes, new: Shapes) -> Contents:
    return {1: np.minimum(refitting.contents(node, 1), new[0][node.options["time_axis"]])}


declare(
    "onnx.Gather onnx.GatherElements onnx.Scatter onnx.ScatterElements",
    axis_options=("axis",),
    **_index_traits(_along_axis),
)
declare("onnx.GatherND onnx.ScatterND", **_index_traits(_of_coordinates))
declare(
    "onnx.Gather onnx.GatherElements onnx.GatherND onnx.TensorScatter onnx.ReverseSequence", keeps_range=True
)
declare("onnx.Gather", mainstream=True)
declare("onnx.GatherND", flag_options=("batch_dims",))
declare("onnx.Scatter onnx.ScatterElements", kernel_group="onnx.ScatterElements")
declare("onnx.TensorScatter", index_operand="write_indices", axis_options=("axis",))
declare("onnx.ReverseSequence", index_operand="sequence_lens", refit=_refit_lengths)
