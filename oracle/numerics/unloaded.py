"""Large weights that stay as they are stored, so that only the part in use is ever held as float64."""

from __future__ import annotations

import math
import mmap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics.interval import Interval

#: So many weights are loaded at a time. They then stay in the processor's cache.
TILE = 2**18
#: Up to so many are loaded whole.
LOADED_WHOLE = 2**20


class Unloaded(Interval):
    """An interval of floats that is loaded whole only if its value or a bound is read."""

    __slots__ = ("_load", "stored")

    def __init__(self, stored: Array, load: Callable[[Array], Interval]) -> None:
        """``load`` works on each element alone."""
        self.stored, self._load = stored, load
        self.depth, self.constant, self.chain, self._finite = 0, True, None, None

    def __getattr__(self, name: str) -> Any:
        if name not in ("value", "lower", "upper", "given"):
            raise AttributeError(name)
        whole = self._load(self.stored)
        self.value, self.lower, self.upper, self.given = whole.value, whole.lower, whole.upper, whole.given
        return getattr(whole, name)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def is_float(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Interval:
        # As of any interval, a part is neither constant nor given: the index may come from an input.
        return self._load(np.asarray(self.stored[index])).map(np.asarray)

    def transposed(self) -> Interval:
        return Unloaded(self.stored.swapaxes(-1, -2), self._load)

    def tiles(self, axis: int) -> Iterator[tuple[slice, Interval]]:
        """Consecutive parts along an axis, and where each lies."""
        length = self.shape[axis]
        step = max(1, TILE * length // math.prod(self.shape))
        for start in range(0, length, step):
            part = slice(start, start + step)
            yield part, self._load(self.stored[(slice(None),) * (axis % len(self.shape)) + (part,)])
        release(self.stored)


def mapping_of(array: Array) -> mmap.mmap | None:
    """The file that an array is a view of, if that is mapped only to be read."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner if isinstance(owner, mmap.mmap) and memoryview(owner).readonly else None


def release(array: Array) -> None:
    """Let go of the pages of an array that is mapped from a file. They are read again when needed."""
    if mapping := mapping_of(array):
        origin = np.frombuffer(mapping, np.uint8).ctypes.data
        start, end = (address - origin for address in np.lib.array_utils.byte_bounds(array))
        start -= start % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_DONTNEED, start, end - start)
