"""Non-maximum suppression: picks boxes by score, and drops or fades those that overlap a picked one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, Precision
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.movement import index_type, scalar, single
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import FLOATS, agreed, dims, operand, require

#: Three in each of three areas, two additions that may cancel by half, and a division.
_OVERLAP_ROUNDINGS = 24
#: The fading factor's argument, an exponential as fast kernels compute it, and the product.
_FADE_ROUNDINGS = 16


def _types(node: Node) -> list[DType]:
    agreed(node, (0, 1, 3, 4, 5), FLOATS)
    scores = [DType.FLOAT32] * (len(node.outputs) - 2)
    return [index_type(node, 0, DType.INT32), *scores, index_type(node, -1, DType.INT32)]


def _shapes(node: Node) -> list[Shape]:
    count, corners = dims(node, 0, 2)
    shapes.merge_dim(corners, 4, "the coordinates of a box and 4")
    shapes.merge_dim(count, dims(node, 1, 1)[0], "the numbers of boxes and of scores")
    most, _, _, *sigma = (single(node, index) for index in range(2, len(node.inputs)))
    require(most is None or most >= 0, f"max_output_size must not be negative, but is {most}")
    require(all(each is None or each >= 0 for each in sigma), "soft_nms_sigma must not be negative")
    return [*[(most,)] * (len(node.outputs) - 1), ()]


class _Boxes:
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


class _Picks(NamedTuple):
    indices: list[int]
    #: The reference value, the least and the greatest score of each pick.
    scores: list[Array]
    #: How many picks came before the first close call; ``None`` if there was none.
    certain: int | None


def _pick(
    boxes: _Boxes, given: Interval, most: int, overlap: Interval, floor: Interval, sigma: float, unit: float
) -> _Picks:
    scores = np.stack([given.value, given.lower, given.upper])
    # Which boxes are still in: by the reference values, for certain, and possibly.
    alive = np.ones(scores.shape, bool)
    floors = np.stack([floor.value, floor.upper, floor.lower])[:, None]
    indices: list[int] = []
    kept: list[Array] = []
    # Fading raises a negative score, and kernels that fade lazily then differ.
    certain = (
        None
        if boxes.tame and given.finite and not (sigma and (scores < 0)[:, scores[2] > floor.lower].any())
        else 0
    )
    while len(indices) < most:
        alive &= scores > floors
        if not alive[0].any():
            return _Picks(indices, kept, len(indices) if certain is None and alive[2].any() else certain)
        best = int(np.where(alive[0], scores[0], -np.inf).argmax())
        sure = alive[1, best]
        alive[:, best] = False
        if certain is None and not (
            sure and scores[1, best] > scores[2].max(where=alive[2], initial=-np.inf)
        ):
            certain = len(indices)
        indices.append(best)
        kept.append(scores[:, best].copy())
        value, least, greatest = boxes.overlaps(best)
        # At the very threshold, TensorFlow keeps a box and TF Lite drops it.
        alive &= np.stack([value <= overlap.value, greatest < overlap.lower, least <= overlap.upper])
        if sigma:
            exponents = np.stack([value, greatest, least]) ** 2 * (-0.5 / sigma)
            error = (greatest > 0) * (_FADE_ROUNDINGS - 4 * exponents[1]) * unit
            scores = scores * np.exp(exponents + error * np.array([[0], [-1], [1]]))
    return _Picks(indices, kept, certain)


def _suppress(
    ctx: Context,
    boxes: Interval,
    scores: Interval,
    max_output_size: Interval,
    overlap: Interval,
    floor: Interval,
    sigma: Interval | None = None,
) -> list[Interval]:
    if sigma is not None and not (sigma.is_point() and sigma.value.item() >= 0):
        ctx.undefined("soft_nms_sigma may be negative")
        raise NotEvaluable("soft_nms_sigma is negative or not determined")
    most, precision = (
        max_output_size.value.item(),
        ctx.machine.settings.precision_of(operand(ctx.node, 0).dtype),
    )
    fading = sigma.value.item() if sigma else 0.0
    overlap, floor = scalar(overlap), scalar(floor)
    picks = _pick(_Boxes(boxes, precision), scores, most, overlap, floor, fading, precision.unit)
    count, certain = len(picks.indices), picks.certain
    if not (overlap.lower >= 0 and overlap.upper <= 1) or floor.maybe_nan():
        ctx.undefined("a threshold is out of range")
        certain = 0
    # Places that no box takes hold zero.
    indices, kept = np.zeros(most, ctx.dtype.numpy), np.zeros((3, most))
    indices[:count], kept[:, :count] = picks.indices, np.reshape(picks.scores, (count, 3)).T
    results = [Interval(indices), Interval(kept[0], kept[1:].min(0), kept[1:].max(0))][
        : len(ctx.node.outputs) - 1
    ]
    held = ctx.node.outputs[-1].dtype.numpy.type
    if certain is None:
        return [*results, Interval(held(count))]
    unsure = np.arange(most) >= certain
    number = Interval(held(count), held(certain), held(min(most, scores.shape[0])))
    return [*[each.undetermined_where(unsure) for each in results], number]


for _version, _extra in ((4, ""), (5, "soft_nms_sigma")):
    define(
        f"NON_MAX_SUPPRESSION_V{_version}",
        f"boxes scores max_output_size iou_threshold score_threshold {_extra}",
        dtype=_types,
        shape=_shapes,
        table=f"NonMaxSuppressionV{_version}Options",
        outputs=_version - 2,
        structural="max_output_size",
        integers="max_output_size",
    )(_suppress)
