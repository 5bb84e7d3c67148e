"""StableHLO's operators that move data."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from circlecheck.oracle.dialects.circle.hlo_geometry import Slices, without
from circlecheck.oracle.ir import Array, DType, Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.generators.stablehlo_elementwise import NUMBERS, PLAIN, stablehlo
from circlecheck.strategies.kinds import Kind

_MOVABLE = (*PLAIN, kinds.QINT8)


def some_axes(d: Draft, rank: int, count: int) -> list[int]:
    return d.source.permutation(rank)[:count]


@stablehlo("RESHAPE", _MOVABLE)
def reshape(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    sizes = [d.shape_of(x)[axis] for axis in d.source.permutation(len(d.shape_of(x)))]
    cut = d.source.integer(0, len(sizes))
    d.emit(
        op,
        x,
        declared=[(kind.dtype, (*sizes[:cut], math.prod(sizes[cut:]))[-7:] if cut < 7 else tuple(sizes))],
    )


@stablehlo("BROADCAST_IN_DIM", _MOVABLE)
def broadcast_in_dim(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(0, 5))
    shape = d.shape_of(x)
    result = [d.source.integer(1, 3) for _ in range(len(shape) + d.source.integer(0, 2))]
    axes = some_axes(d, len(result), len(shape))
    for axis, size in zip(axes, shape, strict=True):
        result[axis] = result[axis] if size == 1 else size
    d.emit(op, x, declared=[(kind.dtype, tuple(result))], broadcast_dimensions=axes)


@stablehlo("TRANSPOSE", _MOVABLE)
def transpose(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    d.emit(op, x, permutation=d.source.permutation(len(d.shape_of(x))))


@stablehlo("CONCATENATE", _MOVABLE)
def concatenate(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    shape, parts = list(d.shape_of(x)), [x]
    axis = d.source.integer(0, len(shape) - 1)
    for _ in range(d.source.choice((1, 1, 2, 0))):
        shape[axis] = d.source.choice((1, 2, 3, 5, 0))
        other = d.fresh(kind, shape, quant=x.quant, constant=d.source.chance(0.4))
        parts.insert(d.source.integer(0, len(parts)), other)
    d.emit(op, *parts, dimension=axis)


@stablehlo("SLICE", _MOVABLE)
def slice_(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    shape = d.shape_of(x)
    starts = [d.source.integer(0, size // 2) for size in shape]
    limits = [
        size - d.source.integer(0, (size - start) // 2) for size, start in zip(shape, starts, strict=True)
    ]
    d.emit(
        op,
        x,
        start_indices=starts,
        limit_indices=limits,
        strides=[d.source.choice((1, 1, 2, 3)) for _ in shape],
    )


@stablehlo("PAD", _MOVABLE)
def pad(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 6))
    shape = d.shape_of(x)
    low, high, interior = ([0] * len(shape) for _ in range(3))
    for axis in some_axes(d, len(shape), d.source.integer(1, 3)):
        least = -((shape[axis] - 1) // 2) if shape[axis] else 0
        low[axis], high[axis] = (max(d.source.choice((1, 0, 2, 3, -1, -2)), least) for _ in range(2))
        interior[axis] = d.source.choice((0, 0, 1, 2))
    value = d.fresh(kind, (), quant=x.quant, constant=not d.source.chance(0.3))
    d.emit(op, x, value, edge_padding_low=low, edge_padding_high=high, interior_padding=interior)


@stablehlo("IOTA", NUMBERS)
def iota(d: Draft, op: str, kind: Kind) -> None:
    shape = d.repeated_shape(1, 5, 1, 300)
    d.emit(op, declared=[(kind.dtype, shape)], iota_dimension=d.source.integer(0, len(shape) - 1))


def _indices(d: Draft, data: Array | int, dtype: DType) -> Tensor:
    return (d.constant if d.source.chance(0.4) else d.input)(data, dtype)


@stablehlo("DYNAMIC_SLICE DYNAMIC_UPDATE_SLICE", _MOVABLE)
def dynamic_slice(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 5), empty=False)
    shape, dtype = d.shape_of(x), d.source.choice(kinds.INTS).dtype
    sizes = [d.source.integer(1, size) for size in shape]
    # Starts beyond either end are clamped.
    starts = [_indices(d, d.source.integer(0, size + 1) - d.source.chance(0.3), dtype) for size in shape]
    if op == "STABLEHLO_DYNAMIC_SLICE":
        d.emit(op, x, *starts, slice_sizes=sizes)
    else:
        d.emit(op, x, d.fresh(kind, sizes, quant=x.quant, constant=d.source.chance(0.3)), *starts)


def draw_slices(d: Draft, shape: Static, stray: Sequence[int]) -> tuple[Slices, list[int], Tensor, Array]:
    """A layout, the slices' sizes, their indices, and those as one vector a row.

    ``stray`` are starts out of range, which now and then replace a valid one.
    """
    source, rank = d.source, len(shape)
    index_map = some_axes(d, rank, source.integer(1, min(rank, 3)))
    dropped = sorted(axis for axis in range(rank) if source.chance(0.6 if axis in index_map else 0.1))
    sizes = [1 if axis in dropped else source.integer(1, size) for axis, size in enumerate(shape)]
    batch = [source.integer(1, 4) for _ in range(source.choice((1, 1, 2, 0)))]
    window_axes = sorted(some_axes(d, len(batch) + rank - len(dropped), rank - len(dropped)))
    rng = source.rng()
    room = np.array([shape[axis] - sizes[axis] + 1 for axis in index_map])
    vectors = (rng.random((math.prod(batch), len(index_map))) * room).astype(np.int64)
    if source.chance(0.3):
        vectors.flat[source.integer(0, vectors.size - 1)] = source.choice(stray)
    if source.chance(0.2):
        vectors = np.array(sorted(vectors.tolist()))
    vector_axis = len(batch) - source.integer(0, len(batch))
    data = np.moveaxis(vectors.reshape(*batch, len(index_map)), -1, vector_axis)
    if len(index_map) == 1 and vector_axis == len(batch) and source.chance(0.1):
        data = data[..., 0]
    layout = Slices(tuple(window_axes), tuple(dropped), tuple(index_map), vector_axis)
    return layout, sizes, _indices(d, data, source.choice(kinds.INTS).dtype), vectors


def is_sorted(vectors: Array) -> bool:
    return bool(vectors.tolist() == sorted(vectors.tolist()))


def slices_shape(d: Draft, layout: Slices, sizes: Sequence[int], indices: Tensor) -> Static:
    return layout.arrange(
        without(d.shape_of(indices), [layout.vector_axis]), without(sizes, layout.dropped_axes)
    )


@stablehlo("GATHER", _MOVABLE)
def gather(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 5), empty=False)
    layout, sizes, indices, vectors = draw_slices(
        d, d.shape_of(x), (-1, max(d.shape_of(x)), -(2**31), 2**31 - 1)
    )
    d.emit(
        op,
        x,
        indices,
        offset_dims=layout.window_axes,
        collapsed_slice_dims=layout.dropped_axes,
        start_index_map=layout.index_map,
        index_vector_dim=layout.vector_axis,
        slice_sizes=sizes,
        indices_are_sorted=is_sorted(vectors) and d.source.chance(0.5),
    )
