"""StableHLO's padding, windows and index vectors, shared by its rules, references and lowerings."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array, Dim, Dims, shapes
from circlecheck.oracle.ops.nodes import check_size
from circlecheck.oracle.ops.rules import require
from circlecheck.oracle.semantics.windows import Axis

Ints = tuple[int, ...]


def per_axis(options: Mapping[str, Any], name: str, count: int, default: int | None = None) -> Ints:
    """An option with one entry for each axis. With a ``default``, it may be empty."""
    given = tuple(options[name] or ())
    if not given and default is not None:
        return (default,) * count
    require(len(given) == count, f"{name} must have {count} entries, but has {len(given)}")
    return given


def distinct_axes(axes: Sequence[int] | None, rank: int, what: str) -> Ints:
    axes = tuple(axes or ())
    require(
        len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes),
        f"{what} must be distinct axes below {rank}, not {list(axes)}",
    )
    return axes


def without(items: Sequence[Any], axes: Sequence[int]) -> tuple[Any, ...]:
    return tuple(item for axis, item in enumerate(items) if axis not in axes)


class Spread(NamedTuple):
    """One axis with its elements set ``step`` apart and its ends padded; a negative padding crops."""

    low: int = 0
    high: int = 0
    step: int = 1

    def size(self, dim: Dim) -> Dim:
        return None if dim is None else self.low + self.high + max((dim - 1) * self.step + 1, 0)

    def sources(self, dim: int) -> Array:
        """Where each element comes from; ``dim`` stands for the padding."""
        position = np.arange(max(self.size(dim) or 0, 0)) - self.low
        index = position // self.step
        return np.where((position % self.step == 0) & (index >= 0) & (index < dim), index, dim)


def window_axes(options: Mapping[str, Any], sizes: Dims, kernel: Dims, base: str, window: str) -> list[Axis]:
    """The window that the options describe. ``base`` and ``window`` name those that dilate its operand and it."""
    rank = len(kernel)
    padding = per_axis(options, "padding", 2 * rank, 0)
    spacings = per_axis(options, base, rank, 1)
    strides, dilations = per_axis(options, "window_strides", rank, 1), per_axis(options, window, rank, 1)
    # Unknown sizes get stand-ins, so that the rest can be checked.
    known = [size or 0 for size in sizes], [1 if taps is None else taps for taps in kernel]
    return list(map(Axis, *known, strides, dilations, padding[::2], padding[1::2], spacings))


def window_count(axis: Axis, *sizes: Dim) -> Dim:
    """How many positions a window takes; unknown if one of the ``sizes`` that it was made from is."""
    require(
        min(axis.kernel, axis.stride, axis.dilation, axis.spacing) > 0,
        "window sizes, strides and dilations must be positive",
    )
    return None if None in sizes else axis.count


def take_padded(array: Array, fill: Any, sources: Sequence[Array]) -> Array:
    """Index each leading axis by its own array, where the index past the end reads ``fill``."""
    check_size([*(size for index in sources for size in (index.size,)), *array.shape[len(sources) :]])
    count = len(sources)
    padded = np.full([size + (axis < count) for axis, size in enumerate(array.shape)], fill, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return np.asarray(padded[np.ix_(*[index.ravel() for index in sources])])


class Slices(NamedTuple):
    """How a gather or a scatter lays slices of its operand out in its result or its updates."""

    #: Where the slices' axes lie in the result.
    window_axes: Ints
    #: The operand's axes along which slices have size 1 and no axis.
    dropped_axes: Ints
    #: The operand's axis for each entry of an index vector.
    index_map: Ints
    vector_axis: int

    @classmethod
    def of_gather(cls, options: Mapping[str, Any]) -> Slices:
        return cls._of(options, "offset_dims", "collapsed_slice_dims", "start_index_map")

    @classmethod
    def of_scatter(cls, options: Mapping[str, Any]) -> Slices:
        return cls._of(options, "update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims")

    @classmethod
    def _of(cls, options: Mapping[str, Any], *names: str) -> Slices:
        window_axes, dropped_axes, index_map = (tuple(options[name] or ()) for name in names)
        return cls(window_axes, dropped_axes, index_map, options["index_vector_dim"])

    def batch(self, rank: int, indices: Dims) -> Dims:
        """Check the layout against the operand's rank, and give the dimensions that count the slices."""
        require(0 <= self.vector_axis <= len(indices), f"index_vector_dim {self.vector_axis} is out of range")
        batch = without(indices, [self.vector_axis])
        entries = indices[self.vector_axis] if self.vector_axis < len(indices) else 1
        shapes.merge_dim(entries, len(self.index_map), "the lengths of an index vector and of the index map")
        distinct_axes(self.index_map, rank, "the index map")
        distinct_axes(self.dropped_axes, rank, "the dropped dimensions")
        distinct_axes(self.window_axes, len(batch) + len(self.window_axes), "the window dimensions")
        require(list(self.window_axes) == sorted(self.window_axes), "the window dimensions must be sorted")
        require(
            len(self.window_axes) + len(self.dropped_axes) == rank,
            f"the window and the dropped dimensions must add up to the operand's rank {rank}",
        )
        return batch

    def arrange(self, batch: Sequence[Any], window: Sequence[Any]) -> tuple[Any, ...]:
        """Interleave what belongs to the batch axes and to the window axes."""
        parts = iter(batch), iter(window)
        return tuple(next(parts[axis in self.window_axes]) for axis in range(len(batch) + len(window)))

    def order(self, rank: int) -> list[int]:
        """The transposition of a result to batch axes first."""
        return [*without(range(rank), self.window_axes), *self.window_axes]

    def sizes(self, result: Sequence[Any]) -> tuple[Any, ...]:
        """The slices' size along every axis of the operand."""
        window = (result[axis] for axis in self.window_axes)
        rank = len(self.window_axes) + len(self.dropped_axes)
        return tuple(1 if axis in self.dropped_axes else next(window) for axis in range(rank))

    def starts(self, indices: Array) -> Array:
        """``[slices, rank]``: where each slice begins."""
        vectors = (
            indices[..., None]
            if self.vector_axis == indices.ndim
            else np.moveaxis(indices, self.vector_axis, -1)
        )
        count = math.prod(vectors.shape[:-1])
        starts = np.zeros((count, len(self.window_axes) + len(self.dropped_axes)), np.int64)
        # Far enough out of range to stay so, and near enough not to overflow.
        near = np.clip(vectors.astype(np.float64), -(2.0**31), 2.0**31)
        starts[:, list(self.index_map)] = near.reshape(count, len(self.index_map))
        return starts


def strides_of(shape: Sequence[int]) -> Array:
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)


def coordinates(sizes: Sequence[int]) -> Array:
    """``[elements, rank]``: every position in a slice."""
    return np.indices(sizes, np.int64).reshape(len(sizes), math.prod(sizes)).T
