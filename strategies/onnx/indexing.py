"""Operators that read or write at indices."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.strategies import layouts, shapes
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.onnx.operands import has_attribute
from circlecheck.strategies.onnx.structure import (
    MOVED_KINDS,
    from_either_end,
    index_type,
    options_of,
    signed,
)
from circlecheck.strategies.recipes import generator

#: The opset from which each reduction exists.
_REDUCTIONS = {"add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}


def _places(d: Draft, max_rank: int, elements_each: int) -> Static:
    """The shape of a set of indices, each of which stands for some elements of the result."""
    if d.scale.is_deployed and max_rank >= 1:
        return (d.width(9, elements_each, d.scale.elements),)
    most = max(1, min(64, 2 * d.scale.elements // max(1, elements_each)))
    return () if max_rank < 1 or d.source.chance(0.2) else d.shape(1, min(max_rank, 3), elements=most)


def _below(d: Draft, shape: Static, sizes: Array | int) -> Array:
    return np.asarray(d.source.rng().random(shape) * sizes).astype(np.int64)


@generator("onnx.Gather", kinds=MOVED_KINDS, weight=2)
def gather(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    data = d.operand(kind, ranks=(1, 7), empty=d.source.chance(0.3), constant=0.15)
    dims = d.shape_of(data)
    axis = d.source.integer(0, len(dims) - 1)
    places = _places(d, shapes.MAX_RANK + 1 - len(dims), math.prod(dims) // max(1, dims[axis]))
    indices = from_either_end(d, _below(d, places, dims[axis]), dims[axis], index_type(d))
    d.emit(op, data, indices, axis=signed(d, axis, len(dims)))


def _element_shape(d: Draft, dims: Static, axis: int, most: int) -> Static:
    """Indices may be fewer than the data along any axis, and up to ``most`` along their own."""
    is_smaller = d.source.chance(0.4)
    shape = [d.source.integer(1, size) if is_smaller and d.source.chance(0.6) else size for size in dims]
    shape[axis] = d.source.choice((dims[axis], d.dim(1, most)))
    return tuple(shape)


@generator("onnx.GatherElements", kinds=MOVED_KINDS, weight=0.5)
def gather_elements(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    data = d.operand(kind, ranks=(1, 6), empty=False)
    dims = d.shape_of(data)
    axis = d.source.integer(0, len(dims) - 1)
    indices = _below(d, _element_shape(d, dims, axis, dims[axis] + 3), dims[axis])
    d.emit(op, data, from_either_end(d, indices, dims[axis], index_type(d)), axis=signed(d, axis, len(dims)))


@generator("onnx.GatherND", kinds=MOVED_KINDS, weight=0.5)
def gather_nd(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    data = d.operand(kind, ranks=(1, 6), empty=False, constant=0.05)
    dims = d.shape_of(data)
    batch = (
        d.source.integer(0, len(dims) - 1)
        if has_attribute(d, op, "batch_dims") and d.source.chance(0.6)
        else 0
    )
    end = d.source.integer(batch + 1, len(dims))
    sizes = np.array(dims[batch:end])
    places = _places(
        d, min(6 - batch, 7 - len(dims) + len(sizes)), math.prod(dims) // math.prod(dims[batch:end])
    )
    indices = from_either_end(d, _below(d, (*dims[:batch], *places, len(sizes)), sizes), sizes)
    d.emit(op, data, indices, **options_of(d, op, batch_dims=batch))


def _reduction(d: Draft, kind: Kind) -> str:
    known = [name for name, since in _REDUCTIONS.items() if since <= (d.opset or 0)]
    return (
        d.source.choice(known) if known and kind.dtype is not DType.BOOL and d.source.chance(0.65) else "none"
    )


@generator("onnx.Scatter", kinds=MOVED_KINDS, weight=0.15)
@generator("onnx.ScatterElements", kinds=MOVED_KINDS, weight=0.6)
def scatter_elements(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    data = d.operand(kind, ranks=(1, 5), empty=False, constant=0.1)
    dims, reduction = d.shape_of(data), _reduction(d, kind)
    axis = d.source.integer(0, len(dims) - 1)
    size = dims[axis]
    shape = _element_shape(d, dims, axis, size if reduction == "none" else size + 3)
    if reduction == "none":
        # No element may be named twice.
        orders = d.source.rng().random((*shape[:axis], size, *shape[axis + 1 :])).argsort(axis)
        places = orders.take(range(shape[axis]), axis)
    else:
        places = _below(d, shape, size)
    indices, updates = from_either_end(d, places, size, index_type(d)), layouts.sibling(d, kind, data, shape)
    d.emit(
        op, data, indices, updates, **options_of(d, op, axis=signed(d, axis, len(dims)), reduction=reduction)
    )


@generator("onnx.ScatterND", kinds=MOVED_KINDS, weight=0.6)
def scatter_nd(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    data = d.operand(kind, ranks=(1, 5), empty=False, constant=0.1)
    dims, reduction = d.shape_of(data), _reduction(d, kind)
    depth = d.source.integer(1, len(dims))
    count, shape = math.prod(dims[:depth]), _places(d, 3, math.prod(dims[depth:]))
    if reduction == "none":
        shape = shape if math.prod(shape) <= count else (d.source.integer(1, count),)
        places = d.source.rng().permutation(count)[: math.prod(shape)].reshape(shape)
    else:
        places = _below(d, shape, count)
    rows = np.stack(np.unravel_index(places, dims[:depth]), -1)
    indices, updates = (
        from_either_end(d, rows, dims[:depth]),
        layouts.sibling(d, kind, data, shape + dims[depth:]),
    )
    d.emit(op, data, indices, updates, **options_of(d, op, reduction=reduction))


@generator("onnx.TensorScatter", kinds=MOVED_KINDS, weight=0.25)
def tensor_scatter(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    cache = d.operand(kind, ranks=(2, 5), empty=False)
    dims, mode = d.shape_of(cache), d.source.choice(("linear", "circular"))
    axis = max(1, len(dims) - 2) if d.source.chance(0.5) else d.source.integer(1, len(dims) - 1)
    length = d.source.choice((1, d.source.integer(1, dims[axis])))
    update = layouts.sibling(d, kind, cache, (*dims[:axis], length, *dims[axis + 1 :]), 0.1)
    room = dims[axis] - length + 1 if mode == "linear" else 2 * dims[axis]
    starts = [layouts.indices(d, dims[:1], room, DType.INT64)] if d.source.chance(0.85) else []
    d.emit(op, cache, update, *starts, axis=signed(d, axis, len(dims)), mode=mode)


@generator("onnx.ReverseSequence", kinds=MOVED_KINDS, weight=0.3)
def reverse_sequence(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, ranks=(2, 5), empty=False)
    dims, time = d.shape_of(x), d.source.integer(0, 1)
    least = 0 if d.source.chance(0.15) else 1
    lengths = d.source.rng().integers(least, dims[time] + 1, dims[1 - time])
    d.emit(op, x, layouts.given(d, lengths, DType.INT64), time_axis=time, batch_axis=1 - time)
