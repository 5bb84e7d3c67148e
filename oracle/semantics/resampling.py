"""Reads a tensor between its pixels, with a linear or a cubic filter. Pixel ``i`` lies at position ``i``.

Kernels work positions and weights out in float32, whatever the tensor's type. The *drift* of a position is
how far from the exact one that may take it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval, Precision
from circlecheck.oracle.numerics.precision import FLOAT32

#: A position that may be off by more than this says nothing.
_MOST_DRIFT = 0.25


class Filter(NamedTuple):
    #: A pixel's weight by its distance.
    weight: Callable[[Array], Array]
    #: The distance from which that is zero.
    radius: int
    #: The roundings at 1 that the weights of one position may cost together.
    roundings: float


LINEAR = Filter(lambda distance: np.maximum(1 - distance, 0), 1, 2)


def cubic(a: float) -> Filter:
    """Keys' cubic convolution, with slope ``a`` at a distance of one."""

    def weight(d: Array) -> Array:
        inner, outer = 1 - (a + 3) * d**2 + (a + 2) * d**3, a * (d - 1) * (d - 2) ** 2
        return np.select([d <= 1, d < 2], [inner, outer])

    # Multiplied out, an outer weight is what is left of terms up to 20 a.
    return Filter(weight, 2, 16 + 64 * abs(a))


class Taps(NamedTuple):
    """The pixels that some positions mix along one axis. The first axis of both tables counts the taps."""

    #: They may lie outside. One that is out of reach even with drift repeats the nearest.
    pixels: Array
    weights: Array
    #: For each position, how much weight may move from one pixel to another by drift; infinite if any may.
    shift: Array
    roundings: float

    def mapped(self, function: Callable[[Array], Array]) -> Taps:
        return self._replace(pixels=function(self.pixels))


def taps_at(
    positions: Array, drift: Any, kernel: Filter, *, stretch: float = 1.0, within: int | None = None
) -> Taps:
    """The taps of a filter that is ``stretch`` times as wide. Only pixels below ``within`` count, if given."""
    radius = kernel.radius * stretch
    half = math.ceil(radius - 0.5 + _MOST_DRIFT)
    is_wild = ~(drift + 0 * positions < _MOST_DRIFT)
    positions, drift = np.where(is_wild, 0.0, positions), np.where(is_wild, 0.0, drift)
    centre = np.rint(positions)
    pixels = np.add.outer(np.arange(-half, half + 1), centre)

    def weights_at(at: Array) -> Array:
        weights = kernel.weight(np.abs(pixels - at) / stretch)
        if within is not None:
            weights = np.where((pixels >= 0) & (pixels < within), weights, 0.0)
        return weights / weights.sum(0)

    weights = weights_at(positions)
    moved = np.maximum(*(np.abs(weights_at(positions + side) - weights).sum(0) for side in (-drift, drift)))
    reached = np.where(np.abs(pixels - positions) <= radius + drift, pixels, centre).astype(np.int64)
    shift = np.where(is_wild | np.isnan(moved), np.inf, moved / 2)
    return Taps(reached, np.nan_to_num(weights), shift, kernel.roundings)


def along_axis(x: Interval, axis: int, taps: Taps, precision: Precision) -> Interval:
    """Mix pixels along one axis, alike for all the others. The taps lie inside."""
    spread = (..., *[None] * (len(x.shape) - axis - 1))
    pairs = zip(taps.pixels, taps.weights, strict=True)
    terms = ((x[(slice(None),) * axis + (pixels,)], weights[spread]) for pixels, weights in pairs)
    gain = np.abs(taps.weights).sum(0)
    counts = np.count_nonzero(taps.weights, axis=0).max(initial=0)
    return _mixed(terms, (gain[spread], taps.shift[spread]), int(counts), taps.roundings, precision)


def at_points(x: Interval, along: Sequence[Taps], precision: Precision) -> Interval:
    """From [batch, *sizes, channels] to [batch, points, channels], by taps inside at [batch, points]."""
    images = np.arange(x.shape[0])[:, None]
    choices = itertools.product(*(zip(taps.pixels, taps.weights, strict=True) for taps in along))
    terms = (
        (
            x[(images, *(pixels for pixels, _ in choice))],
            np.expand_dims(math.prod(weights for _, weights in choice), -1),
        )
        for choice in choices
    )
    gain = np.expand_dims(math.prod(np.abs(taps.weights).sum(0) for taps in along), -1)
    shift = np.expand_dims(sum(taps.shift for taps in along), -1) * gain**2
    count = math.prod(len(taps.weights) - 1 for taps in along) + len(along)
    return _mixed(terms, (gain, shift), count, sum(taps.roundings for taps in along), precision)


def _mixed(
    terms: Iterable[tuple[Interval, Array]],
    weighing: tuple[Array, Array],
    count: int,
    weight_roundings: float,
    precision: Precision,
) -> Interval:
    """The sum of ``count`` pixels times their weights, whose magnitudes and shift ``weighing`` gives."""
    gain, shift = weighing
    value: Any = 0.0
    error: Any = 0.0
    low: Any = np.inf
    high: Any = -np.inf
    for pixels, weights in terms:
        value = value + pixels.value * weights
        if not pixels.exact:
            error = error + pixels.radius() * np.abs(weights)
        low, high = np.minimum(low, pixels.lower), np.maximum(high, pixels.upper)
    largest = np.maximum(high, -low)
    # In the form a + (b - a) * t, roundings act on up to twice the largest neighbour.
    relative = precision.sum_error(count) + weight_roundings * FLOAT32.unit
    error = error + largest * (gain * relative) + (high - low) * shift + 2 * count * precision.tiny
    # Kernels differ on an infinity whose weight is zero, and b - a may overflow.
    is_open = ~(largest < precision.dtype.max / 2) | np.isinf(shift)
    return Interval(value, value - error, value + error).undetermined_where(is_open)


def whole(x: Interval, dtype: DType) -> Interval:
    """A mix of integers, which may be rounded either way; undetermined where it leaves their type."""
    lower, upper = np.floor(x.lower), np.ceil(x.upper)
    outside = ~((x.lower > dtype.min - 1) & (x.upper < dtype.max + 1) & (x.magnitude() < 2.0**53))
    parts = (
        np.nan_to_num(each).clip(dtype.min, min(dtype.max, 2**53))
        for each in (np.rint(x.value), lower, upper)
    )
    return Interval(*(each.astype(dtype.numpy) for each in parts)).undetermined_where(outside)
