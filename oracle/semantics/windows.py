"""Sliding windows over the middle axes of a channels-last tensor: under every convolution and pool."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array

#: Output positions times taps. Real models stay a hundred times below this.
_MAX_READS = 2**27
#: How many gathered elements are held at a time.
_CHUNK = 2**17
_OUTSIDE = 2**30


class Axis(NamedTuple):
    """A window along one axis. Tap ``t`` of output ``i`` reads ``i * stride + t * dilation - before``."""

    size: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    #: The padding at both ends. A negative one crops.
    before: int = 0
    after: int = 0
    #: How far apart the input's elements are set, with padding between them.
    spacing: int = 1

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def count(self) -> int:  # type: ignore[override]
        """How many positions the window takes."""
        padded = self.before + max((self.size - 1) * self.spacing + 1, 0) + self.after
        return max((padded - self.span) // self.stride + 1, 0)

    def padded_to(self, count: int, *, odd_before: bool = False) -> Axis:
        """This axis, padded evenly with the least that gives the window ``count`` positions."""
        total = max(0, (count - 1) * self.stride + self.span - self.size)
        before = (total + odd_before) // 2
        return Axis(self.size, self.kernel, self.stride, self.dilation, before, total - before)

    def sources(self) -> Array:
        """The ``[count, kernel]`` positions that are read; ``size`` stands for the padding."""
        return np.minimum(_reads(self, None), self.size)


class Window:
    """Which input position each tap of each output position reads.

    With ``sources``, the sizes of its input, this is the transposed window: ``along`` describes the
    forward one, and each of its input positions collects from the outputs that read it.
    """

    def __init__(self, along: Sequence[Axis], sources: Sequence[int] | None = None) -> None:
        self.along = along
        self.transposed = sources is not None
        self.sizes = tuple(axis.size if self.transposed else axis.count for axis in along)
        self.taps = math.prod(axis.kernel for axis in along)
        if math.prod(size or 1 for size in self.sizes) * self.taps > _MAX_READS:
            raise NotEvaluable(f"a window of {self.taps:,} elements at so many positions is too much work")
        self._inputs = 1
        self._reads = _ONLY_ELEMENT
        for index, axis in enumerate(along):
            size = axis.size if sources is None else sources[index]
            find = _reads if self.sizes[index] * axis.kernel > 512 else _small_reads
            reads = find(axis, size if self.transposed else None)
            if index:
                outer = np.minimum(self._reads * size, _OUTSIDE)
                shape = len(outer) * len(reads), outer.shape[1] * axis.kernel
                reads = (outer[:, None, :, None] + reads[:, None]).reshape(shape)
            self._reads = reads
            self._inputs *= size

    @property
    def _reads_in_order(self) -> bool:
        return all(axis.stride == axis.spacing == 1 and axis.before == 0 for axis in self.along)

    def coverage(self) -> Array:
        """How many taps fall inside the input, shaped to broadcast against the result."""
        return (self._reads < _OUTSIDE).sum(1).reshape(*self.sizes, 1)

    def slide(self, x: Array, reduce: Callable[[Array], Array], fill: Any = 0, held: int = 0) -> Array:
        """Apply ``reduce``, from [batch, positions, taps, channels] to [batch, positions, outputs].

        :param held: how many gathered elements it should get at a time, if more than usual.
        """
        batch, channels = x.shape[0], x.shape[-1]
        if self.taps == 1 and self._inputs == len(self._reads) and self._reads_in_order:
            result = reduce(x.reshape(batch, self._inputs, 1, channels))
            return result.reshape(batch, *self.sizes, result.shape[-1])
        # All padding is one more position after the last, to which indices beyond are clipped.
        flat = np.empty((batch, self._inputs + 1, channels), x.dtype)
        flat[:, :-1] = x.reshape(batch, self._inputs, channels)
        flat[:, -1] = fill
        chunk = max(1, max(_CHUNK, held) // max(1, batch * self.taps * channels))
        parts = [
            reduce(flat.take(self._reads[start : start + chunk], 1, mode="clip"))
            for start in range(0, len(self._reads) or 1, chunk)
        ]
        result = parts[0] if len(parts) == 1 else np.concatenate(parts, 1)
        return result.reshape(batch, *self.sizes, result.shape[-1])

    def patches(self, x: Array, fill: Any) -> Array:
        """The ``[*sizes, taps]`` elements under a window that has an axis for each of ``x``."""
        return self.slide(x[None, ..., None], lambda patches: patches[..., 0], fill)[0]


_ONLY_ELEMENT: Array = np.zeros((1, 1), np.int64)


def _reads(axis: Axis, sources: int | None) -> Array:
    """The positions read along one axis; by the transposed window if that has ``sources`` inputs."""
    offsets = np.arange(axis.kernel) * axis.dilation - axis.before
    if sources is None:
        position, step, size = np.arange(axis.count)[:, None] * axis.stride + offsets, axis.spacing, axis.size
    else:
        position, step, size = np.arange(axis.size)[:, None] - offsets, axis.stride, sources
    index, between = np.divmod(position, step)
    return np.where((between == 0) & (index >= 0) & (index < size), index, _OUTSIDE)


_small_reads = functools.lru_cache(4096)(_reads)
