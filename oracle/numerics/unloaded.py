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

    def moved(self, function: Callable[[Array], Any]) -> Interval:
        part = np.asarray(function(self.stored))
        return Unloaded(part, self._load) if part.size > LOADED_WHOLE else self._load(part)

    def tiles(self, axis: int) -> Iterator[tuple[slice, Interval]]:
        """Consecutive parts along an axis, and where each lies."""
        length = self.shape[axis]
        step = max(1, TILE * length // math.prod(self.shape))
        for start in range(0, length, step):
            part = slice(start, start + step)
            yield part, self._load(self.stored[(slice(None),) * (axis % len(self.shape)) + (part,)])
        release(self.stored)


def release(array: Array) -> None:
    """Let go of the pages of an array that is mapped from a file. They are read again when needed."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap) and not array.flags.writeable:
        origin = np.frombuffer(owner, np.uint8).ctypes.data
        start, end = (address - origin for address in np.lib.array_utils.byte_bounds(array))
        start -= start % mmap.PAGESIZE
        owner.madvise(mmap.MADV_DONTNEED, start, end - start)
