"""StableHLO's operators that move data. Irregular layouts become gathers by constant indices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from circlecheck.oracle.dialects.circle import hlo_geometry as geometry
from circlecheck.oracle.dialects.circle.hlo_geometry import Slices, Spread, without
from circlecheck.oracle.dialects.circle.stablehlo_movement import pad_spreads
from circlecheck.oracle.formats.circle_to_onnx.channels_first import requantized
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, Value, lowering
from circlecheck.oracle.ir import Array, DType, Node, Tensor


@lowering("STABLEHLO_RESHAPE")
def reshape(b: Emitter, node: Node, x: Tensor) -> str:
    return b.reshape(x, b.shape(node.outputs[0]))


@lowering("STABLEHLO_TRANSPOSE")
def transpose(b: Emitter, node: Node, x: Tensor) -> str:
    return permuted(b, x, node.options["permutation"])


def permuted(b: Emitter, x: Value, order: Sequence[int]) -> str:
    return b.read(x) if list(order) == sorted(order) else b.transpose(x, [int(axis) for axis in order])


@lowering("STABLEHLO_BROADCAST_IN_DIM")
def broadcast_in_dim(b: Emitter, node: Node, x: Tensor) -> str:
    shape, axes = b.shape(node.outputs[0]), node.options["broadcast_dimensions"]
    value = (
        b.read(x)
        if list(axes) == sorted(axes)
        else requantized(b, b.transpose(x, np.argsort(axes).tolist()), x)
    )
    if new_axes := without(range(len(shape)), axes):
        value = requantized(b, b.op("Unsqueeze", value, b.ints(new_axes)), x)
    return b.op("Expand", value, b.ints(shape))


@lowering("STABLEHLO_CONCATENATE")
def concatenate(b: Emitter, node: Node, *inputs: Tensor) -> str:
    return b.op("Concat", *inputs, axis=node.options["dimension"])


@lowering("STABLEHLO_SLICE")
def slice_(b: Emitter, node: Node, x: Tensor) -> str:
    starts, limits, strides = (node.options[name] for name in ("start_indices", "limit_indices", "strides"))
    if not starts:
        return b.read(x)
    return b.op("Slice", x, *map(b.ints, (starts, limits, range(len(starts)), strides)))


def take_padded(b: Emitter, x: Value, fill: str, shape: Sequence[int], sources: Sequence[Array]) -> str:
    """Gather along every axis; the index past the end reads ``fill``. A matrix of indices gives two axes."""
    reach = [int(np.any(index == size)) for index, size in zip(sources, shape, strict=True)]
    value = b.op("Pad", x, b.ints([0] * len(shape) + reach), fill) if any(reach) else b.read(x)
    for axis in reversed(range(len(shape))):
        if not np.array_equal(sources[axis], np.arange(shape[axis] + reach[axis])):
            value = b.op("Gather", value, b.ints(sources[axis]), axis=axis)
    return value


def scalar(b: Emitter, x: Tensor) -> str:
    return b.read(x) if x.shape == () else b.reshape(x, [])


@lowering("STABLEHLO_PAD")
def pad(b: Emitter, node: Node, x: Tensor, value: Tensor) -> str:
    spreads = pad_spreads(node)
    if spreads and all(each.step == 1 and min(each.low, each.high) >= 0 for each in spreads):
        ends = [each.low for each in spreads] + [each.high for each in spreads]
        return b.op("Pad", x, b.ints(ends), scalar(b, value))
    return take_padded(b, x, scalar(b, value), b.shape(x), list(map(Spread.sources, spreads, b.shape(x))))


@lowering("STABLEHLO_IOTA")
def iota(b: Emitter, node: Node) -> str:
    shape, axis = b.shape(node.outputs[0]), node.options["iota_dimension"]
    count = b.cast(b.op("Range", *map(b.ints, (0, shape[axis], 1))), b.dtype(node.outputs[0]))
    return b.op("Expand", b.reshape(count, [shape[axis]] + [1] * (len(shape) - axis - 1)), b.ints(shape))


def _clamped(b: Emitter, starts: str, highest: Sequence[int] | Array) -> str:
    return b.op("Min", b.op("Max", starts, b.ints(0)), b.ints(highest))


def _block_start(b: Emitter, x: Tensor, sizes: Sequence[int], starts: Sequence[Tensor]) -> str:
    vector = b.op("Concat", *[b.reshape(b.cast(start, DType.INT64), [1]) for start in starts], axis=0)
    return _clamped(b, vector, np.subtract(b.shape(x), sizes))


@lowering("STABLEHLO_DYNAMIC_SLICE")
def dynamic_slice(b: Emitter, node: Node, x: Tensor, *starts: Tensor) -> str:
    if not starts:
        return b.read(x)
    start = _block_start(b, x, node.options["slice_sizes"], starts)
    return b.op("Slice", x, start, b.op("Add", start, b.ints(node.options["slice_sizes"])))


@lowering("STABLEHLO_DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(b: Emitter, node: Node, x: Tensor, update: Tensor, *starts: Tensor) -> str:
    if not starts:
        return b.read(update)
    sizes = b.shape(update)
    positions = b.ints(geometry.coordinates(sizes).reshape(*sizes, len(sizes)))
    return b.op("ScatterND", x, b.op("Add", positions, _block_start(b, x, sizes, starts)), update)


def slice_starts(b: Emitter, layout: Slices, indices: Tensor, rank: int) -> str:
    """``[slices, 1, rank]``: where each slice begins in the operand."""
    shape, axis, entries = b.shape(indices), layout.vector_axis, len(layout.index_map)
    vectors = b.cast(indices, DType.INT64)
    if axis < len(shape):
        vectors = permuted(b, vectors, [*without(range(len(shape)), [axis]), axis])
    vectors = b.reshape(vectors, [math.prod(without(shape, [axis])), 1, entries])
    # An axis that no entry indexes starts at the zero appended here.
    columns = [layout.index_map.index(each) if each in layout.index_map else entries for each in range(rank)]
    return b.op("Gather", b.op("Pad", vectors, b.ints([0] * 5 + [1])), b.ints(columns), axis=2)


@lowering("STABLEHLO_GATHER")
def gather(b: Emitter, node: Node, x: Tensor, indices: Tensor) -> str:
    layout, sizes, result = (
        Slices.of_gather(node.options),
        node.options["slice_sizes"],
        b.shape(node.outputs[0]),
    )
    if not sizes:
        return b.op("Expand", x, b.ints(result))
    starts = _clamped(b, slice_starts(b, layout, indices, len(sizes)), np.subtract(b.shape(x), sizes))
    taken = b.op("GatherND", x, b.op("Add", starts, b.ints(geometry.coordinates(sizes))))
    order = layout.order(len(result))
    return permuted(b, b.reshape(taken, [result[axis] for axis in order]), np.argsort(order).tolist())
