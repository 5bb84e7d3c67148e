"""Estimates a tensor's spread from its values in a few sampled runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle.cases.spread_band import (
    RARE,
    THRESHOLD,
    Probabilities,
    Spread,
    is_distribution,
    is_real,
    norm,
)
from circlecheck.oracle.ir import Array, Tensor
from circlecheck.oracle.numerics import Interval, Precision
from circlecheck.oracle.numerics.acceptance import USELESS_SHARE
from circlecheck.oracle.numerics.fusing import fused
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.ops.record import is_quantized

#: The least spread of a rounded integer, and of an index or a truth value, which may not be off at all.
_HALF_STEP, _NO_STEP = 0.5, 2.0**-10

#: One tensor in each run, of which the first is the reference; ``None`` where its shape is unknown.
Runs = Sequence[Interval | None]


def spread_of(
    tensor: Tensor, runs: Runs, settings: Settings, *, step: Any = 0.0, labels: bool = False
) -> Spread | None:
    """The spread of a tensor, if all runs give it numbers of one shape.

    :param step: how far each element of a float tensor moves with one step of a quantized source.
    :param labels: whether small integers are indices, though their type might hold rounded numbers.
    """
    rounded = is_real(tensor) and not labels
    if (found := _points(runs, rounded)) is None:
        return None
    points, known = found
    precision = settings.precision_of(tensor.dtype)
    scale, zero = tensor.quant.parameters(known.shape) if is_quantized(tensor) and tensor.quant else (1.0, 0)
    value = points[0].astype(np.float64)
    size = np.where(known, np.abs(value - zero), 0.0)
    least = _least_spread(tensor, size, precision) if rounded else _NO_STEP
    # The least by which two sound results differ, if they do.
    grain = np.maximum(step, 2 * least)
    step = np.where(known, _HALF_STEP * step, 0.0)
    mean, deviation, movers = (np.asarray(each) for each in _moments(known, step / 2, *points))
    total = norm([norm(deviation), norm(least), step.max(initial=0.0)])
    each = np.maximum(_by_octave(np.maximum(deviation, step), size), least)
    # An element that is stuck at a clamp may still come off it, by as much as the others move.
    stuck = np.asarray(2 * movers < len(runs))
    release = float(np.median(deviation[~stuck] if not stuck.all() else deviation.max(initial=0.0)))
    probabilities = _probabilities(tensor, points, known, scale, zero, precision)
    if probabilities:
        release = min(release, 2 * RARE / scale)
        # The wider an element scatters for its distance from 0 or 1, the longer the tail on its other side.
        room = np.minimum(mean - probabilities.zero, probabilities.one - mean)
        each = each * (1 + np.fmin(deviation / np.abs(room), 1))
    each = np.asarray(np.where(stuck, np.maximum(each, release), each))
    low, high = np.asarray(np.minimum(value, mean)), np.asarray(np.maximum(value, mean))
    spread = Spread(value, low, high, deviation, each, total, known, known, probabilities)
    return _rated(spread, zero, norm(size), grain)


@fused
def _moments(known: Array, least_move: Array, *points: Array) -> tuple[Any, ...]:
    """Each element's mean and standard deviation over the runs, and in how many it has moved from the first."""
    value = points[0].astype(np.float64)
    moves = [np.where(known, each.astype(np.float64) - value, 0.0) for each in points]
    mean = sum(moves) / len(moves)
    variance = sum((move - mean) * (move - mean) for move in moves) / (len(moves) - 1)
    return (
        value + mean,
        np.sqrt(variance),
        sum((np.abs(move) > least_move).astype(np.uint8) for move in moves),
    )


def _least_spread(tensor: Tensor, size: Array, precision: Precision) -> Any:
    """One rounding of each element. What is near the smallest normal number may be flushed to zero."""
    if not tensor.dtype.is_float:
        return _HALF_STEP
    return precision.unit * size + np.where(size < 4 * precision.tiny, precision.tiny, 0.0)


def _rated(spread: Spread, zero: Any, size: float, grain: Any) -> Spread:
    """Say whether a spread is narrow enough to fail a result by, and whether also to pass one."""
    value, known, deviation = spread.value, spread.known, norm(spread.deviation)

    def fails_or_is_right(garbage: Array) -> bool:
        distance = np.where(known, np.abs(garbage - value), 0.0)
        is_right = norm(distance) <= USELESS_SHARE * size or bool((distance <= 1.001 * grain).all())
        return is_right or spread.error_over_spread(garbage) > THRESHOLD

    filled = np.where(known, value, zero)
    garbage = [np.zeros(value.shape) + zero, np.flip(filled), np.flip(filled, -1 if value.ndim else None)]
    decisive = all(map(fails_or_is_right, garbage))
    # Beyond this the model is chaotic, and a few samples say nothing of the next run. The scatter of
    # probabilities is bounded, so it may be wider.
    widest = size / 2 if spread.probabilities and decisive else size / THRESHOLD
    if deviation > widest and (spread.deviation > grain).any():
        return replace(spread, useful=np.zeros(value.shape, bool))
    return replace(spread, decisive=decisive)


def directions(runs: Runs) -> float:
    """In about how many independent directions the runs scatter; infinitely many if there is nothing to judge."""
    found = _points(runs, rounded=True)
    if found is None or not found[1].any():
        return np.inf
    points = np.array([each[found[1]] for each in found[0]], np.float64)
    moves = points - points.mean(0)
    if not (length := norm(moves)):
        return 0.0
    products = (moves / length) @ (moves / length).T
    return float(1 / np.sum(products**2))


def _points(runs: Runs, rounded: bool) -> tuple[list[Array], Array] | None:
    """The runs' values, and where no run is open. What is not ``rounded`` must also be the same in all."""
    present = [run for run in runs if run and run.value.dtype.kind in "fiub"]
    if len(present) < max(len(runs), 2) or len({run.shape for run in present}) > 1:
        return None
    # Beyond 2**53 float64 no longer tells integers apart.
    limit, known = np.inf if present[0].is_float else 2.0**53, np.asarray(True)
    for run in present:
        known = known & (run.value < limit) & (run.value > -limit) & (run.lower == run.upper)
        known = known if rounded else known & (run.value == present[0].value)
    return [run.value for run in present], np.asarray(known)


def _probabilities(
    tensor: Tensor, points: list[Array], known: Array, scale: Any, zero: Any, precision: Precision
) -> Probabilities | None:
    if not (tensor.dtype.is_float or is_quantized(tensor)) or np.ndim(scale) or not scale > 0:
        return None
    for each in points:
        shares = (each[known].astype(np.float64) - zero) * scale
        if not (np.abs(shares - 0.5) <= 0.5 + RARE / 2).all():
            return None
    sums = np.array([each[known].sum(dtype=np.float64) for each in points])
    spread = float(sums.std(ddof=1)) + max(2 * RARE / scale, _HALF_STEP * is_quantized(tensor))
    divisor_error = 0.0
    if tensor.dtype.is_float and known.all() and is_distribution(points[0]):
        divisor_error = min(known.shape[-1] * precision.sum_unit, 1.0)
    return Probabilities(zero, zero + 1 / scale, float(sums.mean()), spread, divisor_error)


def _by_octave(deviation: Array, size: Array) -> Array:
    """Raise each deviation to that of the elements of its size, since a few samples may lie close by chance."""
    octave = np.where(size > 0, np.frexp(size)[1] + 1100, 0).ravel()
    variance = np.bincount(octave, deviation.ravel() ** 2) / np.maximum(np.bincount(octave), 1)
    return np.asarray(np.maximum(deviation, np.sqrt(variance[octave]).reshape(size.shape)))
