"""Non-maximum suppression: picks boxes by score, and drops or fades those that overlap a picked one."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision
from circlecheck.oracle.numerics.precision import FLOAT32

#: Three in each of three areas, two additions that may cancel by half, and a division.
_OVERLAP_ROUNDINGS = 24
#: The fading factor's argument, an exponential as fast kernels compute it, and the product.
_FADE_ROUNDINGS = 16


class Boxes:
    """Corners in either order. The overlap of two boxes is their intersection over their union."""

    def __init__(self, boxes: Interval, precision: Precision) -> None:
        low = boxes.map(lambda array: np.minimum(array[:, :2], array[:, 2:]))
        high = boxes.map(lambda array: np.maximum(array[:, :2], array[:, 2:]))
        # Each box as it is, at its smallest and at its largest.
        self._low = np.stack([low.value, low.upper, low.lower])
        self._high = np.stack([high.value, high.lower, high.upper])
        self._areas = np.maximum(self._high - self._low, 0).prod(-1)[[0, 2, 1]]
        error = _OVERLAP_ROUNDINGS * precision.unit
        self._rounding = np.array([[1], [1 - error], [1 + error]])
        areas = self._areas[0]
        self.count = len(areas)
        #: Whether the corners are so few sixteenths that float32 holds every area and union.
        self.never_round = precision.unit <= FLOAT32.unit and boxes.exact and _are_sixteenths(boxes.value)
        #: Whether the areas stay clear of overflow and underflow.
        self.tame = boxes.finite and bool(
            ((areas < precision.dtype.max / 4) & ((areas == 0) | (areas > precision.tiny**0.5))).all()
        )

    def overlaps(self, index: int) -> Array:
        """With every box: the reference values, the least and the greatest, as three rows."""
        low, high = self._low[:, index, None], self._high[:, index, None]
        common = np.maximum(np.minimum(self._high, high) - np.maximum(self._low, low), 0).prod(-1)
        union = np.maximum(self._areas + self._areas[:, index, None] - common, common)
        return np.where(common > 0, common / union, 0.0) * self._rounding


def _are_sixteenths(corners: Array) -> bool:
    return bool(((corners * 16 % 1 == 0) & (np.abs(corners) <= 64)).all())


class Picks(NamedTuple):
    indices: list[int]
    #: The reference value, the least and the greatest score of each pick.
    scores: list[Array]
    #: How many picks came before the first close call; ``None`` if there was none.
    certain: int | None


def pick(
    boxes: Boxes,
    given: Interval,
    most: int,
    overlap: Interval,
    floor: Interval,
    precision: Precision,
    sigma: float = 0.0,
    *,
    stable: bool = False,
    per_class: int | None = None,
    keeps_equal: bool = False,
) -> Picks:
    """Pick up to ``most`` boxes by their ``given`` scores, which must exceed ``floor``.

    A pick drops the boxes that overlap it by more than ``overlap``. With ``sigma`` it fades the scores of the rest.
    With ``stable``, the first of equal scores wins; otherwise a tie is a close call. ``given`` may hold the scores
    of several classes, one after the other. A pick then acts on its own class only, which gets ``per_class`` picks.
    With ``keeps_equal``, a box that overlaps by exactly ``overlap`` stays; otherwise that is a close call.
    """
    scores = np.stack([given.value, given.lower, given.upper])
    # Which boxes are still in: by the reference values, for certain, and possibly.
    alive = np.ones(scores.shape, bool)
    floors = np.stack([floor.value, floor.upper, floor.lower])[:, None]
    indices: list[int] = []
    kept: list[Array] = []
    taken: Counter[int] = Counter()
    # Fading raises a negative score, and kernels that fade lazily then differ.
    certain = (
        None
        if boxes.tame and given.finite and not (sigma and (scores < 0)[:, scores[2] > floor.lower].any())
        else 0
    )
    while len(indices) < most:
        alive &= scores > floors
        if not alive[0].any():
            return Picks(indices, kept, len(indices) if certain is None and alive[2].any() else certain)
        best = int(np.where(alive[0], scores[0], -np.inf).argmax())
        sure = alive[1, best]
        alive[:, best] = False
        if certain is None and not (sure and _is_ahead(scores, alive[2], best, stable)):
            certain = len(indices)
        indices.append(best)
        kept.append(scores[:, best].copy())
        label, box = divmod(best, boxes.count)
        same_class = np.s_[:, label * boxes.count : (label + 1) * boxes.count]
        value, least, greatest = boxes.overlaps(box)
        # At the very threshold, TensorFlow keeps a box and TF Lite drops it.
        stays = greatest < overlap.lower
        if keeps_equal:
            stays |= (value == overlap.lower) & ((greatest == 0) | boxes.never_round)
        alive[same_class] &= np.stack([value <= overlap.value, stays, least <= overlap.upper])
        taken[label] += 1
        if taken[label] == per_class:
            alive[same_class] = False
        if sigma:
            exponents = np.stack([value, greatest, least]) ** 2 * (-0.5 / sigma)
            error = (greatest > 0) * (_FADE_ROUNDINGS - 4 * exponents[1]) * precision.unit
            scores[same_class] *= np.exp(exponents + error * np.array([[0], [-1], [1]]))
    return Picks(indices, kept, certain)


def _is_ahead(scores: Array, rivals: Array, best: int, stable: bool) -> bool:
    """Whether a box comes before all its rivals, even at its least score and their greatest."""
    least = scores[1, best]
    before = scores[2, :best].max(where=rivals[:best], initial=-np.inf)
    after = scores[2, best:].max(where=rivals[best:], initial=-np.inf)
    return bool(least > before and (least >= after if stable else least > after))
