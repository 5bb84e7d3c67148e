"""Chooses which way each element of a sample errs. Real errors are partly biased, so most go one way."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics.fusing import fused

#: In each group of so many samples a node's errors lean once up, down, away from zero and towards it.
GROUP = 4
#: Of 256 elements, how many follow their node's lean.
_FOLLOWERS = 205


@fused
def _follows_by_value(value: Array, key: np.uint64) -> Array:
    bits = value.astype(np.float32).view(np.uint32).astype(np.uint64)
    return (bits + key) * key < np.uint64(_FOLLOWERS << 56)


class Leans:
    """The seeded choices of one sample. Each owner, a node or a weight, keeps its lean through loops and calls."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._random = np.random.default_rng([number, 0])
        self._shared_by_group = np.random.default_rng([number // GROUP, 1])
        self._habits: dict[Hashable, tuple[int, np.uint64]] = {}

    def upward(self, value: Array, zero: int, owner: Hashable, by_value: bool) -> Array:
        """Which elements go up. With ``by_value``, and in every other sample, equal values go the same way."""
        if owner not in self._habits:
            lean = self._shared_by_group.permutation(GROUP)[self._number % GROUP]
            self._habits[owner] = lean, self._random.integers(2**64, dtype=np.uint64) | np.uint64(1)
        lean, key = self._habits[owner]
        # Real kernels round equal values alike, so a flat image's errors do not average out.
        if by_value or self._number % 2:
            follows = _follows_by_value(value, key)
        else:
            draws = np.frombuffer(self._random.bytes(value.size), np.uint8)
            follows = draws.reshape(value.shape) < _FOLLOWERS
        by_sign, downward = divmod(lean, 2)
        if by_sign:
            follows = follows ^ (value < zero)
        return np.asarray(~follows if downward else follows)
