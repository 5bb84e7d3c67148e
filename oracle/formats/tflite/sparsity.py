"""Sparse constants. The graph holds them dense; a file stores each dimension dense or compressed (CSR)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from circlecheck.oracle.errors import CheckFailure, NotExportable
from circlecheck.oracle.formats.tflite import flatbuffer
from circlecheck.oracle.formats.tflite.extras import Sparsity, TensorStorage
from circlecheck.oracle.formats.tflite.flatbuffer import Buffer, Damage
from circlecheck.oracle.formats.tflite.schema import Schema
from circlecheck.oracle.ir import Array, Tensor


def mark_sparse(tensor: Tensor, block: Sequence[int] | None = None) -> Tensor:
    """Have a constant written sparse, as the converter would, and return it.

    The last dimension is compressed. ``block`` gives a size for each dimension, such as ``(1, 4)``;
    then blocks that are all zero are left out. Runtimes take such a constant as the operand of DENSIFY
    or as the weights of FULLY_CONNECTED.
    """
    if tensor.data is None or not tensor.data.ndim or not tensor.dtype.is_numeric:
        raise CheckFailure(f"only a numeric constant of rank 1 or more can be sparse, not {tensor!r}")
    shape = tensor.data.shape
    block = block or (1,) * len(shape)
    if len(block) != len(shape) or any(b < 1 or d % b for d, b in zip(shape, block, strict=True)):
        raise CheckFailure(f"blocks of {list(block)} do not tile {tensor!r}")
    blocked = tuple(axis for axis, size in enumerate(block) if size > 1)
    order = tuple(range(len(shape) + len(blocked)))
    layout = Sparsity(
        order,
        tuple(axis == len(shape) - 1 for axis in order),
        blocked,
        tuple(block[axis] for axis in blocked),
    )
    tensor.storage = replace(tensor.storage or TensorStorage(), sparsity=layout)
    return tensor


def is_sparse(tensor: Tensor) -> bool:
    return tensor.storage is not None and tensor.storage.sparsity is not None


def _traversed(dense: Array, layout: Sparsity) -> Array | None:
    """A view of ``dense`` with its blocks split off and its axes in traversal order, if the layout fits."""
    rank = dense.ndim
    blocks = dict(zip(layout.block_map, layout.block_sizes, strict=True))
    if (
        len(blocks) != len(layout.block_map)
        or sorted(layout.traversal_order) != list(range(rank + len(blocks)))
        or any(not 0 <= axis < rank or size < 1 or dense.shape[axis] % size for axis, size in blocks.items())
    ):
        return None
    split: list[int] = []
    places = {}
    for axis, size in enumerate(dense.shape):
        places[axis] = len(split)
        split += [size // blocks[axis], blocks[axis]] if axis in blocks else [size]
    places.update({rank + index: places[axis] + 1 for index, axis in enumerate(layout.block_map)})
    return dense.reshape(split).transpose([places[axis] for axis in layout.traversal_order])


def pack(schema: Schema, dense: Array, layout: Sparsity) -> tuple[bytes, Array]:
    """The sparsity table and the values to store."""
    values = _traversed(dense, layout)
    if values is None:
        raise NotExportable(f"a sparse layout does not fit its constant's shape {list(dense.shape)}")
    sizes = values.shape
    values = values[None]
    tags, dimension = schema.enum("SparseIndexVector"), schema["DimensionMetadata"]
    dimensions = []
    for level, (size, compressed) in enumerate(zip(sizes, layout.compressed, strict=True)):
        if not compressed:
            dimensions.append(dimension.pack(format=0, dense_size=size))
            values = values.reshape(len(values) * size, *sizes[level + 1 :])
            continue
        occupied = (values != 0).any(axis=tuple(range(2, values.ndim)))
        segments = np.concatenate([[0], occupied.sum(1).cumsum()])
        indices = occupied.nonzero()[1]
        dimensions.append(
            dimension.pack(
                format=1,
                array_segments_type=tags["Int32Vector"],
                array_segments=schema["Int32Vector"].pack(values=flatbuffer.vector("i", segments)),
                array_indices_type=tags["Int32Vector"],
                array_indices=schema["Int32Vector"].pack(values=flatbuffer.vector("i", indices)),
            )
        )
        values = values[occupied]
    table = schema["SparsityParameters"].pack(
        traversal_order=flatbuffer.integers(layout.traversal_order),
        block_map=flatbuffer.integers(layout.block_map),
        dim_metadata=flatbuffer.tables(dimensions),
    )
    return table, values


def unpack(schema: Schema, file: Buffer, position: int, dense: Array) -> tuple[Sparsity, Array, Array]:
    """The layout, a view of ``dense`` in traversal order, and the stored values' flat places in that view."""
    table = file.table(schema["SparsityParameters"], position)
    order, block_map = file.numbers(table["traversal_order"]), file.numbers(table["block_map"])
    dimensions = [file.table(schema["DimensionMetadata"], at) for at in table["dim_metadata"] or ()]
    sizes = {axis: each["dense_size"] for axis, each in zip(order, dimensions, strict=False)}
    layout = Sparsity(
        order,
        tuple(bool(each["format"]) for each in dimensions),
        block_map,
        tuple(sizes.get(dense.ndim + index, 0) for index in range(len(block_map))),
    )
    view = _traversed(dense, layout) if len(order) == len(dimensions) else None
    if view is None:
        raise Damage("its sparse layout does not fit its shape")
    places = np.zeros(1, np.int64)
    for size, each in zip(view.shape, dimensions, strict=True):
        if not each["format"]:
            # Each place needs a segment or a value in the file, so this many cannot be genuine.
            file.charge(math.ceil(places.size * size / 4))
            places = (places[:, None] * size + np.arange(size if places.size else 0)).ravel()
            continue
        segments, indices = (
            _index_vector(schema, file, each, f"array_{name}") for name in ("segments", "indices")
        )
        lengths = np.diff(segments)
        if (
            segments.size != places.size + 1
            or (segments[0], segments[-1]) != (0, indices.size)
            or (lengths < 0).any()
            or ((indices < 0) | (indices >= size)).any()
        ):
            raise Damage("its sparse indices do not fit its shape")
        places = np.repeat(places, lengths) * size + indices
    return layout, view, places


def _index_vector(schema: Schema, file: Buffer, dimension: dict[str, int], field: str) -> Array:
    names = {tag: name for name, tag in schema.enum("SparseIndexVector").items() if tag}
    name = names.get(dimension[field + "_type"])
    if name is None or dimension[field] is None:
        raise Damage("a compressed dimension has no indices")
    values = file.table(schema[name], dimension[field])["values"]
    if values is None:
        return np.zeros(0, np.int64)
    file.charge(values.size)
    return values.astype(np.int64)
