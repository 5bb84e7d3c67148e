"""StableHLO's operators that move data."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle import hlo_geometry as geometry
from circlecheck.oracle.dialects.circle.hlo_geometry import Slices, Spread, distinct_axes, per_axis, without
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Dims, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, integers
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import Op, define
from circlecheck.oracle.ops.rules import INTEGERS, UnknownRank, agreed, declared, dims, operand, require, same


def _movement(
    name: str, operands: str, shape: Any, table: str | None = None, dtype: Any = None, **options: Any
) -> Op:
    return define(
        f"STABLEHLO_{name}",
        operands,
        dtype=dtype or same(),
        shape=shape,
        table=table and f"Stablehlo{table}Options",
        options=options,
        quantized="moves",
    )


def _declared_dims(node: Node) -> Dims:
    if node.outputs[0].shape is None:
        raise UnknownRank
    return node.outputs[0].shape


def _static_result(ctx: Context) -> tuple[int, ...]:
    if not shapes.is_static(ctx.shape):
        raise NotEvaluable("its result must be declared with a static shape")
    return ctx.shape


def _reshaped(node: Node) -> Shape:
    result = _declared_dims(node)
    if (shape := operand(node, 0).shape) is not None:
        shapes.merge_dim(shapes.element_count(shape), shapes.element_count(result), "the element counts")
    return result


@_movement("RESHAPE", "x", _reshaped)
def reshape(ctx: Context, x: Interval) -> Interval:
    shape = _static_result(ctx)
    return x.map(lambda array: array.reshape(shape))


def _broadcast_shape(node: Node) -> Shape:
    result = list(_declared_dims(node))
    if (shape := operand(node, 0).shape) is not None:
        axes = per_axis(node.options, "broadcast_dimensions", len(shape))
        for dim, axis in zip(shape, distinct_axes(axes, len(result), "broadcast_dimensions"), strict=True):
            if dim != 1:
                result[axis] = shapes.merge_dim(dim, result[axis])
    return tuple(result)


@_movement("BROADCAST_IN_DIM", "x", _broadcast_shape, "BroadcastInDim", broadcast_dimensions=())
def broadcast_in_dim(ctx: Context, x: Interval, *, broadcast_dimensions: tuple[int, ...]) -> Interval:
    shape, axes = _static_result(ctx), broadcast_dimensions
    new_axes = without(range(len(shape)), axes)
    order = np.argsort(axes).tolist()
    return x.map(lambda array: np.broadcast_to(np.expand_dims(array.transpose(order), new_axes), shape))


def _transposed(node: Node) -> Shape:
    order = node.options["permutation"]
    shape = dims(node, rank=len(order))
    return tuple(shape[axis] for axis in distinct_axes(order, len(shape), "permutation"))


@_movement("TRANSPOSE", "x", _transposed, "Transpose", permutation=())
def transpose(ctx: Context, x: Interval, *, permutation: tuple[int, ...]) -> Interval:
    return x.map(lambda array: array.transpose(permutation))


def _concatenated(node: Node) -> Shape:
    require(node.inputs, "needs at least one operand")
    rank = len(dims(node))
    (axis,) = distinct_axes([node.options["dimension"]], rank, "dimension")
    parts = [dims(node, index, rank) for index in range(len(node.inputs))]
    common = functools.reduce(shapes.merge, [without(part, [axis]) for part in parts])  # type: ignore[arg-type]
    lengths: list[Any] = [part[axis] for part in parts]
    return (*common[:axis], None if None in lengths else sum(lengths), *common[axis:])


@_movement("CONCATENATE", "inputs*", _concatenated, "Concatenate", dimension=0)
def concatenate(ctx: Context, *inputs: Interval, dimension: int) -> Interval:
    return Interval.combine(lambda *arrays: np.concatenate(arrays, dimension), *inputs)


def _ranges(node: Node) -> list[range]:
    rank = len(node.options["start_indices"])
    starts, limits, strides = (
        per_axis(node.options, name, rank) for name in ("start_indices", "limit_indices", "strides")
    )
    require(all(stride > 0 for stride in strides), "strides must be positive")
    return list(map(range, starts, limits, strides))


def _sliced(node: Node) -> Shape:
    ranges = _ranges(node)
    for part, dim in zip(ranges, dims(node, rank=len(ranges)), strict=True):
        require(
            0 <= part.start <= part.stop and (dim is None or part.stop <= dim),
            f"cannot take {part.start} to {part.stop} from a dimension of {dim}",
        )
    return tuple(map(len, ranges))


@_movement("SLICE", "x", _sliced, "Slice", start_indices=(), limit_indices=(), strides=())
def slice_(ctx: Context, x: Interval) -> Interval:
    return x[tuple(slice(part.start, part.stop, part.step) for part in _ranges(ctx.node))]


def pad_spreads(node: Node) -> list[Spread]:
    rank = len(node.options["edge_padding_low"])
    low, high, interior = (
        per_axis(node.options, name, rank)
        for name in ("edge_padding_low", "edge_padding_high", "interior_padding")
    )
    require(all(gap >= 0 for gap in interior), "interior_padding must not be negative")
    return list(map(Spread, low, high, [gap + 1 for gap in interior]))


def _padded(node: Node) -> Shape:
    count = shapes.element_count(operand(node, 1).shape or ())
    require(count in (1, None), "padding_value must have one element")
    spreads = pad_spreads(node)
    return tuple(map(Spread.size, spreads, dims(node, rank=len(spreads))))


@_movement(
    "PAD", "x padding_value", _padded, "Pad", edge_padding_low=(), edge_padding_high=(), interior_padding=()
)
def pad(ctx: Context, x: Interval, value: Interval) -> Interval:
    sources = list(map(Spread.sources, pad_spreads(ctx.node), x.shape))
    return Interval.combine(lambda array, fill: geometry.take_padded(array, fill.item(), sources), x, value)


def _counted(node: Node) -> Shape:
    distinct_axes([node.options["iota_dimension"]], len(_declared_dims(node)), "iota_dimension")
    return node.outputs[0].shape


@_movement("IOTA", "", _counted, "Iota", declared, iota_dimension=0)
def iota(ctx: Context, *, iota_dimension: int) -> Interval:
    shape, axis = _static_result(ctx), iota_dimension
    count = np.broadcast_to(np.expand_dims(np.arange(shape[axis]), without(range(len(shape)), [axis])), shape)
    if ctx.dtype.is_float:
        return arithmetic.rounded_once(Interval(count.astype(np.float64)), ctx.precision)
    if not ctx.dtype.is_integer:
        raise NotEvaluable(f"it cannot count in {ctx.dtype}")
    return Interval(count.astype(ctx.dtype.numpy)).undetermined_where(count > ctx.dtype.max)


def _before_indices(count: int) -> Any:
    def rule(node: Node) -> DType:
        agreed(node, range(count, len(node.inputs)), INTEGERS)
        return agreed(node, range(count))

    return rule


def _check_block(node: Node, first_index: int, sizes: Dims) -> None:
    require(len(node.inputs) - first_index == len(sizes), f"needs {len(sizes)} start indices")
    for index in range(first_index, len(node.inputs)):
        dims(node, index, rank=0)
    check_fit(sizes, dims(node, rank=len(sizes)))


def check_fit(sizes: Dims, shape: Dims) -> None:
    require(
        all(size is None or dim is None or 0 <= size <= dim for size, dim in zip(sizes, shape, strict=True)),
        f"a slice of shape {shapes.format_shape(sizes)} does not fit in {shapes.format_shape(shape)}",
    )


def _block(x: Interval, sizes: Sequence[int], starts: Sequence[Interval]) -> tuple[tuple[slice, ...], bool]:
    """The block at start indices that are clamped until it fits, and whether it may lie elsewhere too."""
    block, uncertain = [], False
    for dim, size, start in zip(x.shape, sizes, starts, strict=True):
        at, low, high = (
            min(max(each.item(), 0), dim - size) for each in (start.value, start.lower, start.upper)
        )
        block.append(slice(at, at + size))
        uncertain = uncertain or low != high
    return tuple(block), uncertain


def _dynamically_sliced(node: Node) -> Shape:
    _check_block(node, 1, node.options["slice_sizes"])
    return tuple(node.options["slice_sizes"])


@_movement(
    "DYNAMIC_SLICE",
    "x start_indices*",
    _dynamically_sliced,
    "DynamicSlice",
    _before_indices(1),
    slice_sizes=(),
)
def dynamic_slice(ctx: Context, x: Interval, *starts: Interval, slice_sizes: tuple[int, ...]) -> Interval:
    block, uncertain = _block(x, slice_sizes, starts)
    return x[block].undetermined_where(uncertain)


def _updated(node: Node) -> Shape:
    _check_block(node, 2, dims(node, 1, rank=len(node.inputs) - 2))
    return dims(node)


@_movement("DYNAMIC_UPDATE_SLICE", "x update start_indices*", _updated, dtype=_before_indices(2))
def dynamic_update_slice(ctx: Context, x: Interval, update: Interval, *starts: Interval) -> Interval:
    block, uncertain = _block(x, update.shape, starts)

    def put(array: Array, part: Array) -> Array:
        array = array.copy()
        array[block] = part
        return array

    return Interval.combine(put, x, update).undetermined_where(uncertain)


def _gathered(node: Node) -> Shape:
    layout, sizes = Slices.of_gather(node.options), node.options["slice_sizes"]
    check_fit(sizes, dims(node, rank=len(sizes)))
    batch = layout.batch(len(sizes), dims(node, 1))
    require(all(sizes[axis] <= 1 for axis in layout.dropped_axes), "a collapsed dimension has a size above 1")
    return layout.arrange(batch, without(sizes, layout.dropped_axes))


def check_sorted(ctx: Context, starts: Array, layout: Slices) -> bool:
    """Whether ``indices_are_sorted`` is a false promise, which leaves the result undefined."""
    if not ctx["indices_are_sorted"]:
        return False
    vectors = starts[:, list(layout.index_map)].tolist()
    if broken := vectors != sorted(vectors):
        ctx.undefined("indices_are_sorted is set, but they are not")
    return bool(broken)


@_movement(
    "GATHER",
    "x start_indices",
    _gathered,
    "Gather",
    _before_indices(1),
    offset_dims=(),
    collapsed_slice_dims=(),
    start_index_map=(),
    index_vector_dim=0,
    slice_sizes=(),
    indices_are_sorted=False,
)
def gather(ctx: Context, x: Interval, indices: Interval, *, slice_sizes: tuple[int, ...]) -> Interval:
    layout, sizes, shape = Slices.of_gather(ctx.node.options), slice_sizes, ctx.shape
    if math.prod(shape) == 0:
        return x.map(lambda array: np.zeros(shape, array.dtype))
    if 0 in sizes:
        raise NotEvaluable("a collapsed dimension of size 0 leaves no element to read")
    starts, order = layout.starts(indices.value), layout.order(len(shape))
    clamped = np.clip(starts, 0, np.array(x.shape, np.int64) - np.array(sizes, np.int64))
    strides = geometry.strides_of(x.shape)
    flat = (clamped @ strides)[:, None] + geometry.coordinates(sizes) @ strides

    def arrange(array: Array) -> Array:
        return array.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())

    result = x.map(lambda array: arrange(array.ravel()[flat]))
    if not indices.exact:
        unsure = layout.starts(integers.inexact(indices)).any(1, keepdims=True)
        result = result.undetermined_where(arrange(np.broadcast_to(unsure, flat.shape)))
    return result.undetermined_where(check_sorted(ctx, starts, layout))
