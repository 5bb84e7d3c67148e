"""Where generators get their choices: from Hypothesis, or from a cheap seeded generator."""

from __future__ import annotations

import bisect
import itertools
import random
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np

_T = TypeVar("_T")


class Weights(Generic[_T]):
    """Items with their relative odds. The first is the simplest."""

    def __init__(self, odds: Mapping[_T, float]) -> None:
        self.items = list(odds)
        total = sum(odds.values())
        self.thresholds = [share / total for share in itertools.accumulate(odds.values())][:-1]


class Source:
    """Every choice shrinks towards its first or lowest alternative."""

    def integer(self, low: int, high: int) -> int:
        """From ``low`` to ``high``, both included."""
        raise NotImplementedError

    def fraction(self) -> float:
        """In [0, 1)."""
        raise NotImplementedError

    def rng(self) -> np.random.Generator:
        """For bulk data, which is too much to draw element by element."""
        raise NotImplementedError

    def chance(self, probability: float) -> bool:
        """Shrinks to false."""
        return probability > 0 and self.fraction() >= 1 - probability

    def choice(self, items: Sequence[_T]) -> _T:
        return items[self.integer(0, len(items) - 1)]

    def weighted(self, odds: Weights[_T] | Mapping[_T, float]) -> _T:
        weights = odds if isinstance(odds, Weights) else Weights(odds)
        return weights.items[bisect.bisect(weights.thresholds, self.fraction())]

    def permutation(self, count: int) -> list[int]:
        remaining = list(range(count))
        return [remaining.pop(self.integer(0, len(remaining) - 1)) for _ in range(count)]


class SeededSource(Source):
    """The same choices for the same key, on any machine."""

    def __init__(self, *key: object) -> None:
        self._random = random.Random(":".join(map(str, key)))
        self._rng = np.random.Generator(np.random.SFC64(self._random.getrandbits(63)))
        self.fraction = self._random.random  # type: ignore[method-assign]

    def integer(self, low: int, high: int) -> int:
        span = high - low + 1
        return low + int(self.fraction() * span) if span < 2**48 else self._random.randint(low, high)

    def rng(self) -> np.random.Generator:
        return self._rng
