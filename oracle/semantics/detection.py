"""The last stage of a single-shot detector: decodes boxes from anchors, and keeps the best that do not overlap.

Of boxes with equal scores in one class, the first is taken first. After a close call, all rows are undetermined.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision, arithmetic
from circlecheck.oracle.semantics import elementary, suppression


class Limits(NamedTuple):
    most: int
    #: The least score that counts.
    score: Interval
    #: A box is dropped if it overlaps a better one by more than this.
    overlap: float


class Detections(NamedTuple):
    """Floats, with a row for each detection."""

    boxes: Interval
    classes: Interval
    scores: Interval
    number: Interval


def decode_boxes(
    encodings: Interval, anchors: Interval, scales: Sequence[float], precision: Precision
) -> Interval:
    """Rows of ``(top, left, bottom, right)`` from rows of ``(y, x, height, width)``.

    An encoding, divided by ``scales``, holds the centre's offset in anchor sizes and the logarithm of the size.
    """
    plain = arithmetic.divide(encodings, arithmetic.constant(scales), precision)
    sizes = anchors[:, 2:]
    centres = arithmetic.add(arithmetic.multiply(plain[:, :2], sizes, precision), anchors[:, :2], precision)
    extents = arithmetic.multiply(elementary.exp(plain[:, 2:], precision), sizes, precision)
    halves = extents.map(lambda array: array / 2)
    corners = arithmetic.subtract(centres, halves, precision), arithmetic.add(centres, halves, precision)
    return Interval.combine(lambda *arrays: np.concatenate(arrays, 1), *corners)


def by_box(
    boxes: Interval, scores: Interval, ranks: Interval, limits: Limits, labels: int, precision: Precision
) -> Detections:
    """Suppress boxes by their best class's score, and give ``labels`` rows for each that stays: its best classes.

    ``scores`` are [boxes, classes]; ``ranks`` are the same as far as their order goes. Rows that no class fills are
    undetermined.
    """
    picks = _pick(boxes, ranks.map(lambda array: array.max(1)), limits, precision)
    chosen = np.array(picks.indices, np.intp)
    count = scores.shape[1]
    places = np.minimum(np.arange(labels), count - 1)
    order = np.argsort(-ranks.value[chosen], 1, kind="stable")[:, places]
    # Which of two classes with equal scores comes first is not defined.
    own = ranks[chosen[:, None], order]
    contested = _touching(own[..., None], ranks[chosen, None]).sum(-1) > 1
    # The n-th greatest score never falls when a score rises.
    best = scores[chosen].map(lambda array: -np.sort(-array, 1)[:, places].ravel())
    unsure = (_unsure(picks)[:, None] | (np.arange(labels) >= count)).ravel()
    return Detections(
        boxes[chosen.repeat(labels)].undetermined_where(unsure[:, None]),
        arithmetic.constant(order.ravel()).undetermined_where(unsure | contested.ravel()),
        best.undetermined_where(unsure),
        _number(picks, limits.most),
    )


def by_class(
    boxes: Interval, scores: Interval, ranks: Interval, limits: Limits, per_class: int, precision: Precision
) -> Detections:
    """Suppress boxes within each class, and give the best of all classes, followed by rows of zeros.

    ``scores`` are [boxes, classes]; ``ranks`` are the same as far as their order goes.
    """
    picks = _pick(boxes, ranks.map(lambda array: array.T.ravel()), limits, precision, per_class)
    classes, chosen = np.divmod(np.array(picks.indices, np.intp), max(boxes.shape[0], 1))
    own = ranks[chosen, classes]
    # Equal scores of two classes come in the order in which threads finish, and may compete for the last rows.
    contested = (_touching(own[:, None], own) & (classes[:, None] != classes)).any(1)
    if len(chosen) == limits.most and np.delete(_touching(own[-1], ranks), classes[-1], 1).any():
        contested |= _touching(own[-1], own)
    certain = limits.most if picks.certain is None else picks.certain

    def rows(x: Interval, doubtful: Array) -> Interval:
        padding = [(0, limits.most - len(chosen))]
        unsure = np.pad(doubtful, padding) | (np.arange(limits.most) >= certain)
        padded = x.map(lambda array: np.pad(array, padding + [(0, 0)] * (array.ndim - 1)))
        return padded.undetermined_where(unsure if len(x.shape) == 1 else unsure[:, None])

    return Detections(
        rows(boxes[chosen], contested),
        rows(arithmetic.constant(classes), contested),
        rows(scores[chosen, classes], np.zeros_like(contested)),
        _number(picks, limits.most),
    )


def _pick(
    boxes: Interval, scores: Interval, limits: Limits, precision: Precision, per_class: int | None = None
) -> suppression.Picks:
    floor = limits.score.map(lambda array: np.nextafter(array, -np.inf))
    overlap = arithmetic.constant(limits.overlap)
    return suppression.pick(
        suppression.Boxes(boxes, precision),
        scores,
        limits.most,
        overlap,
        floor,
        precision,
        stable=True,
        per_class=per_class,
    )


def _touching(a: Interval, b: Interval) -> Array:
    return np.asarray((a.lower <= b.upper) & (b.lower <= a.upper))


def _unsure(picks: suppression.Picks) -> Array:
    count = len(picks.indices)
    return np.arange(count) >= (count if picks.certain is None else picks.certain)


def _number(picks: suppression.Picks, most: int) -> Interval:
    count = float(len(picks.indices))
    return Interval(count) if picks.certain is None else Interval(count, float(picks.certain), float(most))
