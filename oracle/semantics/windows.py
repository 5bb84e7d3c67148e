"""Sliding windows over the middle axes of a channels-last tensor: under every convolution and pool."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import Array, Dim, Dims

#: Output positions times taps. Real models stay a hundred times below this.
_MAX_READS = 2**27
#: How many gathered elements are held at a time.
_CHUNK = 2**19
_OUTSIDE = 2**30


class Axis(NamedTuple):
    """A window along one axis. Output ``i`` reads ``i * stride + tap * dilation - before``."""

    size: int
    kernel: int
    stride: int
    dilation: int
    same: bool

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def count(self) -> int:  # type: ignore[override]
        """How many positions the window takes."""
        return max(0, -(-(self.size if self.same else self.size - self.span + 1) // self.stride))

    @property
    def padding(self) -> tuple[int, int]:
        """Before and after; an odd element goes after."""
        total = max(0, (self.count - 1) * self.stride + self.span - self.size) if self.same else 0
        return total // 2, total - total // 2


def steps(options: Mapping[str, Any], rank: int) -> list[tuple[int, int]]:
    """The stride and the dilation of each of ``rank`` spatial axes."""
    found = [(options[stride], options.get(dilation, 1)) for stride, dilation in _STEP_OPTIONS[-rank:]]
    if min(map(min, found)) < 1:
        raise RuleViolation(f"strides and dilations must be positive, but their pairs are {found}")
    return found


_STEP_OPTIONS = [(f"stride_{axis}", f"dilation_{axis}_factor") for axis in "dhw"]


def axes(options: Mapping[str, Any], sizes: Sequence[int], kernel: Sequence[int]) -> list[Axis]:
    same = options["padding"] == "SAME"
    return [
        Axis(size, taps, stride, dilation, same)
        for size, taps, (stride, dilation) in zip(sizes, kernel, steps(options, len(kernel)), strict=True)
    ]


def output_sizes(options: Mapping[str, Any], sizes: Dims, kernel: Dims) -> list[Dim]:
    """The shape rule of the spatial axes."""
    same = options["padding"] == "SAME"
    counts: list[Dim] = []
    for size, taps, (stride, dilation) in zip(sizes, kernel, steps(options, len(kernel)), strict=True):
        if taps is not None and taps < 1:
            raise RuleViolation(f"a window must have at least one element along each axis, not {taps}")
        if size is None or (taps is None and not same):
            counts.append(None)
            continue
        axis = Axis(size, taps or 1, stride, dilation, same)
        if not same and axis.span > size + stride:
            raise RuleViolation(f"a window that spans {axis.span} does not fit in {size} without padding")
        counts.append(axis.count)
    return counts


class Window:
    """Which input position each tap of each output position reads.

    With ``sources``, the sizes of its input, this is the transposed window: ``along`` describes the
    forward one, and each of its input positions collects from the outputs that read it.
    """

    def __init__(self, along: Sequence[Axis], sources: Sequence[int] | None = None) -> None:
        self.sizes = tuple(axis.count if sources is None else axis.size for axis in along)
        self.taps = math.prod(axis.kernel for axis in along)
        if math.prod(size or 1 for size in self.sizes) * self.taps > _MAX_READS:
            raise NotEvaluable(f"a window of {self.taps:,} elements at so many positions is too much work")
        self._inputs = 1
        reads = None
        for index, axis in enumerate(along):
            size = axis.size if sources is None else sources[index]
            find = _reads if axis.size * axis.kernel > 512 else _small_reads
            more = find(axis, size, sources is not None)
            if reads is not None:
                shape = len(reads) * len(more), reads.shape[1] * axis.kernel
                more = (np.minimum(reads * size, _OUTSIDE)[:, None, :, None] + more[:, None]).reshape(shape)
            reads = more
            self._inputs *= size
        assert reads is not None
        self._reads = reads

    def coverage(self) -> Array:
        """How many taps fall inside the input, shaped to broadcast against the result."""
        return (self._reads < _OUTSIDE).sum(1).reshape(*self.sizes, 1)

    def slide(self, x: Array, reduce: Callable[[Array], Array], fill: Any = 0) -> Array:
        """``reduce`` turns patches [batch, positions, taps, channels] into [batch, positions, outputs]."""
        batch, channels = x.shape[0], x.shape[-1]
        # All padding is one more position after the last, to which indices beyond are clipped.
        flat = np.empty((batch, self._inputs + 1, channels), x.dtype)
        flat[:, :-1] = x.reshape(batch, self._inputs, channels)
        flat[:, -1] = fill
        chunk = max(1, _CHUNK // max(1, batch * self.taps * channels))
        parts = [
            reduce(flat.take(self._reads[start : start + chunk], 1, mode="clip"))
            for start in range(0, len(self._reads) or 1, chunk)
        ]
        result = parts[0] if len(parts) == 1 else np.concatenate(parts, 1)
        return result.reshape(batch, *self.sizes, result.shape[-1])


def _reads(axis: Axis, size: int, transposed: bool) -> Array:
    offsets = np.arange(axis.kernel) * axis.dilation - axis.padding[0]
    if transposed:
        index, between = np.divmod(np.arange(axis.size)[:, None] - offsets, axis.stride)
        index[between != 0] = -1
    else:
        index = np.arange(axis.count)[:, None] * axis.stride + offsets
    return np.where((index >= 0) & (index < size), index, _OUTSIDE)


_small_reads = functools.lru_cache(4096)(_reads)
