"""A tensor of each model, and the change of layout between them."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from circlecheck.comparing.runs import rms
from circlecheck.oracle.ir import Array, Tensor

Axes = tuple[int, ...] | None
_MOST_AXES, _SAMPLED = 5, 2048


@dataclass(frozen=True)
class Pair:
    before: Tensor
    after: Tensor
    #: How BEFORE's axes are ordered in AFTER; ``None`` if alike. A reshape may follow.
    axes: Axes = None
    #: What they were paired by: name, shape, value, position or request; ``inner`` for those that are no ports.
    how: str = "value"
    #: Whether the two must hold the same stored values, whatever scales their neighbours use.
    verbatim: bool = False

    @property
    def after_as_read(self) -> Tensor:
        """AFTER's tensor, with the scale by which its values are read."""
        is_kept = self.verbatim and self.before.dtype is self.after.dtype
        return replace(self.after, quant=self.before.quant) if is_kept else self.after

    def to_after(self, array: Array, shape: tuple[int, ...] | None = None) -> Array:
        moved = array.transpose(self.axes) if self.axes and len(self.axes) == array.ndim else array
        return moved if shape is None else moved.reshape(shape)

    def to_before(self, array: Array, shape: tuple[int, ...] | None = None) -> Array:
        if self.axes and shape is not None:
            array = array.reshape([shape[axis] for axis in self.axes])
        moved = array.transpose(np.argsort(self.axes)) if self.axes else array
        return moved if shape is None else moved.reshape(shape)


def channel_moves(rank: int) -> list[Axes]:
    """No change, channels moved last, and channels moved first."""
    if rank < 3:
        return [None]
    return list(dict.fromkeys([None, (0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))]))


def any_layouts(before: tuple[int, ...], after: tuple[int, ...]) -> Iterator[Axes]:
    """The orders of axes by which one shape becomes another, and those that may go with a reshape."""
    yield from channel_moves(len(before))
    sizes = [size for size in after if size != 1]
    if len(before) <= _MOST_AXES:
        for axes in itertools.permutations(range(len(before))):
            if [before[axis] for axis in axes if before[axis] != 1] == sizes:
                yield axes


@functools.lru_cache(256)
def _picked(size: int) -> Array:
    return np.random.default_rng(0).integers(size, size=_SAMPLED) if size > _SAMPLED else np.arange(size)


@np.errstate(all="ignore")
def distance(
    before: Array, after: Array, axes: Axes, rounded: Callable[[Array], Array] = np.asarray
) -> float:
    """The relative error between arrays of one size, from 0 to 2, on a sample of their finite elements."""
    moved = before.transpose(axes) if axes else before
    picked = _picked(before.size)
    first, second = rounded(moved.flat[picked]), after.flat[picked]
    finite = np.isfinite(first) & np.isfinite(second)
    if not finite.any():
        return math.inf if first.size else 0.0
    first, second = first[finite], second[finite]
    # Less the mean, or all tensors of large positive numbers would look alike.
    size = max(rms(first - first.mean()), rms(second - second.mean())) or max(rms(first), rms(second))
    return rms(first - second) / size if size else 0.0
